"""One row: from its brief to its commit, or to an honest `[!]`."""

from ...receipts.plan import PlannedMilestone, PlannedRow
from ..bank.dependencies import Dependencies
from ..bank.memory_bank import Bank
from ..bank.status_file import Row
from ..model.brief import joined, section
from ..model.meter import CapReached
from ..text import clip
from . import briefs
from .commits import commit_files, commit_verified, keep_partial_work, rebuild
from .gates import Gate
from .horizon import Horizon
from .review import opened_gate
from .work import Block, work


def row_key(milestone: PlannedMilestone, row: PlannedRow) -> str:
    return f"row {milestone.id}/{row.item}"


def open_row(horizon: Horizon, milestone: PlannedMilestone, planned: PlannedRow) -> Row | None:
    """The bank's row, unless it is done, or the user has since cancelled or removed it."""
    in_bank = horizon.bank.milestones.get(milestone.id)
    return (
        next((row for row in in_bank.find(planned.item) if row.open), None)
        if in_bank and not in_bank.cancelled
        else None
    )


def is_ready(horizon: Horizon, milestone: PlannedMilestone, planned: PlannedRow) -> bool:
    row = open_row(horizon, milestone, planned)
    if not row or (row.state == "blocked" and row_key(milestone, planned) not in horizon.receipt.retry_rows):
        return False
    in_bank = horizon.bank.milestones[milestone.id]
    providers = {horizon.proposal.check(name).provided_by for name in planned.checks} - {planned.item}
    awaited = [(other, r) for other in horizon.proposal.milestones for r in other.rows if r.item in providers]
    if any(open_row(horizon, other, provider) for other, provider in awaited[:1]):
        return False
    return not Dependencies(horizon.bank).unmet(in_bank, row)


def why_stuck(horizon: Horizon, milestone: PlannedMilestone, planned: PlannedRow) -> str:
    """For a row that is still open when nothing is ready."""
    if not (row := open_row(horizon, milestone, planned)):
        return ""
    name = f"{milestone.id}/{planned.item}"
    if row.state != "blocked":
        unmet = Dependencies(horizon.bank).unmet(horizon.bank.milestones[milestone.id], row)
        return f"{name} waits for {', '.join(map(str, unmet)) or 'the row that provides its check'}"
    blocks = [commit for commit in horizon.receipt.made("blocked", milestone.id) if commit.item == planned.item]
    return f"{name} is blocked: {'; '.join(part.rstrip('.') for part in blocks[-1].body) if blocks else row.text}"


def run_row(horizon: Horizon, milestone: PlannedMilestone, planned: PlannedRow) -> None:
    key, row, usage = row_key(milestone, planned), open_row(horizon, milestone, planned), horizon.receipt.usage
    assert row
    if key not in usage.rows:
        if len(usage.rows) >= horizon.plan.limits.max_rows:
            raise CapReached(horizon.plan.limits, "max_rows")
        usage.rows.append(key)
        horizon.ledger.save()
    status_file = horizon.bank.milestones[milestone.id].file_of(row)
    host_files: dict[str, bytes] = {row.file: status_file.with_state(row, "completed").encode()}
    after, opens_review = Bank({**horizon.bank.files, **host_files}).milestones[milestone.id], None
    if after.closable:
        opens_review, host_files[after.file.path] = opened_gate(horizon, after)

    def task() -> str:
        # A Reconcile's request is a review, which nobody has vouched for.
        request = "" if horizon.plan.operation == "reconcile" else horizon.plan.request
        return joined(
            f"# Your task: {planned.commit}",
            section(f"The row, from {row.file}", row.text),
            section("The user's request, of which this row is one part", clip(request, 4000)),
            briefs.specification(horizon, milestone.id),
            briefs.rows_of(horizon, milestone.id),
        )

    gate = Gate(horizon, planned.scope, planned.checks, planned.tests, bool(planned.scope), host_files)
    if planned.tests and horizon.receipt.head:
        horizon.workspace.red_copy.expect(horizon.receipt.head)
    outcome = work(horizon, key, gate, task)
    facts = {"milestone": milestone.id, "item": planned.item, "conversation": key}
    if isinstance(outcome, Block):
        ref = keep_partial_work(horizon.ledger, horizon.workspace.copy, key)
        rebuild(horizon, "")
        marked = status_file.with_state(row, "blocked", outcome.reason)
        body = [outcome.reason, ref and f"Its partial work is kept under {ref}."]
        commit_files(
            horizon, "blocked", {row.file: marked.encode()}, f"Block {milestone.id}/{planned.item}", body, **facts
        )
        return
    commit_verified(
        horizon,
        "row",
        outcome.verified,
        planned.commit,
        [outcome.report.summary],
        external_actions=outcome.report.external_actions,
        opens_review=opens_review,
        **facts,
    )
