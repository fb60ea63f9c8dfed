"""One row: from its brief to its commit, or to an honest `[!]`."""

from dataclasses import dataclass

from ...receipts.ids import RowId
from ...receipts.plan import Check
from ...receipts.receipt import Commit
from ..bank.memory_bank import Bank
from ..bank.places import Files
from ..model.meter import CapReached
from ..text import clip, joined, section
from ..tools.closing import Block
from .committer import Committer
from .gate import Gates
from .instructions import specification
from .ledger import Ledger
from .readiness import Readiness
from .review_lines import next_review
from .worker import Worker


@dataclass(frozen=True)
class Rows:
    ledger: Ledger
    committer: Committer
    gates: Gates
    worker: Worker

    def run(self, row_id: RowId, bank: Bank) -> None:
        receipt, milestone = self.ledger.receipt, bank.milestones[row_id.milestone]
        planned, row = receipt.plan.proposal.row(row_id), Readiness(receipt, bank).open_row(row_id)
        assert row, "the row is not open"
        self._count(row_id)
        self.committer.check_cap()  # before any money is spent on work that could not be committed
        record = Commit(kind="row", milestone=row_id.milestone, item=row_id.item)
        edits: Files = {row.file: milestone.file_of(row).with_state(row, "completed").encode()}
        after = bank.with_files(edits)
        if after.milestones[milestone.id].closable:
            record.opens_review, review_lines = next_review(receipt, after.milestones[milestone.id])
            edits = {**edits, **review_lines}

        def task() -> str:
            others = clip("\n".join(other.text for other in milestone.rows if other is not row), 4000)
            return joined(
                f"# Your task: {planned.commit}\n\n{row.text}",
                specification(bank, milestone.id),
                section("The other rows, which are not yours", others),
            )

        gate = self.gates.gate(
            planned.scope, self._checks(row_id, after), edits, planned.tests, must_change=bool(planned.scope)
        )
        outcome = self.worker.work(row_id.conversation, gate, task)
        if isinstance(outcome, Block):
            ref = self.committer.put_work_aside()
            marked = {row.file: milestone.file_of(row).with_state(row, "blocked", outcome.reason).encode()}
            body = [outcome.reason, ref and f"Its partial work is kept under {ref}."]
            needed = [wanted.stored() for wanted in outcome.dependencies]
            record = Commit(kind="blocked", milestone=row_id.milestone, item=row_id.item, dependencies=needed)
            self.committer.commit_edits(record, marked, f"Block {row_id}", body)
        else:
            record.external_actions = outcome.report.external_actions
            self.committer.commit_work(record, outcome.verified, edits, planned.commit, [outcome.report.summary])

    def _count(self, row_id: RowId) -> None:
        usage, limits = self.ledger.receipt.usage, self.ledger.receipt.plan.limits
        if row_id.conversation.key not in usage.rows:
            if len(usage.rows) >= limits.max_rows:
                raise CapReached(limits, "max_rows")
            usage.rows.append(row_id.conversation.key)

    def _checks(self, row_id: RowId, after: Bank) -> list[Check]:
        """Its own. Where no review will follow to run them all, a milestone's last planned row gets every one."""
        proposal, rows = self.ledger.receipt.plan.proposal, Readiness(self.ledger.receipt, after)
        planned = proposal.milestone(row_id.milestone)
        checks = [proposal.check(name) for name in proposal.row(row_id).checks]
        more_to_come = any(rows.open_row(planned.row_id(row)) for row in planned.rows)
        if more_to_come or after.milestones[planned.id].closable:
            return checks
        return checks + [check for check in rows.existing_checks() if check not in checks]
