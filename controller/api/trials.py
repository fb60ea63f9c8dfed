"""Tries checks on the project's last commit, in the real sandbox, before anyone relies on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...receipts.evidence import CheckRun
from ...receipts.lock import launcher_lock
from ...receipts.plan import Check
from ...receipts.settings import Saved
from ..evidence.checker import Job
from ..evidence.lane import Terms
from ..evidence.telling import failure_detail
from .launch import Site
from .options import Controls

TRIAL_SECONDS = 1800


@dataclass(frozen=True)
class Tried:
    check: Check
    run: CheckRun
    can_run: bool
    failures: list[str]
    # Its failing tests with their messages, or the end of its output.
    detail: str


def try_checks(
    project: Path, saved: Saved, checks: Sequence[Check], engine_socket: str | None, controls: Controls
) -> list[Tried]:
    """Results are kept, so that the first horizon on this commit has its baseline at once."""
    with launcher_lock(project), Site(project, engine_socket, controls) as site:
        workspace = site.new_workspace(site.engine.image(saved.image or ""), saved.shares)
        checker, commit = site.checker(workspace, Terms(tuple(saved.shares)), TRIAL_SECONDS), workspace.objects.head()
        jobs = [Job(check, workspace.objects.tree_with_files(commit, {}), commit, trusted=True) for check in checks]
        for job in jobs:
            checker.start(job)
        trials = [checker.wait(job) for job in jobs]
        checker.keep(trial.run for trial in trials)
        return [
            Tried(
                check,
                trial.run,
                trial.can_run,
                [test.id for test in trial.failures],
                failure_detail(trial.run, workspace.outputs),
            )
            for check, trial in zip(checks, trials, strict=True)
        ]
