"""Which of a horizon's rows can run, and which of its checks exist, by the receipt and the bank alone."""

from functools import cached_property

from ...receipts.ids import RowId
from ...receipts.plan import Check
from ...receipts.receipt import Receipt
from ..bank.dependencies import Dependencies
from ..bank.memory_bank import Bank
from ..bank.status_file import Row


class Readiness:
    def __init__(self, receipt: Receipt, bank: Bank) -> None:
        self._receipt = receipt
        self._proposal = receipt.plan.proposal
        self._bank = bank

    @cached_property
    def _dependencies(self) -> Dependencies:
        return Dependencies(self._bank)

    def _in_bank(self, row_id: RowId) -> list[Row]:
        milestone = self._bank.milestones.get(row_id.milestone)
        return milestone.find(row_id.item) if milestone else []

    def open_row(self, row_id: RowId) -> Row | None:
        """The bank's row, unless it is done, or the user has since cancelled it."""
        row = next((row for row in self._in_bank(row_id) if row.open), None)
        return row if row and not self._bank.milestones[row_id.milestone].cancelled else None

    def bank_faults(self) -> list[str]:
        """Commits that the user made meanwhile may have removed a row, or left the bank ambiguous."""
        faults = list(map(str, self._bank.unreadable)) if self._proposal.milestones else []
        for planned in (planned for planned in self._proposal.milestones if planned.id not in self._bank.retired):
            if lost := [row.item for row in planned.rows if len(self._in_bank(planned.row_id(row))) != 1]:
                faults.append(f"It no longer holds these approved rows of {planned.id}: {', '.join(lost)}.")
                faults += map(str, found.problems) if (found := self._bank.milestones.get(planned.id)) else ()
        return faults

    def _waits_for(self, row_id: RowId, row: Row) -> list[str]:
        checks = map(self._proposal.check, self._proposal.row(row_id).checks)
        providers = [provider for check in checks for provider in self._proposal.providers_of(check)[:1]]
        unmet = self._dependencies.unmet(self._bank.milestones[row_id.milestone], row)
        awaited = [provider for provider in providers if provider != row_id and self.open_row(provider)]
        return [*map(str, unmet), *(f"{provider}, which provides its check" for provider in awaited)]

    def is_ready(self, row_id: RowId) -> bool:
        row = self.open_row(row_id)
        if not row or (row.state == "blocked" and row_id not in self._receipt.retry_rows):
            return False
        return not self._waits_for(row_id, row)

    def why_stuck(self) -> list[str]:
        """For each row that is still open when nothing is ready."""
        blocked = {entry.row: entry.reason for entry in self._receipt.blocked}
        return [
            f"{row_id} is blocked: {blocked.get(row_id, row.text)}"
            if row.state == "blocked"
            else f"{row_id} waits for {', '.join(self._waits_for(row_id, row))}"
            for row_id, _ in self._proposal.rows()
            if (row := self.open_row(row_id))
        ]

    def existing_checks(self) -> list[Check]:
        """Every approved check, less those that a row has yet to provide."""

        def is_done(row_id: RowId) -> bool:
            retired = row_id.milestone in self._bank.retired
            return retired or any(row.state == "completed" for row in self._in_bank(row_id))

        return [check for check in self._proposal.checks if all(map(is_done, self._proposal.providers_of(check)[:1]))]
