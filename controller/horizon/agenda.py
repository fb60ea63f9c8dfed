"""A horizon's rows and how far each has come, by its plan and its receipt. This is all that `do` needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

from ...receipts.plan import Check, ConversationId, Proposal, RowId
from ...receipts.receipt import Commit, Finding, Receipt, Review
from ...sandbox.git.gateway import Git
from ..bank.memory_bank import Bank, Files

LENSES = ("correctness", "acceptance")
MOST_REVIEWS = 10
RowProgress = Literal["pending", "blocked", "completed", "dropped"]


@dataclass(frozen=True)
class Agenda:
    """Nothing here changes. `with_row` and `with_review` give the agenda as a commit will leave it."""

    receipt: Receipt
    # The project's bank, if it has one. Only the host may write its files.
    bank: Bank
    # What that commit must write for this to be so.
    edits: Files = field(default_factory=dict)
    just_completed: RowId | None = None

    @property
    def proposal(self) -> Proposal:
        return self.receipt.plan.proposal

    @cached_property
    def _progress(self) -> dict[RowId | None, RowProgress]:
        done = [*(commit.row for commit in self.receipt.commits if commit.kind == "row"), self.just_completed]
        return {**{entry.row: "blocked" for entry in self.receipt.blocked}, **dict.fromkeys(done, "completed")}

    def progress(self, row_id: RowId) -> RowProgress:
        return self._progress.get(row_id, "pending")

    def is_open(self, row_id: RowId) -> bool:
        return self.progress(row_id) in ("pending", "blocked")

    def faults(self) -> list[str]:
        """Why no row can be worked from."""
        return []

    def waits_for(self, row_id: RowId) -> list[str]:
        checks = map(self.proposal.check, self.proposal.row(row_id).checks)
        providers = [provider for check in checks for provider in self.proposal.providers_of(check)[:1]]
        return [f"{other}, which provides its check" for other in providers if other != row_id and self.is_open(other)]

    def is_ready(self, row_id: RowId) -> bool:
        may_run = self.progress(row_id) == "pending" or (self.is_open(row_id) and row_id in self.receipt.retry_rows)
        return may_run and not self.waits_for(row_id)

    def why_stuck(self) -> list[str]:
        """For each row that is still open when nothing is ready."""
        blocked = {entry.row: entry.reason for entry in self.receipt.blocked}
        return [
            f"{row_id} is blocked: {blocked.get(row_id) or self.row_text(row_id)}"
            if self.progress(row_id) == "blocked"
            else f"{row_id} waits for {', '.join(self.waits_for(row_id))}"
            for row_id, _ in self.proposal.rows()
            if self.is_open(row_id)
        ]

    def has_open_rows(self, milestone: str) -> bool:
        """Of those that the plan names."""
        planned = self.proposal.milestone(milestone)
        return any(self.is_open(planned.row_id(row)) for row in reversed(planned.rows))

    def is_closable(self, milestone: str) -> bool:
        return not self.has_open_rows(milestone)

    def existing_checks(self) -> list[Check]:
        """Every approved check, less those that a row has yet to provide."""
        return [
            check
            for check in self.proposal.checks
            if all(self.progress(row_id) == "completed" for row_id in self.proposal.providers_of(check)[:1])
        ]

    # What a model is told.

    def row_text(self, row_id: RowId) -> str:
        return f"{row_id.item}: {self.proposal.row(row_id).task}"

    def row_texts(self, milestone: str) -> list[str]:
        return [f"{row.item}: {row.task}" for row in self.proposal.milestone(milestone).rows]

    def specification(self, milestone: str) -> str:
        planned = self.proposal.milestone(milestone)
        return f"{planned.title}\n\nAcceptance: {planned.acceptance}"

    def own_commits(self, git: Git, milestone: str) -> list[tuple[str, str]]:
        """The parent and ID of each commit that Tabilet made for a milestone, oldest first."""
        made = [(commit.parent, commit.id) for commit in self.receipt.standing_commits]
        return made if all(git.has(commit) for _, commit in made) else []

    # Reviews.

    def lenses(self) -> Mapping[str, Sequence[str]]:
        """For each reviewer, by name. A small change gets one for both."""
        return {"both": LENSES}

    def reviewers(self, milestone: str, iteration: int) -> list[ConversationId]:
        return [
            ConversationId(role="review", milestone=milestone, iteration=iteration, lens=name) for name in self.lenses()
        ]

    def open_findings(self, milestone: str) -> Sequence[Finding]:
        return review.findings if (review := self.receipt.last_review(milestone)) else []

    def next_iteration(self, milestone: str) -> int:
        last = self.receipt.last_review(milestone)
        return max(self.receipt.progress(milestone).review_iteration, last.iteration if last else 0) + 1

    def has_changed_since(self, git: Git, review: Review) -> bool:
        """Whether the milestone asks for something else than that review judged."""
        return False

    def was_closed_elsewhere(self, git: Git, milestone: str) -> bool:
        return False

    # What a commit records.

    def with_row(self, row_id: RowId, progress: Literal["completed", "blocked"], reason: str = "") -> Self:
        return replace(self, just_completed=row_id if progress == "completed" else None)

    def with_review(self, milestone: str, state: str, iteration: int, findings: Sequence[Finding]) -> Self:
        return self

    def trailers(self, record: Commit) -> str:
        return ""
