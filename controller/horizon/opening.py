"""A horizon's first steps: the planning commit and the baseline."""

from ...errors import Exit, Stop
from ..bank.memory_bank import read_commit
from ..planning.files import planned_files
from .checks import check_last_commit, describe_run
from .commits import commit
from .horizon import Horizon
from .ledger import Waiting


def commit_plan(horizon: Horizon) -> None:
    copy, plan, head = horizon.workspace.copy, horizon.plan, horizon.receipt.head
    tree: str | None = None
    if copy.git.has(plan.base) or not plan.base:
        tree = copy.tree_with_files(plan.base, planned_files(plan.proposal, read_commit(copy, plan.base)))
        tree = tree if head == plan.base else copy.transplant(plan.base, tree, head)
    if not tree:
        raise Stop(
            Exit.STALE, "The plan's changes conflict with the branch's new commits.", "Plan again.", "recover --abandon"
        )
    commit(horizon, "plan", tree, f"Plan: {plan.proposal.title}", [f"Approved as {plan.digest}."])


def require_approved_rows(horizon: Horizon) -> None:
    """Commits that the user made meanwhile may have removed a row, or left it ambiguous."""
    bank = horizon.bank
    for planned in (planned for planned in horizon.proposal.milestones if planned.id not in bank.retired):
        milestone = bank.milestones.get(planned.id)
        if lost := [row.item for row in planned.rows if not milestone or len(milestone.find(row.item)) != 1]:
            problems = "".join(f"\n  {problem}" for problem in (milestone.problems if milestone else []))
            raise Stop(
                Exit.REVIEW,
                f"The bank no longer holds these approved rows of {planned.id}: {', '.join(lost)}.{problems}",
                "Put them back, as `[X]` if you do not want them, commit and continue; or abandon the horizon.",
                "recover",
            )


def run_baseline(horizon: Horizon) -> None:
    """Find a broken check or image before any money is spent."""
    names = [check.name for check in horizon.proposal.checks if not check.provided_by]
    runs = check_last_commit(horizon, names, "baseline")
    if failed := [describe_run(horizon, run, 3000) for run in runs if not run.passed]:
        raise Waiting(
            "baseline",
            "Before any work, a check already fails.\n" + "\n".join(failed),
            "If the check or image is wrong, mend it first with `tabilet amend --check` or `--image`. "
            "Without that, `tabilet resume` goes on regardless, which is right only if the rows are meant to fix it.",
        )
    horizon.receipt.baseline = "passed"
    horizon.ledger.save()
