"""Runs one plan for each arm, from one commit and under one budget, and sets the results side by side."""

import shlex
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from ...errors import Exit, Stop
from ...receipts.comparison import Arm, Comparison, load_comparison, save_comparison
from ...receipts.journal import journal_path, read_journal
from ...receipts.lock import launcher_lock
from ...receipts.plan import Check
from ...receipts.plan_file import PlanFile
from ...receipts.receipt import Receipt, now
from ...receipts.usage import Usage
from ...sandbox.git import Git
from ...sandbox.working_copy import WorkingCopy
from ..bank.loading import read_commit
from ..bank.memory_bank import Bank
from ..bank.planned_files import planned_files
from ..evidence.checker import Checker, Job
from ..evidence.test_edits import is_of_tests
from ..horizon.ledger import in_flight
from ..horizon.recovery import Recovery
from ..limits import USER_ONLY
from ..workspace.workspace import Workspace
from .arms import ArmSettings, options_of
from .launch import Launch, Site, abandon, destination_of, notify, open_ledger, terms_of
from .options import Controls, LaunchOptions
from .planning import Proposed
from .projects import Where, find_receipt, project_root

# An arm that stops like this has lost. Any other stop is the comparison's, which can be resumed.
ITS_OWN_FAULT = (Exit.GATES, Exit.REVIEW)
Result = dict[str, Any]


def new_comparison(proposed: Proposed, arms: Sequence[ArmSettings], judges: Sequence[Check]) -> Comparison:
    return Comparison(
        id=uuid.uuid4().hex[:8],
        approved=proposed.file,
        arms=[Arm(settings=dict(arm)) for arm in arms],
        judges=list(judges),
    )


def with_caps(project: Where, caps: Mapping[str, float]) -> Comparison:
    """The project's latest comparison, to be resumed with these limits."""
    comparison = load_comparison(project_root(project))
    before = comparison.approved
    if caps:
        plan = before.plan.model_copy(update={"limits": before.plan.limits.model_copy(update=caps)})
        comparison.approved = PlanFile.of(plan, before.texts, before.planning)
    return comparison


def _receipts(root: Path, comparison: Comparison) -> list[Receipt]:
    return [find_receipt(root, arm.receipt, open_only=False) for arm in comparison.arms if arm.receipt]


def _spent_by_others(root: Path, comparison: Comparison, arm: Arm) -> Usage:
    spent = comparison.approved.planning.spending()
    for other in (receipt.usage for receipt in _receipts(root, comparison) if receipt.id != arm.receipt):
        spent.reserved_tokens += other.capped_tokens
        spent.reserved_usd += other.capped_usd
    return spent


def _run_arm(launch: Launch, comparison: Comparison, arm: Arm) -> Receipt:
    plan, root = comparison.approved.plan, launch.project
    if not arm.receipt:
        workspace = launch.new_workspace(launch.engine.image(plan.image_id), plan.shares, plan.sandbox, plan.base)
        before = Bank({}) if plan.keeps_bank_private else read_commit(workspace.git, plan.base)
        ref = f"refs/tabilet/compare/{comparison.id}/{comparison.arms.index(arm) + 1}"
        receipt = launch.approve(
            comparison.approved, before.with_files(planned_files(plan.proposal, before)), workspace, ref
        )
        receipt.spent_elsewhere = _spent_by_others(root, comparison, arm)
        arm.receipt = receipt.id
        save_comparison(root, comparison)
        return launch.begin(receipt, workspace).receipt
    receipt = find_receipt(root, arm.receipt, open_only=False)
    receipt.spent_elsewhere = _spent_by_others(root, comparison, arm)
    receipt.usage.slept_seconds += (now() - receipt.updated_at).total_seconds()  # the pause was not this arm's
    if receipt.plan.limits != plan.limits:
        receipt.amend(receipt.plan.model_copy(update={"limits": plan.limits}), "The comparison's limits were changed.")
    with closing(open_ledger(receipt, launch.controls)) as ledger:
        copy = WorkingCopy(ledger.folder, launch.repository, plan.branch)
        recovery = Recovery(ledger, copy, destination_of(launch.repository, receipt))
        recovery.reopen_copy()
        if not recovery.prove_checkpoint():  # nothing of an arm's can land, and the user has asked to go on
            recovery.go_on(recovery.report())
        return launch.go_on(ledger, copy).receipt


def _has_lost(receipt: Receipt) -> bool:
    if not (stopped := receipt.stopped):
        return False
    own_limit = stopped.exit == Exit.CAP and stopped.limit not in USER_ONLY
    return (
        own_limit
        or bool(stopped.waits_for)
        or (stopped.exit in ITS_OWN_FAULT and not in_flight(read_journal(journal_path(receipt.id))[0]))
    )


def compare(project: Where, comparison: Comparison, launch: LaunchOptions, controls: Controls) -> list[Result]:
    """The call is the confirmation. Arms that have ended are not run again."""
    root = project_root(project)
    with launcher_lock(root):
        save_comparison(root, comparison)
        for number, arm in enumerate(comparison.arms, 1):
            if arm.receipt and not find_receipt(root, arm.receipt, open_only=False).open:
                continue
            notify(controls, f"Arm {number} of {len(comparison.arms)}: {label_of(arm.settings)}")
            with Launch(root, options_of(arm.settings, launch), controls) as site:
                receipt = _run_arm(site, comparison, arm)
            if receipt.stopped and not _has_lost(receipt):
                more = f"\nTo go on without this arm, first run: {receipt.command('recover --abandon')}"
                more = " --limit NAME=VALUE, with a higher cap" if receipt.stopped.exit == Exit.CAP else more
                raise Stop(
                    Exit(receipt.stopped.exit),
                    f"The comparison stopped in arm {number}: {receipt.stopped.reason}",
                    f"Next: tabilet compare {shlex.quote(str(root))} --resume{more}",
                )
            if receipt.stopped:
                arm.gave_up = receipt.stopped.reason
                save_comparison(root, comparison)
                abandon(root, receipt.id)
        with Site(root, launch.engine_socket, controls) as judging:
            return _results(judging, comparison)


def label_of(settings: ArmSettings) -> str:
    return ",".join(f"{name}={value}" for name, value in settings.items())


def _tests_passed_on(checker: Checker, workspace: Workspace, author: Receipt, other: Receipt) -> int:
    """How many of the tests that proved one arm's work pass on another's code."""
    wanted = {test for commit in author.commits if commit.tests for test in commit.tests.red_then_green}
    globs = [glob for _, row in author.plan.proposal.rows() for glob in row.tests]
    tests = [
        change for change in workspace.git.changes(author.plan.base, author.head) if is_of_tests(change.path, globs)
    ]
    tree = workspace.objects.tree_with_changes(other.head, tests)
    trials = [checker.wait(Job(check, tree, other.head)) for check in author.plan.proposal.checks] if wanted else []
    return len(wanted & {test for trial in trials for test in trial.passed_ids})


def _diff_size(git: Git, base: str, tree: str) -> dict[str, int]:
    """In lines, without the bank and binary files."""
    rows = [line.split("\t") for line in git.line("diff-tree", "-r", "--numstat", git.tree_of(base), tree).splitlines()]
    counted = [(added, removed) for added, removed, path in rows if added != "-" and not path.startswith("tabilet/")]
    return {"added": sum(int(added) for added, _ in counted), "removed": sum(int(removed) for _, removed in counted)}


def _results(site: Site, comparison: Comparison) -> list[Result]:
    plan, receipts = comparison.approved.plan, _receipts(site.project, comparison)
    notify(site.controls, "Judging the arms")
    image = next((receipt.image_id for receipt in receipts if receipt.extended_image_id), plan.image_id)
    workspace = site.new_workspace(site.engine.image(image), plan.shares, plan.sandbox, plan.base)
    checker, results = site.checker(workspace, terms_of(plan), plan.limits.max_command_seconds), []
    for receipt in receipts:
        workspace.git.receive(site.repository.git, receipt.head, known=plan.base)
    for arm, receipt in zip(comparison.arms, receipts, strict=True):
        tree, usage = workspace.objects.tree_with_files(receipt.head, {}), receipt.usage
        evidence = [commit.tests for commit in receipt.commits if commit.tests]
        results.append(
            {
                "model": arm.settings.get("model") or next(iter(usage.models.get("row", ())), ""),
                "settings": arm.settings,
                "state": receipt.state,
                "reason": arm.gave_up,
                "receipt": receipt.id,
                "ref": receipt.arm_ref if receipt.commits else None,
                "judged": {
                    judge.name: checker.wait(Job(judge, tree, receipt.head)).run.passed for judge in comparison.judges
                },
                "tests": {
                    "passed": evidence[-1].passed if evidence else 0,
                    "new": sum(len(one.red_then_green) for one in evidence),
                },
                "passes_tests_of": {
                    str(number): _tests_passed_on(checker, workspace, author, receipt)
                    for number, author in enumerate(receipts, 1)
                    if author is not receipt
                },
                "review_rounds": len(receipt.reviews),
                "usage": {
                    "turns": sum(usage.turns.values()),
                    "tokens": usage.tokens.shown(),
                    "cost_usd": usage.shown_cost,
                },
                "seconds": round(receipt.elapsed_seconds, 1),
                "diff": _diff_size(workspace.git, plan.base, tree),
                "take": shlex.join(["git", "-C", str(site.project), "merge", "--ff-only", receipt.arm_ref])
                if receipt.commits
                else None,
            }
        )
    return results
