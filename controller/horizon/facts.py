"""Asks Git the few things that `next_step` must know besides the receipt and the bank."""

from collections.abc import Collection

from ...receipts.receipt import Receipt, Review
from ...sandbox.git import Git
from ...sandbox.seams import Destination
from ..bank.loading import read_commit
from ..bank.memory_bank import Bank
from .committer import HORIZON_TRAILER, MILESTONE_TRAILER
from .machine import Facts


def gather_facts(receipt: Receipt, bank: Bank, git: Git, destination: Destination, settings: Collection[str]) -> Facts:
    """`settings` are the digests of today's checks."""
    still_open = [m.id for m in receipt.plan.proposal.milestones if not receipt.progress(m.id).closed]
    reviews = filter(None, map(receipt.last_review, still_open))
    return Facts(
        branch_moved=destination.tip() != receipt.head,
        outdated_reviews=[review.milestone for review in reviews if _is_outdated(review, receipt, bank, git, settings)],
        closed_elsewhere=[name for name in still_open if _closed_elsewhere(name, receipt, bank, git)],
    )


def code_differs(git: Git, bank: Bank, old: str, new: str) -> bool:
    if old == new:
        return False
    if old and not git.has(old):
        return True
    return not all(bank.belongs_to_host(change.path) for change in git.changes(old, new))


def _is_outdated(review: Review, receipt: Receipt, bank: Bank, git: Git, settings: Collection[str]) -> bool:
    if any(run.setting not in settings for run in review.checks) or code_differs(git, bank, review.head, receipt.head):
        return True
    if review.head == receipt.head or receipt.plan.keeps_bank_private:
        return False
    return read_commit(git, review.head).specification(review.milestone) != bank.specification(review.milestone)


def _closed_elsewhere(name: str, receipt: Receipt, bank: Bank, git: Git) -> bool:
    """A passed gate may be an old one, so it counts only if another horizon's commit left the milestone finished."""
    if name not in bank.milestones or bank.milestones[name].gate.state != "passed" or not git.has(receipt.plan.base):
        return False
    style = f"--format=%H %(trailers:key={HORIZON_TRAILER},valueonly)"
    found = git.line(
        "log", "-1", style, f"--grep=^{MILESTONE_TRAILER}: {name}$", f"{receipt.plan.base}..{receipt.head}"
    )
    if not found or receipt.id in found.split():
        return False
    then = read_commit(git, found.split()[0]).milestones.get(name)
    return bool(then and then.finished)
