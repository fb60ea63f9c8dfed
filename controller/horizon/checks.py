"""Runs approved checks on one exact tree, and keeps the evidence."""

import hashlib
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ...errors import Refusal
from ...receipts.events import CheckEnded, CheckStarted
from ...receipts.plan import Check
from ...receipts.receipt import CheckRun
from ...sandbox import files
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


def committed_tree(horizon: Horizon) -> Candidate:
    """The last commit, in a copy that holds nothing else."""
    copy = horizon.workspace.copy
    tree = copy.tree_with_files(horizon.receipt.head, {})
    survey = copy.survey_by_force()
    if survey.changed:
        copy.reset(horizon.receipt.head)
    return Candidate(tree, tree, [], survey.ignored + survey.empty_folders)


def _setting(horizon: Horizon) -> str:
    plan = horizon.plan
    terms = (plan.image_id, plan.shares, plan.proposal.caches, plan.proposal.prepare)
    return hashlib.sha256(repr(terms).encode()).hexdigest()[:16]


def _earlier_run(horizon: Horizon, check: Check, tree: str, phases: Sequence[Phase]) -> CheckRun | None:
    wanted = (tree, check.name, check.argv, _setting(horizon))
    for event in reversed(horizon.ledger.journal.events):
        run = event.run if isinstance(event, CheckEnded) else None
        if run and run.phase in phases and (run.tree, run.name, run.argv, run.setting) == wanted:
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


def _run_on(horizon: Horizon, candidate: Candidate, check: Check, phase: Phase) -> CheckRun:
    """Run one command with the candidate on disk, and leave the copy holding the model's work alone."""
    workspace = horizon.workspace

    def run(seconds: float) -> Result:
        copy = workspace.copy
        for path, content in candidate.host_files.items():
            copy.discard([path]) if content is None else files.write_bytes(copy.root, path, content)
        result = workspace.run(check.argv, seconds, verified=True)
        if altered := _what_it_altered(horizon, candidate, strictly=phase == "prepare"):
            copy.reset(horizon.receipt.head, holding=candidate.work_tree)
            result = replace(result, status=result.status or CHANGED_THE_TREE, cause=result.cause or altered)
        else:
            copy.restore(list(candidate.host_files))
        workspace.refresh_mounts()
        return result

    return _recorded(horizon, check, phase, candidate.tree, candidate.work_tree, run)


def _what_it_altered(horizon: Horizon, candidate: Candidate, *, strictly: bool) -> str:
    """Clear away a command's leftovers. If it changed the tree itself, say how."""
    copy = horizon.workspace.copy
    survey = copy.survey_by_force()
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
    checks = [horizon.proposal.check(name) for name in names]
    earlier = {check.name: _earlier_run(horizon, check, candidate.tree, ("green", "baseline")) for check in checks}
    passed = {name: run for name, run in earlier.items() if run and run.passed}
    if len(passed) < len(checks):
        horizon.workspace.copy.discard(candidate.ignored)
        horizon.workspace.refresh_mounts()
        prepare = _prepare(horizon)
        if prepare and not (prepared := _run_on(horizon, candidate, prepare, "prepare")).passed:
            return [prepared]
    return [passed.get(check.name) or _run_on(horizon, candidate, check, phase) for check in checks]


def _prepare(horizon: Horizon) -> Check | None:
    return Check(name="prepare", argv=horizon.proposal.prepare) if horizon.proposal.prepare else None


def run_red(horizon: Horizon, tree: str, names: Sequence[str]) -> list[CheckRun]:
    """Run checks on `tree` in a second, cache-free copy, until one fails."""
    checks = [horizon.proposal.check(name) for name in names]
    earlier = [_earlier_run(horizon, check, tree, ("red",)) for check in checks]
    if failed := [run for run in earlier if run and not run.passed]:
        return failed
    workspace = horizon.workspace
    second = workspace.copy.second_checkout()
    second.force_to(tree)
    layout = replace(workspace.pool.layout, tree=second.root, keep_caches=False)
    second.mount_points = layout.mount_points
    second.restore_mount_points()
    pool, runs = Pool(workspace.engine, workspace.image, layout, size=1), list[CheckRun]()

    def attempt(check: Check, phase: Phase) -> CheckRun:
        return _recorded(horizon, check, phase, tree, "", lambda seconds: pool.run(check.argv, seconds, verified=True))

    try:
        if prepare := _prepare(horizon):
            attempt(prepare, "prepare")
        for check in checks:
            runs.append(attempt(check, "red"))
            if not runs[-1].passed:
                break
    finally:
        pool.close()
    return runs


def describe_run(horizon: Horizon, run: CheckRun, most: int | None = None) -> str:
    verdict = "passed" if run.passed else f"failed with exit {run.status}"
    try:
        output = horizon.workspace.preview(horizon.workspace.outputs.path(run.output_id).read_bytes(), most)
    except Refusal as gone:
        output = gone.text
    cause = f": {run.cause}" if run.cause else ""
    return f"Check {run.name} (`{shlex.join(run.argv)}`) {verdict}{cause}.\n{output}".rstrip()
