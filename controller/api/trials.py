"""Tries checks on the project's last commit, in the real sandbox, before anyone relies on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...install.sandboxes import as_granted
from ...receipts.evidence import CheckRun
from ...receipts.lock import launcher_lock
from ...receipts.plan import Check
from ...receipts.settings import Saved
from ..evidence.checker import Job
from ..evidence.lane import Terms
from ..evidence.outcomes import UNLOADED
from ..evidence.telling import failure_detail
from ..evidence.trial import Trial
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


def _worth(trial: Trial) -> tuple[bool, int]:
    return trial.can_run, trial.run.tests.passed if trial.run.tests else 0


def _is_good_enough(trial: Trial) -> bool:
    """Many failures, or a file that does not load, suggest that another command is the project's real one."""
    if not trial.can_run or trial.tests is None:
        return trial.can_run
    # A script of several steps ends at its first failure, and so may leave most tests out.
    is_script = trial.run.argv[1:2] in (["run"], ["-c"])
    few_fail = len(trial.failures) * 10 <= (0 if is_script else len(trial.tests))
    return bool(trial.tests) and few_fail and all(test.outcome != UNLOADED for test in trial.failures)


def try_checks(
    project: Path, saved: Saved, candidates: Sequence[Sequence[Check]], engine_socket: str | None, controls: Controls
) -> list[Tried]:
    """The best of each list. Results are kept, so that the first horizon on this commit has its baseline at once."""
    with launcher_lock(project), Site(project, engine_socket, controls) as site:
        terms = as_granted(site.engine, saved.sandbox)
        workspace = site.new_workspace(site.engine.image(saved.image or ""), saved.shares, terms)
        checker, commit = site.checker(workspace, Terms(tuple(saved.shares)), TRIAL_SECONDS), workspace.objects.head()
        tree, found = workspace.objects.tree_with_files(commit, {}), []
        jobs = [[Job(check, tree, commit, trusted=True) for check in listed] for listed in candidates]
        for listed in jobs:
            checker.start(listed[0])
        for listed in jobs:
            tried = []
            for job in listed:
                tried.append((job.check, checker.wait(job)))
                if _is_good_enough(tried[-1][1]):
                    break
            check, trial = max(tried, key=lambda pair: _worth(pair[1]))
            checker.keep([trial.run])
            failing = [test.id for test in trial.failures]
            found.append(Tried(check, trial.run, trial.can_run, failing, failure_detail(trial.run, workspace.outputs)))
        return found
