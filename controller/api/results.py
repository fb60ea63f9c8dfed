"""How a horizon ended."""

from dataclasses import dataclass

from ...errors import Exit
from ...receipts.events import StateChanged
from ...receipts.receipt import Receipt, State
from ..horizon.ledger import state_event


@dataclass(frozen=True)
class Outcome:
    """A stop is a result, not an error: the receipt says what happened, and `next_command` how to go on."""

    receipt: Receipt
    # True where `resume` did not start, because a person must look first.
    needs_recovery: bool = False

    @property
    def state(self) -> State:
        return self.receipt.state

    @property
    def exit(self) -> Exit:
        if self.needs_recovery:
            return Exit.REVIEW
        return Exit(self.receipt.stopped.exit) if self.receipt.stopped else Exit.OK

    @property
    def event(self) -> StateChanged:
        return state_event(self.receipt)

    @property
    def reason(self) -> str:
        return self.receipt.stopped.reason if self.receipt.stopped else ""

    @property
    def next_command(self) -> str:
        return self.receipt.command(self.receipt.stopped.next_words) if self.receipt.stopped else ""
