"""Runs approved checks on one exact tree, and keeps the evidence."""

import hashlib
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Literal

from ...errors import Refusal
from ...receipts.events import CheckEnded, CheckStarted
from ...receipts.plan import Check
from ...receipts.receipt import CheckRun
from ...sandbox import files
from ...sandbox.checkout import Survey
from ...sandbox.container import Result
from ...sandbox.pool import Pool
from .horizon import Horizon

Phase = Literal["baseline", "prepare", "red", "green"]
CHANGED_THE_TREE = 1


@dataclass(frozen=True)
class Candidate:
    """A tree that may be committed: the model's work, with the host's own edits on top."""

    tree: str
    work_tree: str
    work_paths: list[str]
    ignored: list[str]
    host_files: Mapping[str, bytes | None] = field(default_factory=dict)


def _setting(horizon: Horizon) -> str:
    plan = horizon.plan
    terms = (plan.image_id, plan.shares, plan.proposal.caches, plan.proposal.prepare)
    return hashlib.sha256(repr(terms).encode()).hexdigest()[:16]


def has_todays_terms(horizon: Horizon, run: CheckRun) -> bool:
    commands = [horizon.proposal.prepare, *(check.argv for check in horizon.proposal.checks if check.name == run.name)]
    return run.setting == _setting(horizon) and run.argv in commands


def _earlier_run(horizon: Horizon, check: Check, tree: str, phases: Sequence[Phase]) -> CheckRun | None:
    for event in reversed(horizon.ledger.journal.events):
        run = event.run if isinstance(event, CheckEnded) else None
        if (
            run
            and run.phase in phases
            and (run.tree, run.name) == (tree, check.name)
            and has_todays_terms(horizon, run)
        ):
            return run
    return None


def _recorded(
    horizon: Horizon, check: Check, phase: Phase, tree: str, restore: str, run: Callable[[float], Result]
) -> CheckRun:
    ledger, meter = horizon.ledger, horizon.meter
    meter.check_clock()
    ledger.record(CheckStarted(name=check.name, phase=phase, restore=restore))
    result = run(meter.command_seconds)
    if result.status and meter.seconds_left <= 0:  # the horizon's clock cut it short, so it proves nothing
        ledger.record(CheckEnded(run=None))
        meter.check_clock()
    evidence = CheckRun(
        name=check.name,
        argv=check.argv,
        phase=phase,
        tree=tree,
        setting=_setting(horizon),
        status=result.status,
        cause=result.cause,
        seconds=round(result.seconds, 3),
        output_id=horizon.workspace.outputs.keep(result.output),
    )
    ledger.record(CheckEnded(run=evidence))
    return evidence


def _run_on(horizon: Horizon, candidate: Candidate, check: Check, phase: Phase, ignored: list[str]) -> CheckRun:
    """Run one command with the candidate on disk. Afterwards the copy holds the model's work, and `ignored`."""
    workspace = horizon.workspace

    def run(seconds: float) -> Result:
        copy = workspace.copy
        for path, content in candidate.host_files.items():
            copy.discard([path]) if content is None else files.write_bytes(copy.root, path, content)
        result = workspace.run(check.argv, seconds, verified=True)
        survey = workspace.copy.survey_by_force()
        ignored[:] = [path for path in survey.ignored + survey.empty_folders if path not in candidate.work_paths]
        if altered := _what_it_altered(horizon, candidate, survey, strictly=phase == "prepare"):
            copy.reset(horizon.receipt.head, holding=candidate.work_tree)
            result = replace(result, status=result.status or CHANGED_THE_TREE, cause=result.cause or altered)
        else:
            copy.restore(list(candidate.host_files))
        workspace.refresh_mounts()
        return result

    return _recorded(horizon, check, phase, candidate.tree, candidate.work_tree, run)


def _what_it_altered(horizon: Horizon, candidate: Candidate, survey: Survey, *, strictly: bool) -> str:
    """Clear away a command's leftovers. If it changed the tree itself, say how."""
    copy = horizon.workspace.copy
    expected = {*candidate.work_paths, *candidate.host_files}
    leftovers = [path for path in survey.untracked if path not in expected]
    if strictly and leftovers:
        return f"it made files that Git does not ignore: {', '.join(leftovers[:5])}"
    hidden = tuple(path.removesuffix(".gitignore") for path in survey.self_ignoring)
    copy.discard([*leftovers, *(path for path in survey.ignored if path.startswith(hidden) and path not in expected)])
    found = {*survey.modified, *expected}
    if found and (tree := copy.stage(sorted(found))) != candidate.tree:
        paths = [change.path for change in copy.git.changes(candidate.tree, tree)]
        return f"it changed tracked files, so it did not verify this tree: {', '.join(paths[:5])}"
    return ""


def run_checks(horizon: Horizon, candidate: Candidate, names: Sequence[str], phase: Phase = "green") -> list[CheckRun]:
    """Evidence for each check on this tree. A pass on the very same tree and terms is not run again."""
    runs, workspace, ignored = [], horizon.workspace, list(candidate.ignored)
    for check in map(horizon.proposal.check, names):
        if (earlier := _earlier_run(horizon, check, candidate.tree, ("green", "baseline"))) and earlier.passed:
            runs.append(earlier)
            continue
        # Each starts from the tree alone, so that no result depends on which others ran or were reused.
        workspace.copy.discard(ignored)
        workspace.refresh_mounts()
        prepare = _prepare(horizon)
        if prepare and not (prepared := _run_on(horizon, candidate, prepare, "prepare", ignored)).passed:
            return [prepared]
        runs.append(_run_on(horizon, candidate, check, phase, ignored))
    return runs


def check_last_commit(horizon: Horizon, names: Sequence[str], phase: Phase = "green") -> list[CheckRun]:
    """For when no conversation has work in the copy."""
    copy = horizon.workspace.copy
    tree, survey = copy.tree_with_files(horizon.receipt.head, {}), copy.survey_by_force()
    if survey.changed:
        copy.reset(horizon.receipt.head)
    runs = run_checks(horizon, Candidate(tree, tree, [], survey.ignored + survey.empty_folders), names, phase)
    horizon.workspace.mark_clean()
    return runs


def _prepare(horizon: Horizon) -> Check | None:
    return Check(name="prepare", argv=horizon.proposal.prepare) if horizon.proposal.prepare else None


def run_red(horizon: Horizon, tree: str, names: Sequence[str]) -> list[CheckRun]:
    """Run checks on `tree` in a second, cache-free copy. Returns what failed there: nothing if all checks pass."""
    checks, prepare = [horizon.proposal.check(name) for name in names], _prepare(horizon)
    earlier = [_earlier_run(horizon, check, tree, ("red",)) for check in checks]
    if not prepare and (failed := [run for run in earlier if run and not run.passed]):
        return failed
    workspace = horizon.workspace

    def attempt(pool: Pool, check: Check, phase: Phase) -> CheckRun:
        return _recorded(horizon, check, phase, tree, "", lambda seconds: pool.run(check.argv, seconds, verified=True))

    for check in checks:
        second = workspace.red_copy.holding(tree)
        layout = replace(workspace.pool.layout, tree=second.root, keep_caches=False)
        second.mount_points = layout.mount_points
        second.restore_mount_points()
        with closing(Pool(workspace.engine, workspace.image, layout, size=1)) as pool:
            # Where `prepare` compiles the tests, its failure is part of the red, and so of the evidence.
            runs = [*([attempt(pool, prepare, "prepare")] if prepare else []), attempt(pool, check, "red")]
        if not runs[-1].passed:
            return [run for run in runs if not run.passed]
    return []


def describe_run(horizon: Horizon, run: CheckRun, most: int | None = None) -> str:
    verdict = "passed" if run.passed else f"failed with exit {run.status}"
    try:
        output = horizon.workspace.preview(horizon.workspace.outputs.path(run.output_id).read_bytes(), most)
    except Refusal as gone:
        output = gone.text
    cause = f": {run.cause}" if run.cause else ""
    return f"Check {run.name} (`{shlex.join(run.argv)}`) {verdict}{cause}.\n{output}".rstrip()
