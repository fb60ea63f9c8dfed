"""`eval`: tasks from a project's own commits, or three built-in ones, judged by tests that no model sees."""

import math
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TypedDict

from ...errors import Exit, Stop, interrupted, not_ready
from ...install.sample_projects import create_project, load_sample, sample_image
from ...receipts import store
from ...receipts.events import Event
from ...receipts.journal import caught_up
from ...receipts.ledger import erase
from ...receipts.lock import launcher_lock
from ...receipts.plan import Check, PlanFile, PlannedMilestone, PlannedRow, Proposal, SandboxTerms
from ...receipts.settings import load_settings, save_settings
from ...receipts.state import horizon_folder, project_folder
from ...receipts.usage import Usage
from ...sandbox.files import remove
from ...sandbox.git.gateway import Change
from ...sandbox.git.repository import Repository
from ...sandbox.git.working_copy import WorkingCopy
from ..evidence.check_copy import Terms
from ..evidence.checker import Checker
from ..evidence.judges import is_of_tests
from ..limits import default_limits
from ..operations.options import Controls, LaunchOptions, PlanOptions
from ..operations.plan import Planning
from ..operations.projects import Where, project_root
from ..operations.run import new_receipt, start
from ..operations.wiring import Run, Setting, engine_of, open_run, scratch_checker
from ..planning.basis import PlanningContext
from ..planning.validation import validate
from ..text import one_line
from .harness import ArmRun, ArmSettings, Harness, passing, require_budget

COMMITS_FOR_EACH_TASK = 20
CHECK_SECONDS = 900
# For 95 in 100.
Z = 1.96
ENDS_THE_EVALUATION = (Exit.INTERRUPTED, Exit.PROVIDER_HTTP, Exit.PROVIDER_UNREACHABLE, Exit.INTERNAL, Exit.CAP)


@dataclass(frozen=True)
class PastCommit:
    commit: str
    parent: str
    message: str
    test_changes: list[Change]
    # All tests that pass with the commit. Some of them fail without it.
    must_pass: set[str]


class Score(TypedDict):
    settings: dict[str, str]
    tried: int
    solved: int
    interval: tuple[float, float]
    wrongly_verified: int
    cost_per_solved_usd: float | Literal["unknown"] | None
    seconds: float
    attempts: list[dict[str, object]]


@dataclass
class Evaluation:
    tasks: list[PastCommit] = field(default_factory=list)
    # Each commit, and why it is no task.
    passed_over: dict[str, str] = field(default_factory=dict)
    arms: list[Score] = field(default_factory=list)
    out_of_budget: bool = False


def wilson_interval(solved: int, tried: int) -> tuple[float, float]:
    if not tried:
        return 0.0, 1.0
    middle = (solved + Z * Z / 2) / (tried + Z * Z)
    spread = Z * math.sqrt(solved * (tried - solved) / tried + Z * Z / 4) / (tried + Z * Z)
    return round(max(0, middle - spread), 3), round(min(1, middle + spread), 3)


def _task_of(checker: Checker, checks: list[Check], commit: str, parent: str, message: str) -> PastCommit | str:
    """Or why the commit makes none."""
    changes = checker.source.git.changes(parent, commit)
    tests = [change for change in changes if is_of_tests(change.path)]
    if not tests or tests == changes:
        return "it changes only tests" if tests else "it changes no test"
    if not (must_pass := passing(checker, checks, commit)):
        return "none of its tests passes, or is reported, in today's environment"
    if must_pass <= passing(checker, checks, parent, tests):
        return "its tests pass on its parent too"
    return PastCommit(commit, parent, message, tests, must_pass)


def _mine(checker: Checker, checks: list[Check], wanted: int, found: Evaluation) -> Iterator[PastCommit]:
    most = wanted * COMMITS_FOR_EACH_TASK
    log = checker.source.git.fields("log", "-z", "--no-merges", f"-{most}", "--format=%H %P%n%B")
    for ids, _, message in (entry.partition("\n") for entry in log):
        commit, *parents = ids.split()
        task = _task_of(checker, checks, commit, parents[0], message.strip()) if parents else "it has no parent here"
        if isinstance(task, str):
            found.passed_over[commit] = task
        else:
            found.tasks.append(task)
            yield task


@contextmanager
def _project_at(repository: Repository, commit: str) -> Iterator[WorkingCopy]:
    """A clone of that commit alone, so that the model can find no later one. It leaves no state behind."""
    with tempfile.TemporaryDirectory(prefix="tabilet-eval-") as folder:
        (clone := WorkingCopy(Path(folder).resolve(), repository, "main")).create(commit)
        for name, value in {"user.name": "Tabilet evaluation", "user.email": "evaluation@example.invalid"}.items():
            clone.git.run("config", name, value)
        for store_name in ("modules", "lfs"):
            (clone.git_dir / store_name).symlink_to(repository.common_dir / store_name)
        save_settings(clone.root, load_settings(repository.root).model_copy(update={"references": [], "shares": []}))
        try:
            yield clone
        finally:
            for receipt in [receipt for receipt in store.readable() if receipt.project == str(clone.root)]:
                erase(receipt.id)
                remove(horizon_folder(receipt.id))
            remove(project_folder(clone.root))


def _do(project: Path, options: PlanOptions, launch: LaunchOptions, controls: Controls) -> ArmRun:
    events, began = list[Event](), time.monotonic()
    try:
        with Planning(
            project, options, launch, replace(controls, listeners=[*controls.listeners, events.append])
        ) as planning:
            made = ArmRun.of(planning.confirm(planning.propose()).receipt)
    except Stop as stop:
        made = ArmRun(stop.code, f"{stop.cause} {stop.fix}", Usage(), 0)
    usage = caught_up(Usage(), events)
    # What fails before the model is asked is no fault of the model's.
    has_lost = bool(usage.provider_attempts) and (made.has_lost or made.exit not in ENDS_THE_EVALUATION)
    return replace(made, usage=usage, seconds=time.monotonic() - began, has_lost=has_lost)


def _score(arm: ArmSettings, attempts: list[tuple[PastCommit, ArmRun]]) -> Score:
    made, solved = [one for _, one in attempts], sum(one.is_solved for _, one in attempts)
    cost = sum(one.usage.cost_usd for one in made) / solved if solved else None
    return Score(
        settings=dict(arm),
        tried=len(made),
        solved=solved,
        interval=wilson_interval(solved, len(made)),
        wrongly_verified=sum(not (one.exit or one.is_solved) for one in made),
        cost_per_solved_usd="unknown" if any(one.usage.unpriced for one in made) else cost,
        seconds=round(sum(one.seconds for one in made), 1),
        attempts=[
            {"commit": task.commit, "verified": not one.exit, "solved": one.is_solved, "seconds": one.seconds}
            | {"tokens": one.usage.tokens.total, "cost_usd": one.usage.shown_cost}
            for task, one in attempts
        ],
    )


def evaluate_history(
    project: Where,
    wanted: int,
    arms: Sequence[ArmSettings],
    limits: Mapping[str, float],
    launch: LaunchOptions,
    controls: Controls,
) -> Evaluation:
    """Nothing is written to the project. The caps cover all arms and tasks together."""
    root, found, harness = project_root(project), Evaluation(), Harness(limits)
    require_budget(arms, limits, launch, root)
    if not ((saved := load_settings(root)).image and saved.checks):
        raise not_ready("The project has no saved image and checks.", "Run `tabilet setup`.")
    checks = [check for check in saved.checks if not check.name.startswith(("lint", "types"))]
    setting = Setting(saved.image, saved.sandbox, Terms(tuple(saved.shares)), CHECK_SECONDS)

    def attempt(task: PastCommit, arm: int) -> ArmRun:
        subject = f"{task.commit[:10]} {one_line(task.message, 60)}"
        controls.notify(f"Task {len(found.tasks)} of {wanted}, arm {arm + 1}: {subject}")
        options = PlanOptions(request=task.message, operation="do", limits=harness.limits_left, unattended=True)
        with _project_at(checker.source.repository, task.parent) as clone:
            made = _do(clone.root, options, replace(launch, overrides=arms[arm]), controls)
            checker.source.git.receive(clone.git, head := clone.head(), known=task.parent)
        if made.exit and not made.has_lost:
            return made
        controls.notify(one_line(made.reason, 300) or "Completed.")
        return replace(made, is_solved=task.must_pass <= passing(checker, checks, head, task.test_changes))

    with launcher_lock(root), scratch_checker(root, "HEAD", setting, launch, controls) as checker:
        results = list(harness.run(islice(_mine(checker, checks, wanted, found), wanted), len(arms), attempt))
    if (cut := harness.cut_by) and cut.exit != Exit.CAP:
        cause = f"The evaluation stopped at {found.tasks[-1].commit[:10]}: {cut.reason}"
        raise Stop(cut.exit, cause, "Fix that, and run it again.")
    found.out_of_budget = bool(cut)
    found.arms = [_score(arm, [(task, made[number]) for task, made in results]) for number, arm in enumerate(arms)]
    return found


class SampleResult(TypedDict):
    task: str
    outcome: str
    turns: int
    tokens: int
    seconds: float
    spent: dict[str, float]


def evaluate_samples(
    image: str | None, limits: Mapping[str, float], launch: LaunchOptions, controls: Controls
) -> tuple[Path, list[SampleResult]]:
    """The folder that holds the projects, and each task's result."""
    sample, harness, results = load_sample("evaluation"), Harness(limits), list[SampleResult]()
    require_budget([{}], limits, launch, folder := Path(tempfile.mkdtemp(prefix="tabilet-eval-")).resolve())
    image_name = sample_image(image, engine_of(launch, controls), controls.notify, may_pull=False)

    def attempt(task: dict[str, Any], _: int) -> ArmRun:
        bank = {path: text.format(**task) for path, text in sample["bank"].items()}
        project = create_project(folder / task["name"], bank | task["files"])
        with launcher_lock(project), open_run(project, launch, controls) as run:
            made = _work_on(run, task, Check(**sample["check"]), image_name, harness.limits_left)
        verdict = "passed" if made.is_solved else "completed, but failed hidden checks"
        results.append(
            SampleResult(
                task=task["name"],
                outcome=f"stopped with exit {made.exit}" if made.exit else verdict,
                turns=sum(made.usage.turns.values()),
                tokens=made.usage.tokens.total,
                seconds=round(made.seconds, 1),
                spent=made.usage.against_caps(),
            )
        )
        return replace(made, has_lost=made.exit != Exit.INTERRUPTED)  # each task's stop is shown as its result

    list(harness.run(sample["tasks"], 1, attempt))
    if harness.cut_by and harness.cut_by.exit == Exit.INTERRUPTED:
        raise interrupted()
    return folder, results


def _work_on(run: Run, task: dict[str, Any], check: Check, image: str, limits: Mapping[str, float]) -> ArmRun:
    row = PlannedRow(item=task["name"], paths=["*.py"], tests=["test_*.py"], checks=[check.name], commit=task["commit"])
    proposal = Proposal(title=task["commit"], checks=[check], milestones=[PlannedMilestone(id="M01", rows=[row])])
    setting = Setting(image, SandboxTerms(), Terms(), default_limits().max_command_seconds)
    with run.new_workspace(run.repository.git.resolve("HEAD"), setting) as workspace:
        context = PlanningContext(workspace=workspace, operation="next", image=image, chosen_limits=limits)
        receipt = new_receipt(run, PlanFile.of(validate(context, proposal).plan, {}), workspace)
        if (made := ArmRun.of(start(run, receipt, {}, workspace).receipt)).exit:
            return made
        hidden = workspace.containers.run(["python3", "-c", task["hidden"]], 60, verified=True)
        return replace(made, is_solved=not hidden.status)
