"""The agenda of `chat`, which keeps the project's memory bank in step, and heeds what the user writes there."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, Self

from pydantic import TypeAdapter

from ...receipts.plan import RowId, uses_bank
from ...receipts.receipt import Commit, Finding, Receipt, Review
from ...sandbox.git.gateway import Git
from ..bank.dependencies import Dependencies
from ..bank.memory_bank import Bank, Files, read_commit
from ..bank.status_file import Row
from ..text import one_line
from .agenda import LENSES, MOST_REVIEWS, Agenda, RowProgress

HORIZON_TRAILER = "Tabilet-Horizon"
MILESTONE_TRAILER = "Tabilet-Milestone"
HISTORY_SEARCHED = 2000


def agenda_of(receipt: Receipt, bank: Bank) -> Agenda:
    """The one place where a horizon with a bank and one without part ways."""
    return (BankAgenda if uses_bank(receipt.plan.operation) else Agenda)(receipt, bank)


class BankAgenda(Agenda):
    @cached_property
    def _dependencies(self) -> Dependencies:
        return Dependencies(self.bank)

    def _in_bank(self, row_id: RowId) -> list[Row]:
        milestone = self.bank.milestones.get(row_id.milestone)
        return milestone.find(row_id.item) if milestone else []

    def _open_row(self, row_id: RowId) -> Row:
        return next(row for row in self._in_bank(row_id) if row.open)

    def progress(self, row_id: RowId) -> RowProgress:
        rows = self._in_bank(row_id)
        if any(row.open for row in rows) and not self.bank.milestones[row_id.milestone].cancelled:
            return "blocked" if self._open_row(row_id).state == "blocked" else "pending"
        is_done = row_id.milestone in self.bank.retired or any(row.state == "completed" for row in rows)
        return "completed" if is_done else "dropped"

    def faults(self) -> list[str]:
        """Commits that the user made meanwhile may have removed a row, or left the bank ambiguous."""
        faults = list(map(str, self.bank.unreadable)) if self.proposal.milestones else []
        for planned in (planned for planned in self.proposal.milestones if planned.id not in self.bank.retired):
            if lost := [row.item for row in planned.rows if len(self._in_bank(planned.row_id(row))) != 1]:
                faults.append(f"It no longer holds these approved rows of {planned.id}: {', '.join(lost)}.")
                faults += map(str, found.problems) if (found := self.bank.milestones.get(planned.id)) else ()
        return faults

    def waits_for(self, row_id: RowId) -> list[str]:
        unmet = self._dependencies.unmet(self.bank.milestones[row_id.milestone], self._open_row(row_id))
        return [*map(str, unmet), *super().waits_for(row_id)]

    def is_closable(self, milestone: str) -> bool:
        return milestone in self.bank.milestones and self.bank.milestones[milestone].closable

    def row_text(self, row_id: RowId) -> str:
        rows = self._in_bank(row_id)
        return "\n".join(row.text for row in [row for row in rows if row.open] or rows)

    def row_texts(self, milestone: str) -> list[str]:
        return [row.text for row in self.bank.milestones[milestone].rows]

    def specification(self, milestone: str) -> str:
        return self.bank.specification(milestone).strip().lstrip("# ")

    def own_commits(self, git: Git, milestone: str) -> list[tuple[str, str]]:
        """Of any horizon."""
        style = f"--format=%H %P%n%(trailers:key={MILESTONE_TRAILER},valueonly)"
        log = git.fields("log", "-z", "--reverse", f"-{HISTORY_SEARCHED}", style, self.receipt.head)
        entries = (entry.split("\n") for entry in log)
        own = [[*ids.split(), ""] for ids, *milestones in entries if milestone in milestones]
        return [(ids[1], ids[0]) for ids in own]

    def lenses(self) -> Mapping[str, Sequence[str]]:
        return {lens: [lens] for lens in LENSES}

    def open_findings(self, milestone: str) -> Sequence[Finding]:
        if (gate := self.bank.milestones[milestone].gate).state != "active":
            return []
        try:
            return TypeAdapter(list[Finding]).validate_python(json.loads(gate.findings), extra="ignore")
        except ValueError:  # written by hand in another shape: the reviewer can still read it
            return [Finding(severity="P2", finding=gate.findings[:4000])]

    def next_iteration(self, milestone: str) -> int:
        """An active gate's count goes on."""
        gate = self.bank.milestones[milestone].gate
        return max(gate.iterations + 1 if gate.state == "active" else 0, super().next_iteration(milestone))

    def has_changed_since(self, git: Git, review: Review) -> bool:
        then = read_commit(git, review.head)
        return then.specification(review.milestone) != self.bank.specification(review.milestone)

    def was_closed_elsewhere(self, git: Git, milestone: str) -> bool:
        """A passed gate may be an old one, so it counts only where the milestone was left finished."""
        receipt, found = self.receipt, self.bank.milestones.get(milestone)
        if not found or found.gate.state != "passed" or not git.has(receipt.plan.base):
            return False
        style = f"--format=%H %(trailers:key={HORIZON_TRAILER},valueonly)"
        since = f"{receipt.plan.base}..{receipt.head}"
        latest = git.line("log", "-1", style, f"--grep=^{MILESTONE_TRAILER}: {milestone}$", since).split()
        if not latest or receipt.id in latest:
            return False
        then = read_commit(git, latest[0]).milestones.get(milestone)
        return bool(then and then.finished)

    def with_files(self, files: Files) -> Self:
        return replace(self, bank=self.bank.with_files(files), edits={**self.edits, **files})

    def with_row(self, row_id: RowId, progress: Literal["completed", "blocked"], reason: str = "") -> Self:
        row = self._open_row(row_id)
        file = self.bank.milestones[row_id.milestone].file_of(row)
        return self.with_files({row.file: file.with_state(row, progress, reason).encode()})

    def with_review(self, milestone: str, state: str, iteration: int, findings: Sequence[Finding]) -> Self:
        """A finding that blocks can stand in a passed gate only because it was waived."""
        listed = [
            finding.model_dump(exclude_defaults=True)
            | ({"waived": True} if finding.blocks and state == "passed" else {})
            for finding in findings
        ]
        file = self.bank.milestones[milestone].file
        text = file.with_gate(state, min(iteration, MOST_REVIEWS), listed)
        return self if text == file.text else self.with_files({file.path: text.encode()})

    def trailers(self, record: Commit) -> str:
        """They lead back to the bank."""
        named = {HORIZON_TRAILER: self.receipt.id, MILESTONE_TRAILER: record.milestone, "Tabilet-Row": record.item}
        return "\n".join(f"{name}: {one_line(value)}" for name, value in named.items() if value)
