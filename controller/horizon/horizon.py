"""A horizon at work: all that its steps need, in one place."""

from typing import TypeVar

from ...receipts.lessons import Lessons
from ...receipts.plan import PlannedMilestone
from ..bank.memory_bank import Bank, read_commit
from ..model.loop import Loop, Task
from ..model.meter import Meter
from ..providers.provider import Provider
from ..tools.workspace import Workspace
from .ledger import Ledger

Outcome = TypeVar("Outcome")


class Horizon:
    def __init__(self, ledger: Ledger, workspace: Workspace, provider: Provider) -> None:
        self.ledger, self.workspace, self.provider = ledger, workspace, provider
        self.receipt, self.plan, self.proposal = ledger.receipt, ledger.receipt.plan, ledger.receipt.plan.proposal
        self.repository = workspace.copy.repository
        self.lessons = Lessons(ledger.project)
        self.meter = Meter(self.plan.limits, ledger.journal, provider.settings, self.receipt.approved_at.timestamp())
        self._loop = Loop(provider, ledger.journal, self.meter, self._while_the_model_thinks)
        self._banks: dict[str, Bank] = {}

    def _while_the_model_thinks(self) -> None:
        self.workspace.pool.tend()
        self.ledger.save()

    def converse(self, task: Task[Outcome]) -> Outcome:
        return self._loop.converse(task)

    @property
    def bank(self) -> Bank:
        """The memory bank at the horizon's last commit."""
        head = self.receipt.head
        if head not in self._banks:
            self._banks = {head: read_commit(self.workspace.copy, head)}
        return self._banks[head]

    def milestone_checks(self, milestone: PlannedMilestone) -> list[str]:
        """Its rows' checks, and those that no row claims once the row that provides them is done."""
        rows = [row for planned in self.proposal.milestones for row in planned.rows]
        claimed = {name for row in rows for name in row.checks}
        done = {None, *(commit.item for commit in self.receipt.commits if commit.kind == "row")}
        unclaimed = [c.name for c in self.proposal.checks if c.name not in claimed and c.provided_by in done]
        names = [name for row in milestone.rows for name in row.checks] + unclaimed
        return list(dict.fromkeys(names)) or [check.name for check in self.proposal.checks if check.provided_by in done]
