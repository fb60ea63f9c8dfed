"""Typed events. The journal stores them; the terminal, `--json`, the report and the audit listen to them."""

import time
from collections.abc import Callable
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from .evidence import CheckRun
from .plan import Limits, Role
from .receipt import Commit, Review, State
from .stored import Stored, Text
from .usage import Tokens, Usage


class _Event(Stored):
    at: float = Field(default_factory=time.time)
    key: Text = ""
    # True for an intent: it must be on disk before the effect that it announces.
    before_effect: ClassVar[bool] = False


class Call(Stored):
    id: Text
    name: Text
    arguments: Text


class Opened(_Event):
    """A conversation starts, or starts anew."""

    event: Literal["opened"] = "opened"
    role: Role | None = None
    # The first message, from what all conversations have in common to what only this one has.
    shared: Text
    common: Text = ""
    text: Text
    setup: str
    why: Literal["start", "headroom", "model", "fallback"] = "start"


class Dropped(_Event):
    """The conversation's work is set aside; its turns still count."""

    event: Literal["dropped"] = "dropped"


class Said(_Event):
    event: Literal["said"] = "said"
    text: Text
    # The user's own words within it, if any.
    words: Text = ""
    # True where it passes on a `Told`.
    told: bool = False


class Told(_Event):
    """A message from the user, for every conversation from now on."""

    event: Literal["told"] = "told"
    id: str
    text: Text
    before_effect = True


class Requested(_Event):
    event: Literal["requested"] = "requested"
    role: Role | None = None
    model: Text = ""
    reserved_tokens: int = 0
    reserved_usd: float = 0.0
    before_effect = True


class _Answer(_Event):
    tokens: Tokens = Tokens()
    cost_usd: float = 0.0
    unpriced: bool = False
    released_tokens: int = 0
    released_usd: float = 0.0


class Replied(_Answer):
    event: Literal["replied"] = "replied"
    text: Text
    calls: list[Call]
    # The reply in the wire's own JSON, replayed unchanged: it holds thinking blocks and vendors' fields.
    native: list[str]


class RequestFailed(_Answer):
    event: Literal["request_failed"] = "request_failed"
    reason: Text
    # The pause before the next attempt, if there is one.
    retry_seconds: float = 0.0


class CallStarted(_Event):
    event: Literal["call_started"] = "call_started"
    call: str
    tool: Text
    summary: Text
    # A digest of what the call will change, by which a later launch can tell whether it did.
    state_before: str = Field("", alias="witness")
    before_effect = True


class CallEnded(_Event):
    event: Literal["call_ended"] = "call_ended"
    call: str
    text: Text
    fault: str = ""
    reason: Text = ""
    closing_tool: bool = False
    closes: bool = False
    # Set when a gate refused the work; equal values mean the same failure on the same files.
    gate_failure: str = ""


class CheckStarted(_Event):
    event: Literal["check_started"] = "check_started"
    name: str
    phase: str


class CheckEnded(_Event):
    """`run` is None when the check was cut short and proves nothing."""

    event: Literal["check_ended"] = "check_ended"
    run: CheckRun | None


class Committed(_Event):
    event: Literal["committed"] = "committed"
    commit: Commit


class Reviewed(_Event):
    event: Literal["reviewed"] = "reviewed"
    review: Review


class Recovered(_Event):
    """A person has looked at what was uncertain and chosen to go on."""

    event: Literal["recovered"] = "recovered"
    text: Text
    before_effect = True


class Notice(_Event):
    event: Literal["notice"] = "notice"
    text: Text


class StateChanged(_Event):
    event: Literal["state"] = "state"
    receipt: str
    state: State
    exit: int | None = None
    reason: Text = ""
    next: Text = ""
    usage: Usage
    limits: Limits | None = None
    seconds: float = 0.0
    before_effect = True


Event = Annotated[
    Opened
    | Dropped
    | Said
    | Told
    | Requested
    | Replied
    | RequestFailed
    | CallStarted
    | CallEnded
    | CheckStarted
    | CheckEnded
    | Committed
    | Reviewed
    | Recovered
    | Notice
    | StateChanged,
    Field(discriminator="event"),
]
Listener = Callable[[Event], None]


def counted(usage: Usage, event: Event) -> Usage:
    after: dict[str, object] = {"events": usage.events + 1}
    if isinstance(event, Requested):
        after["provider_attempts"] = usage.provider_attempts + 1
        after["reserved_tokens"] = usage.reserved_tokens + event.reserved_tokens
        after["reserved_usd"] = usage.reserved_usd + event.reserved_usd
        if event.role and event.model not in (models := usage.models.get(event.role, ())):
            after["models"] = {**usage.models, event.role: [*models, event.model]}
    elif isinstance(event, _Answer):
        after["tokens"] = usage.tokens + event.tokens
        after["cost_usd"] = usage.cost_usd + event.cost_usd
        after["unpriced"] = usage.unpriced + event.unpriced
        after["reserved_tokens"] = usage.reserved_tokens - event.released_tokens
        after["reserved_usd"] = usage.reserved_usd - event.released_usd
        if isinstance(event, Replied):
            after["turns"] = {**usage.turns, event.key: usage.turns.get(event.key, 0) + 1}
    return usage.model_copy(update=after)
