"""What the model loop needs of a provider, whatever its wire format."""

import json
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from ...errors import Exit
from ...receipts.events import Call, CallEnded
from ...receipts.usage import Tokens

Json = dict[str, Any]
# An outage is the server's or the network's, and ends. What is "passing" was one bad reply.
Trouble = Literal["outage", "passing", "permanent", "context_full", "cut_off", "limit_too_high"]


@dataclass(frozen=True)
class ToolSchema:
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True)
class Request:
    key: str
    turn: int
    system: str
    tools: Sequence[ToolSchema]
    # The history in the wire's JSON, each item encoded once, so that a late turn costs no more than an early one.
    items: Sequence[str]
    max_tokens: int
    cache_key: str


@dataclass(frozen=True)
class Reply:
    text: str
    calls: list[Call]
    native: list[str]
    tokens: Tokens


@dataclass
class ProviderError(Exception):
    code: Exit
    cause: str
    trouble: Trouble = "passing"
    retry_after: float | None = None
    tokens: Tokens = field(default_factory=Tokens)
    # False when the request was turned away, and so cannot have been charged.
    may_have_cost: bool = True
    status: int | None = None
    fix: str = ""


class Wire(Protocol):
    def user(self, text: str, shared: Sequence[str] = ()) -> list[str]:
        """A user message. `shared` goes first: those are the parts that conversations have in common."""

    def results(self, ended: Sequence[CallEnded]) -> list[str]: ...

    def ask(self, request: Request, alive: Callable[[], None]) -> Reply:
        """Send one request, with no retry. `alive` is called for each event, and may raise to abandon the stream."""


def encode(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def call_ids(given: Iterable[object]) -> list[str]:
    """Some servers leave IDs out or repeat them. Nine letters and digits suit the strictest chat templates."""
    ids: list[str] = []
    for candidate in given:
        usable = isinstance(candidate, str) and candidate and candidate not in ids
        ids.append(str(candidate) if usable else secrets.token_hex(5)[:9])
    return ids


def ended_early(tokens: Tokens) -> ProviderError:
    return ProviderError(Exit.PROVIDER_UNUSABLE, "the stream ended before the reply did", "outage", tokens=tokens)


def unusable(stop_reason: str, tokens: Tokens, detail: str = "") -> ProviderError:
    """A reply that was cut or refused: none of its calls may run."""
    troubles: dict[str, Trouble] = {
        "max_tokens": "cut_off",
        "length": "cut_off",
        "max_output_tokens": "cut_off",
        "model_context_window_exceeded": "context_full",
        "refusal": "permanent",
        "content_filter": "permanent",
    }
    cause = f"the reply ended with {stop_reason}{detail and f' ({detail})'}"
    return ProviderError(Exit.PROVIDER_UNUSABLE, cause, troubles.get(stop_reason, "passing"), tokens=tokens)
