"""A horizon's whole life. `next_step` reads only its arguments, so resuming is no second path."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ...receipts.receipt import Receipt, Review
from ..bank.memory_bank import Bank
from . import steps
from .readiness import Readiness
from .steps import Step

MOST_REVIEWS = 10


@dataclass(frozen=True)
class Facts:
    """What only Git can say."""

    branch_moved: bool = False
    # Milestones whose code, specification or failing check is no longer what their last review judged.
    outdated_reviews: Collection[str] = ()
    # Milestones that another horizon closed while this one was paused.
    closed_elsewhere: Collection[str] = ()


def next_step(receipt: Receipt, bank: Bank, facts: Facts) -> Step:
    copy, rows = receipt.working_copy, Readiness(receipt, bank)
    if copy.state == "rebuilding":
        return steps.Rebuild()
    if copy.state == "landing":
        return steps.FinishLanding()
    if not _plan_is_due(receipt) and (faults := rows.bank_faults()):
        return steps.BankUnusable(tuple(faults))
    ready = _ready_steps(receipt, bank, rows, facts)
    if step := next((step for step in ready if copy.owner in (None, steps.writer_of(step))), None):
        return steps.BranchMoved() if facts.branch_moved else step
    if copy.owner:  # the user's commits have made that work pointless, or premature
        return steps.Shelve(copy.owner)
    if reasons := rows.why_stuck():
        return steps.RowsStuck(tuple(reasons))
    if receipt.verified_head != receipt.head and receipt.plan.proposal.milestones:
        return steps.VerifyHead()
    return steps.ActionsDue() if receipt.actions_due() else steps.Complete()


def _plan_is_due(receipt: Receipt) -> bool:
    return bool(receipt.plan.diff) and not receipt.plan_committed


def _ready_steps(receipt: Receipt, bank: Bank, rows: Readiness, facts: Facts) -> Iterator[Step]:
    milestones = receipt.plan.proposal.milestones
    if receipt.baseline == "due" and milestones:
        yield steps.RunBaseline()
    if _plan_is_due(receipt):
        yield steps.CommitPlan()
        return
    if receipt.dependencies_due:
        yield steps.AddDependencies()
        return
    for planned in milestones:
        yield from (steps.RunRow(row) for row in map(planned.row_id, planned.rows) if rows.is_ready(row))
        in_bank = bank.milestones.get(planned.id)
        closed = receipt.progress(planned.id).closed or planned.id in facts.closed_elsewhere
        if in_bank and in_bank.closable and not closed:
            yield _closing_step(receipt, planned.id, facts)


def _closing_step(receipt: Receipt, milestone: str, facts: Facts) -> Step:
    iteration, last = receipt.progress(milestone).review_iteration, receipt.last_review(milestone)
    if iteration and (not last or last.iteration < iteration):
        return steps.RunReview(milestone, iteration)
    if not last:
        return steps.OpenReview(milestone)
    unresolved = bool(last.blocking) and not receipt.waiver_of(last)
    if unresolved and not _is_stuck(last):
        return steps.FixFindings(milestone, last.iteration)
    if milestone in facts.outdated_reviews:
        return steps.OpenReview(milestone)
    if unresolved:
        return steps.StopReview(milestone)
    if receipt.evidence_due(milestone):
        return steps.EvidenceDue(milestone)
    return steps.CloseMilestone(milestone)


def _is_stuck(review: Review) -> bool:
    return review.repeated or review.iteration >= MOST_REVIEWS
