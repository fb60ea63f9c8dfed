"""One tool: its name, its arguments, and what a call does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

Outcome = TypeVar("Outcome", covariant=True)


@dataclass(frozen=True)
class Tool(Generic[Outcome]):
    name: str
    arguments: type[BaseModel]
    handler: Callable[[Any], Outcome]
    # False where running an interrupted call again could repeat an effect.
    repeatable: bool = True
    # A digest of what the call will change, so that a later launch can tell whether it did.
    state_digest: Callable[[Any], str] | None = None
