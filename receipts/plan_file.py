"""A plan on its way from `plan` to `run`."""

import hashlib
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field

from .formats import Document, Migration, migrated
from .plan import Plan, digest_of, read_plan
from .record import Stored
from .usage import Usage

# Format 2 only added terms, each with a default.
MIGRATIONS: list[Migration] = [dict]


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class PlanFile(Stored):
    format: Literal["tabilet.plan/2"] = Field("tabilet.plan/2", alias="schema")
    digest: str
    document: Document = Field(alias="plan")
    # The text of each pinned document, by its SHA-256.
    texts: dict[str, str] = {}
    # What planning spent, which counts toward the caps.
    planning: Usage = Usage()

    @classmethod
    def of(cls, plan: Plan, texts: dict[str, str], planning: Usage | None = None) -> Self:
        document = plan.document()
        return cls(
            digest=digest_of(document), document=document, texts=texts, planning=(planning or Usage()).spending()
        )

    @classmethod
    def read(cls, stored: Any) -> Self:
        return cls.model_validate(migrated(stored, "plan", MIGRATIONS))

    @cached_property
    def plan(self) -> Plan:
        return read_plan(self.document)

    def is_intact(self) -> bool:
        return digest_of(self.document) == self.digest and all(
            text_digest(self.texts.get(pinned.sha256, "")) == pinned.sha256 for pinned in self.plan.documents
        )
