"""What the model loop needs of a provider, whatever its wire format, and what can be done about its errors."""

import email.utils
import json
import random
import re
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from ....errors import Exit, Stop
from ....receipts.events import Call, CallEnded
from ....receipts.usage import Tokens
from . import vendors

Json = dict[str, Any]
# An outage is the server's or the network's, and ends. What is "passing" was one bad reply.
Trouble = Literal["outage", "passing", "permanent", "context_full", "cut_off", "limit_too_high"]
USUAL_RETRIES = 4
LONGEST_PAUSE_SECONDS = 120
BUSY = (429, 503, 529)
UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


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


def _trouble(text: str, status: int | None) -> Trouble:
    if status == 413 or (status in (None, 400, 422, 500) and vendors.CONTEXT_FULL.search(text)):
        return "context_full"
    if status in (400, 422) and vendors.REPLY_LIMIT_TOO_HIGH.search(text):
        return "limit_too_high"
    if vendors.BAD_GENERATION.search(text):
        return "passing"
    is_ours = status < 500 and status not in (408, 409, 429) if status else vendors.OUR_FAULT.search(text)
    return "permanent" if is_ours or vendors.NO_MONEY.search(text) else "outage"


def reported_error(said: object, status: int | None = None, headers: Mapping[str, str] | None = None) -> ProviderError:
    """An error from the server: an HTTP status, or one inside a stream that began with 200."""
    text = said if isinstance(said, str) else encode(said)
    while isinstance(said, dict) and (inner := said.get("error") or said.get("message")):
        said = inner
    cause = f"HTTP {status}: {said}" if status else f"an error in the stream: {said}"
    delay = _named_delay(headers or {}, text)
    return ProviderError(
        Exit.PROVIDER_HTTP, cause, _trouble(text, status), delay, may_have_cost=not status, status=status
    )


def _named_delay(headers: Mapping[str, str], text: str) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * scale
    with suppress(ValueError, TypeError):
        return max(0.0, email.utils.parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    if found := vendors.DELAY.search(text):
        parts = re.findall(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h)", found[1].lower().replace("millis", "ms"))
        return sum(float(count) * UNIT_SECONDS[unit] for count, unit in parts)
    return None


def pause_before_retry(error: ProviderError, retries: int, allowed: int | None, *, is_known_to_work: bool) -> float:
    """Raises a stop where another attempt is of no use. Only the caps end the wait for an outage."""
    is_patient = allowed is None and error.trouble == "outage" and is_known_to_work
    if error.trouble in ("permanent", "context_full", "limit_too_high") or (
        not is_patient and retries >= (USUAL_RETRIES if allowed is None else allowed)
    ):
        raise Stop(error.code, f"The provider failed: {error.cause.rstrip('.')}.", error.fix or _fix(error))
    if error.trouble == "cut_off":
        return 0
    if error.retry_after is not None:
        return error.retry_after if is_patient else min(error.retry_after, LONGEST_PAUSE_SECONDS)
    return min(LONGEST_PAUSE_SECONDS, 0.5 * 2.0 ** min(retries, 10)) * random.uniform(0.5, 1)


def _fix(error: ProviderError) -> str:
    if error.trouble == "context_full":
        return "The task and its reply do not fit: lower --max-tokens, or use a model or server with a larger context."
    if error.trouble in ("cut_off", "limit_too_high"):
        return "Raise --max-tokens." if error.trouble == "cut_off" else "Lower --max-tokens."
    if error.status in (401, 403):
        return "Check the API key (LLM_API_KEY)."
    if error.status == 404:
        return "Check --model, and that --api-base ends in /v1."
    if error.code == Exit.PROVIDER_UNREACHABLE:
        return "Check --api-base, and that the server is running."
    return "Fix that, or choose another --model." if error.trouble == "permanent" else "Wait a little."
