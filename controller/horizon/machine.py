"""A horizon's whole life. `chat`, `run`, `resume` and `recover` all end in `drive`."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from ...errors import Refusal, Stop
from ...receipts.plan import PlannedMilestone
from ...sandbox.landing import branch_moved
from ...sandbox.owner import this_owner
from ..stops import as_stop, undisturbed
from . import closure, commits, opening, review, rows
from .horizon import Horizon
from .ledger import in_flight


@dataclass(frozen=True)
class Step:
    take: Callable[[], None]
    # The conversation whose uncommitted work the working copy may hold during this step.
    conversation: str = ""


def next_step(horizon: Horizon) -> Step | None:
    """Read from the receipt and the bank alone, so that resuming is no second path."""
    receipt, milestones = horizon.receipt, horizon.proposal.milestones
    if receipt.rebuilding is not None:
        return Step(partial(commits.rebuild, horizon, receipt.rebuilding))
    if receipt.landing:
        return Step(partial(commits.finish_landing, horizon, receipt.landing))
    at_work, ready = horizon.ledger.writing_conversation(), _ready_steps(horizon)
    step = next((step for step in ready if at_work in ("", step.conversation)), None)
    if at_work and not step:  # the user's commits have made that work pointless, or premature
        return Step(partial(commits.shelve, horizon, at_work))
    if step:
        if horizon.repository.tip(horizon.plan.branch) != receipt.head:
            raise branch_moved(horizon.plan.branch)
        return step
    if stuck := [why for m in milestones for row in m.rows if (why := rows.why_stuck(horizon, m, row))]:
        return Step(partial(closure.report_blocked, horizon, stuck))
    return Step(partial(closure.wait_for_actions, horizon)) if closure.actions_due(receipt) else None


def _ready_steps(horizon: Horizon) -> Iterator[Step]:
    if horizon.plan.diff and not horizon.receipt.made("plan"):
        yield Step(partial(opening.commit_plan, horizon))
    opening.require_approved_rows(horizon)
    if horizon.receipt.baseline == "due" and horizon.proposal.milestones:
        yield Step(partial(opening.run_baseline, horizon))
    for milestone in horizon.proposal.milestones:
        for row in milestone.rows:
            if rows.is_ready(horizon, milestone, row):
                yield Step(partial(rows.run_row, horizon, milestone, row), rows.row_key(milestone, row))
        in_bank = horizon.bank.milestones.get(milestone.id)
        if in_bank and in_bank.closable and not closure.is_closed(horizon, milestone):
            yield _closing_step(horizon, milestone)


def _closing_step(horizon: Horizon, milestone: PlannedMilestone) -> Step:
    receipt = horizon.receipt
    iteration, last = receipt.review_iteration(milestone.id), receipt.last_review(milestone.id)
    if iteration and (not last or last.iteration < iteration):
        return Step(partial(review.run_review, horizon, milestone, iteration))
    if not last:
        return Step(partial(review.open_gate, horizon, milestone))
    unresolved = last.blocking and not receipt.given("waiver", str(last.iteration), milestone.id)
    if unresolved and not review.is_stuck(last):
        return Step(partial(review.fix, horizon, milestone, last), review.fix_key(last))
    if review.is_outdated(horizon, last):
        return Step(partial(review.open_gate, horizon, milestone))
    if unresolved:
        return Step(partial(review.stop_review, horizon, milestone, last))
    if closure.evidence_due(receipt, milestone):
        return Step(partial(closure.wait_for_evidence, horizon, milestone))
    return Step(partial(closure.close_milestone, horizon, milestone, last), closure.consolidation_key(milestone))


def drive(horizon: Horizon) -> None:
    """Take steps until the horizon completes or stops. Either way the receipt says which, and why."""
    ledger = horizon.ledger
    try:
        horizon.receipt.owner = this_owner()
        ledger.enter("running")
        while step := next_step(horizon):
            step.take()
        ledger.enter("completed")
    except BaseException as error:
        with undisturbed():
            stop = as_stop(error)
            horizon.workspace.pool.free_reserve()
            ledger.stop(stop, "" if in_flight(ledger.journal.events) else fingerprint(horizon))
            ledger.close()


def fingerprint(horizon: Horizon) -> str:
    """The working copy's tree, by which a later launch can tell that nothing has touched it."""
    with contextlib.suppress(Refusal, Stop, OSError):
        if horizon.receipt.rebuilding is None and not horizon.receipt.landing:
            return horizon.workspace.work_tree()
    return ""
