"""What names a row or a conversation. Each has a text form to show, which is never parsed."""

from typing import Literal

from pydantic import ConfigDict

from .record import Record

Role = Literal["plan", "row", "review", "fix", "consolidate"]


class RowId(Record):
    model_config = ConfigDict(frozen=True)
    milestone: str
    item: str

    def __str__(self) -> str:
        return f"{self.milestone}/{self.item}"

    @property
    def conversation(self) -> "ConversationId":
        return ConversationId(role="row", milestone=self.milestone, item=self.item)


class ConversationId(Record):
    model_config = ConfigDict(frozen=True)
    role: Role
    milestone: str = ""
    item: str = ""
    iteration: int = 0
    lens: str = ""

    @property
    def row(self) -> RowId | None:
        return RowId(milestone=self.milestone, item=self.item) if self.role == "row" else None

    @property
    def key(self) -> str:
        """As events and scripts name it: `plan`, `row M01/T1`, `review M01 2 correctness`."""
        return " ".join(
            str(part) for part in (self.role, self.row or self.milestone, self.iteration, self.lens) if part
        )
