"""Runs one plan for each arm, from one commit, and sets the results side by side."""

import shlex
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypedDict

from ...errors import Exit, Stop, bad_usage
from ...receipts import store
from ...receipts.comparison import Arm, Comparison, load_comparison, save_comparison
from ...receipts.ledger import Ledger
from ...receipts.lock import launcher_lock
from ...receipts.plan import Check, Plan, PlanFile
from ...receipts.receipt import Receipt, State
from ...receipts.usage import Usage
from ...sandbox.git.gateway import Git
from ...sandbox.git.repository import Repository
from ..evidence.checker import Checker
from ..evidence.judges import is_of_tests
from ..horizon.recovery import Recovery
from ..limits import USER_ONLY
from ..operations.options import Controls, LaunchOptions, PlanOptions
from ..operations.plan import Proposed
from ..operations.projects import Where, project_root
from ..operations.recover import copy_of
from ..operations.run import abandon, go_on, new_receipt, start
from ..operations.wiring import Run, Setting, open_run, scratch_checker
from .harness import ArmRun, ArmSettings, Harness, label_of, passing, require_budget, settings_of


class ArmResult(TypedDict):
    model: str
    settings: dict[str, str]
    state: State
    reason: str
    receipt: str
    ref: str | None
    judged: dict[str, bool]
    tests: dict[Literal["passed", "new"], int]
    # For each other arm, by its number: how many of the tests that proved its work pass here.
    passes_tests_of: dict[str, int]
    review_rounds: int
    usage: dict[Literal["turns", "tokens", "cost_usd"], Any]
    seconds: float
    diff: dict[str, int]
    take: str | None


def planner_of(
    arms: Sequence[ArmSettings], options: PlanOptions, launch: LaunchOptions, project: Path
) -> LaunchOptions:
    """The usual model plans, or the first arm's where none is set. What cannot be compared is refused first."""
    if len(arms) < 2 or options.claim:
        raise bad_usage("A comparison takes two arms or more, and no claim.", "Pass `--arm model=A --arm model=B`.")
    require_budget(arms, options.limits, launch, project)
    try:
        settings_of({}, launch, project)
    except Stop:
        return replace(launch, overrides=arms[0])
    return launch


def new_comparison(proposed: Proposed, arms: Sequence[ArmSettings], judges: Sequence[Check]) -> Comparison:
    contestants = [Arm(settings=dict(arm)) for arm in arms]
    return Comparison(id=uuid.uuid4().hex[:8], approved=proposed.file, arms=contestants, judges=list(judges))


def with_caps(project: Where, caps: Mapping[str, float]) -> Comparison:
    """The project's latest comparison, to be resumed with these limits."""
    comparison = load_comparison(project_root(project))
    before = comparison.approved
    if caps:
        plan = before.plan.model_copy(update={"limits": before.plan.limits.model_copy(update=caps)})
        comparison.approved = PlanFile.of(plan, before.texts, before.planning)
    return comparison


def compare(project: Where, comparison: Comparison, launch: LaunchOptions, controls: Controls) -> list[ArmResult]:
    """The call is the confirmation. Arms that have ended are not run again."""
    root, approved = project_root(project), comparison.approved
    harness = Harness(approved.plan.limits.model_dump(include=set(USER_ONLY), exclude_none=True), approved.planning)
    receipts: list[Receipt] = []

    def attempt(_: Comparison, number: int) -> ArmRun:
        arm = comparison.arms[number]
        receipt = next(store.readable(arm.receipt), None) if arm.receipt else None
        if not receipt or receipt.open:
            controls.notify(f"Arm {number + 1} of {len(comparison.arms)}: {label_of(arm.settings)}")
            with open_run(root, replace(launch, overrides=arm.settings), controls) as run:
                if receipt:
                    receipt = _resume_arm(run, receipt, approved.plan, harness.spent)
                else:
                    receipt = _start_arm(run, comparison, number, harness.spent)
        if (made := ArmRun.of(receipt)).has_lost:
            arm.gave_up = made.reason
            save_comparison(root, comparison)
            with closing(Ledger(receipt)) as ledger:
                receipt = abandon(ledger, Repository(root), controls).receipt
        receipts.append(receipt)
        return made

    with launcher_lock(root):
        save_comparison(root, comparison)
        list(harness.run([comparison], len(comparison.arms), attempt))
        if cut := harness.cut_by:
            fix = f"Next: tabilet compare {shlex.quote(str(root))} --resume"
            if cut.exit == Exit.CAP:
                fix += " --limit NAME=VALUE, with a higher cap"
            else:
                fix += f"\nTo go on without this arm, first run: {receipts[-1].command('recover --abandon')}"
            number = 1 + sum(not receipt.open for receipt in receipts)
            raise Stop(cut.exit, f"The comparison stopped in arm {number}: {cut.reason}", fix)
        controls.notify("Judging the arms")
        image = next((receipt.image_id for receipt in receipts if receipt.extended_image_id), "")
        with scratch_checker(root, approved.plan.base, Setting.of(approved.plan, image), launch, controls) as checker:
            for receipt in receipts:
                checker.source.git.receive(checker.source.repository.git, receipt.head, known=approved.plan.base)
            return [_result(checker, comparison, receipts, number) for number in range(len(receipts))]


def _start_arm(run: Run, comparison: Comparison, number: int, spent: Usage) -> Receipt:
    """An arm lands nothing, so the branch may move meanwhile."""
    approved, ref = comparison.approved, f"refs/tabilet/compare/{comparison.id}/{number + 1}"
    with run.new_workspace(approved.plan.base, Setting.of(approved.plan)) as workspace:
        as_an_arm = {"arm_ref": ref, "usage": Usage(), "spent_elsewhere": spent}
        receipt = new_receipt(run, approved, workspace).model_copy(update=as_an_arm)
        comparison.arms[number].receipt = receipt.id
        save_comparison(run.repository.root, comparison)
        return start(run, receipt, approved.texts, workspace).receipt


def _resume_arm(run: Run, receipt: Receipt, plan: Plan, spent: Usage) -> Receipt:
    with closing(Ledger(receipt, run.controls.listeners)) as ledger:
        ledger.share_caps(spent)
        if receipt.plan.limits != plan.limits:
            changed = receipt.plan.model_copy(update={"limits": plan.limits})
            ledger.amend(changed, "The comparison's limits were changed.")
        recovery = Recovery(ledger, copy := copy_of(ledger))
        recovery.reopen_copy()
        if not recovery.prove_checkpoint():  # nothing of an arm's can land, and the user has asked to go on
            recovery.go_on(recovery.report())
        return go_on(run, ledger, copy).receipt


def _tests_passed_on(checker: Checker, author: Receipt, other: Receipt) -> int:
    wanted = {test for commit in author.commits if commit.tests for test in commit.tests.red_then_green}
    globs = [glob for _, row in author.plan.proposal.rows() for glob in row.tests]
    tests = [one for one in checker.source.git.changes(author.plan.base, author.head) if is_of_tests(one.path, globs)]
    return len(wanted & passing(checker, author.plan.proposal.checks, other.head, tests)) if wanted else 0


def _diff_size(git: Git, base: str, tree: str) -> dict[str, int]:
    """In lines, without the bank and binary files."""
    rows = [line.split("\t") for line in git.line("diff-tree", "-r", "--numstat", git.tree_of(base), tree).splitlines()]
    counted = [(added, removed) for added, removed, path in rows if added != "-" and not path.startswith("tabilet/")]
    return {"added": sum(int(added) for added, _ in counted), "removed": sum(int(removed) for _, removed in counted)}


def _result(checker: Checker, comparison: Comparison, receipts: list[Receipt], number: int) -> ArmResult:
    arm, receipt, usage, git = comparison.arms[number], receipts[number], receipts[number].usage, checker.source.git
    evidence = [commit.tests for commit in receipt.commits if commit.tests]
    take = shlex.join(["git", "-C", receipt.project, "merge", "--ff-only", receipt.arm_ref])
    return ArmResult(
        model=arm.settings.get("model") or next(iter(usage.models.get("row", ())), ""),
        settings=arm.settings,
        state=receipt.state,
        reason=arm.gave_up,
        receipt=receipt.id,
        ref=receipt.arm_ref if receipt.commits else None,
        judged={
            judge.name: checker.wait(checker.job_on(receipt.head, judge)).run.passed for judge in comparison.judges
        },
        tests={
            "passed": evidence[-1].passed if evidence else 0,
            "new": sum(len(one.red_then_green) for one in evidence),
        },
        passes_tests_of={
            str(n): _tests_passed_on(checker, author, receipt)
            for n, author in enumerate(receipts, 1)
            if author is not receipt
        },
        review_rounds=len(receipt.reviews),
        usage={"turns": sum(usage.turns.values()), "tokens": usage.tokens.shown(), "cost_usd": usage.shown_cost},
        seconds=round(receipt.elapsed_seconds, 1),
        diff=_diff_size(git, receipt.plan.base, git.tree_id(receipt.head)),
        take=take if receipt.commits else None,
    )
