"""Tasks from a project's own commits: the message is the request, and the commit's tests are the judge."""

import math
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...errors import Exit, Stop
from ...install.sandboxes import as_granted
from ...receipts import store
from ...receipts.events import Event, count
from ...receipts.lock import launcher_lock
from ...receipts.settings import Saved, load_settings, save_settings
from ...receipts.state import horizon_folder, project_folder
from ...receipts.usage import Usage
from ...sandbox.git import Change
from ...sandbox.hazards import remove
from ...sandbox.working_copy import WorkingCopy
from ..evidence.checker import Job
from ..evidence.lane import Terms
from ..evidence.test_edits import is_of_tests
from ..limits import USER_ONLY
from ..text import one_line
from .arms import ArmSettings, caps_left, check_arms, is_used_up, options_of
from .launch import Site, notify
from .options import Controls, LaunchOptions, PlanOptions
from .planning import Planning
from .projects import Where, project_root, receipts_of

COMMITS_FOR_EACH_TASK = 20
CHECK_SECONDS = 900
# For 95 in 100.
Z = 1.96
ENDS_THE_EVALUATION = (Exit.INTERRUPTED, Exit.PROVIDER_HTTP, Exit.PROVIDER_UNREACHABLE, Exit.INTERNAL)


@dataclass(frozen=True)
class Task:
    commit: str
    parent: str
    message: str
    test_changes: list[Change]
    # All tests that pass with the commit. Some of them fail without it.
    must_pass: set[str]


@dataclass
class Evaluation:
    tasks: list[Task] = field(default_factory=list)
    # Each commit, and why it is no task.
    passed_over: dict[str, str] = field(default_factory=dict)
    arms: list[dict[str, Any]] = field(default_factory=list)
    out_of_budget: bool = False


def wilson_interval(solved: int, tried: int) -> tuple[float, float]:
    if not tried:
        return 0.0, 1.0
    middle = (solved + Z * Z / 2) / (tried + Z * Z)
    spread = Z * math.sqrt(solved * (tried - solved) / tried + Z * Z / 4) / (tried + Z * Z)
    return round(max(0, middle - spread), 3), round(min(1, middle + spread), 3)


class _Bench:
    """The project's checks, in today's environment, on any tree."""

    def __init__(self, site: Site, saved: Saved) -> None:
        if not (saved.image and saved.checks):
            raise Stop(Exit.SETUP, "The project has no saved image and checks.", "Run `tabilet setup`.")
        self.workspace = site.new_workspace(
            site.engine.image(saved.image), saved.shares, as_granted(site.engine, saved.sandbox)
        )
        self._checks = [check for check in saved.checks if not check.name.startswith(("lint", "types"))]
        self._checker = site.checker(self.workspace, Terms(tuple(saved.shares)), CHECK_SECONDS)

    def _jobs(self, commit: str, changes: list[Change]) -> list[Job]:
        objects = self.workspace.objects
        tree = objects.tree_with_changes(commit, changes) if changes else objects.tree_with_files(commit, {})
        return [Job(check, tree, commit) for check in self._checks]

    def passing(self, commit: str, changes: list[Change]) -> set[str]:
        trials = map(self._checker.wait, self._jobs(commit, changes))
        return {test for trial in trials for test in trial.passed_ids}

    def task_of(self, commit: str, parent: str, message: str) -> Task | str:
        changes = self.workspace.git.changes(parent, commit)
        tests = [change for change in changes if is_of_tests(change.path, ())]
        if not tests or tests == changes:
            return "it changes only tests" if tests else "it changes no test"
        for job in self._jobs(parent, tests):
            self._checker.start(job)
        if not (passing := self.passing(commit, [])):
            return "none of its tests passes, or is reported, in today's environment"
        if passing <= self.passing(parent, tests):
            return "its tests pass on its parent too"
        return Task(commit, parent, message, tests, passing)

    def mine(self, wanted: int) -> Iterator[tuple[str, Task | str]]:
        log = self.workspace.git.fields(
            "log", "-z", "--no-merges", f"-{wanted * COMMITS_FOR_EACH_TASK}", "--format=%H %P%n%B"
        )
        for ids, _, message in (entry.partition("\n") for entry in log):
            commit, *parents = ids.split()
            yield commit, self.task_of(commit, parents[0], message.strip()) if parents else "it has no parent here"


def _attempt(
    site: Site, bench: _Bench, task: Task, options: PlanOptions, launch: LaunchOptions
) -> tuple[Exit, bool, Usage]:
    """How the horizon ended, whether its commits solve the task, and what it used."""
    usage = Usage()

    def meter(event: Event) -> None:
        count(usage, event)

    controls = replace(site.controls, listeners=[*site.controls.listeners, meter])
    with tempfile.TemporaryDirectory(prefix="tabilet-eval-") as folder:
        # A clone of the parent alone, so that the model can find no later commit.
        (clone := WorkingCopy(Path(folder).resolve(), site.repository, "main")).create(task.parent)
        for name, value in {"user.name": "Tabilet evaluation", "user.email": "evaluation@example.invalid"}.items():
            clone.git.run("config", name, value)
        for store_name in ("modules", "lfs"):
            (clone.git_dir / store_name).symlink_to(site.repository.common_dir / store_name)
        save_settings(clone.root, load_settings(site.project).model_copy(update={"references": [], "shares": []}))
        try:
            with Planning(clone.root, options, launch, controls) as planning:
                outcome = planning.confirm(planning.propose())
            own_limit = outcome.receipt.stopped and outcome.receipt.stopped.limit not in ("", *USER_ONLY)
            ended, reason = Exit.GATES if own_limit else outcome.exit, outcome.reason
        except Stop as stop:
            ended, reason = stop.code, f"{stop.cause} {stop.fix}"
        finally:
            for receipt in (
                found for found in list(receipts_of(clone.root)) if not isinstance(found, store.Unreadable)
            ):
                if receipt.project == str(clone.root):
                    store.receipt_path(receipt.id).unlink()
                    remove(horizon_folder(receipt.id))
            remove(project_folder(clone.root))
        # What fails before the model is asked is no fault of the model's.
        if ended in ENDS_THE_EVALUATION or (ended != Exit.CAP and not usage.provider_attempts):
            raise Stop(ended, f"The evaluation stopped at {task.commit[:10]}: {reason}", "Fix that, and run it again.")
        notify(site.controls, one_line(reason, 300) or "Completed.")
        bench.workspace.git.receive(clone.git, head := clone.head(), known=task.parent)
    return ended, task.must_pass <= bench.passing(head, task.test_changes), usage


def _summary(arm: ArmSettings, attempts: list[dict[str, Any]]) -> dict[str, Any]:
    solved, costs = sum(one["solved"] for one in attempts), [one["cost_usd"] for one in attempts]
    return {
        "settings": dict(arm),
        "tried": len(attempts),
        "solved": solved,
        "interval": wilson_interval(solved, len(attempts)),
        "wrongly_verified": sum(one["verified"] and not one["solved"] for one in attempts),
        "cost_per_solved_usd": "unknown" if "unknown" in costs else sum(costs) / solved if solved else None,
        "seconds": round(sum(one["seconds"] for one in attempts), 1),
        "attempts": attempts,
    }


def evaluate_history(
    project: Where,
    wanted: int,
    arms: Sequence[ArmSettings],
    limits: Mapping[str, float],
    launch: LaunchOptions,
    controls: Controls,
) -> Evaluation:
    """Nothing is written to the project. The caps cover all arms and tasks together."""
    root, found, left = project_root(project), Evaluation(), dict(limits)
    check_arms(arms, limits, launch, root)
    attempts: list[list[dict[str, Any]]] = [[] for _ in arms]
    with launcher_lock(root), Site(root, launch.engine_socket, controls) as site:
        bench = _Bench(site, load_settings(root))
        for commit, task in bench.mine(wanted):
            if isinstance(task, str):
                found.passed_over[commit] = task
                continue
            found.tasks.append(task)
            notify(controls, f"Task {len(found.tasks)} of {wanted}: {commit[:10]} {one_line(task.message, 60)}")
            for arm, own in zip(arms, attempts, strict=True):
                began = time.monotonic()
                options = PlanOptions(request=task.message, operation="do", limits=left, unattended=True)
                ended, solved, usage = _attempt(site, bench, task, options, options_of(arm, launch))
                own.append(
                    {
                        "commit": commit,
                        "verified": not ended,
                        "solved": solved,
                        "tokens": usage.tokens.total,
                        "cost_usd": usage.shown_cost,
                        "seconds": time.monotonic() - began,
                    }
                )
                left = caps_left(left, usage.against_caps())
                if ended == Exit.CAP or is_used_up(left):
                    found.out_of_budget = True
                    break
            if found.out_of_budget:  # a task that not every arm could finish compares nothing
                attempts = [own[: len(found.tasks) - 1] for own in attempts]
            if found.out_of_budget or len(found.tasks) == wanted:
                break
    found.arms = [_summary(arm, own) for arm, own in zip(arms, attempts, strict=True)]
    return found
