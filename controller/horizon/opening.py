"""The planning commit."""

from ...errors import Exit, Stop
from ...receipts.receipt import Commit, Receipt
from ...sandbox.working_copy import WorkingCopy
from ..bank.loading import read_commit
from ..bank.planned_files import planned_files
from .committer import Committer


def commit_plan(receipt: Receipt, objects: WorkingCopy, committer: Committer) -> None:
    plan = receipt.plan
    tree: str | None = None
    if objects.git.has(plan.base) or not plan.base:
        tree = objects.tree_with_files(plan.base, planned_files(plan.proposal, read_commit(objects.git, plan.base)))
        tree = tree if receipt.head == plan.base else objects.transplant(plan.base, tree, receipt.head)
    if not tree:
        raise Stop(
            Exit.STALE, "The plan's changes conflict with the branch's new commits.", "Plan again.", "recover --abandon"
        )
    committer.commit(Commit(kind="plan"), tree, {}, f"Plan: {plan.proposal.title}", [f"Approved as {receipt.digest}."])
