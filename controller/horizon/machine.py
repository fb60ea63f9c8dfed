"""A horizon's whole life. `chat`, `run`, `resume` and `recover` all end in `drive`."""

import contextlib
from collections.abc import Callable
from functools import partial

from ...errors import Refusal, Stop
from ...receipts.plan import PlannedMilestone
from ...sandbox.landing import branch_moved
from ...sandbox.owner import this_owner
from ..stops import as_stop, undisturbed
from . import closure, commits, opening, review, rows
from .horizon import Horizon
from .ledger import in_flight

Step = Callable[[], None]


def next_step(horizon: Horizon) -> Step | None:
    """Read from the receipt and the bank alone, so that resuming is no second path."""
    receipt, milestones = horizon.receipt, horizon.proposal.milestones
    if receipt.rebuilding is not None:
        return partial(commits.rebuild, horizon, receipt.rebuilding)
    if receipt.landing:
        return partial(commits.finish_landing, horizon, receipt.landing)
    if work := _next_work(horizon):
        if horizon.repository.tip(horizon.plan.branch) != receipt.head:
            raise branch_moved(horizon.plan.branch)
        return work
    if stuck := [why for m in milestones for row in m.rows if (why := rows.why_stuck(horizon, m, row))]:
        return partial(closure.report_blocked, horizon, stuck)
    if closure.actions_due(receipt):
        return partial(closure.wait_for_actions, horizon)
    return None


def _next_work(horizon: Horizon) -> Step | None:
    if horizon.plan.diff and not horizon.receipt.made("plan"):
        return partial(opening.commit_plan, horizon)
    opening.require_readable_bank(horizon)
    if horizon.receipt.baseline == "due" and horizon.proposal.milestones:
        return partial(opening.run_baseline, horizon)
    for milestone in horizon.proposal.milestones:
        for row in milestone.rows:
            if rows.is_ready(horizon, milestone, row):
                return partial(rows.run_row, horizon, milestone, row)
        if closing := _next_closing_step(horizon, milestone):
            return closing
    return None


def _next_closing_step(horizon: Horizon, milestone: PlannedMilestone) -> Step | None:
    receipt, in_bank = horizon.receipt, horizon.bank.milestones.get(milestone.id)
    if receipt.made("close", milestone.id) or not in_bank or in_bank.open_rows or in_bank.cancelled:
        return None
    if not (iteration := receipt.review_iteration(milestone.id)):
        return partial(review.open_gate, horizon, milestone)
    last = receipt.last_review(milestone.id)
    if not last or last.iteration < iteration:
        return partial(review.run_review, horizon, milestone, iteration)
    if last.blocking and not receipt.given("waiver", str(last.iteration), milestone.id):
        return partial(review.stop_review if review.is_stuck(last) else review.fix, horizon, milestone, last)
    if closure.evidence_due(receipt, milestone):
        return partial(closure.wait_for_evidence, horizon, milestone)
    return partial(closure.close_milestone, horizon, milestone, last)


def drive(horizon: Horizon) -> None:
    """Take steps until the horizon completes or stops. Either way the receipt says which, and why."""
    ledger = horizon.ledger
    try:
        horizon.receipt.owner = this_owner()
        ledger.enter("running")
        while step := next_step(horizon):
            step()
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
