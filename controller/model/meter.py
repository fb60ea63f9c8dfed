"""The caps on a model's work. Each is reserved on disk before it is used."""

import math
import time
from dataclasses import dataclass
from typing import TypedDict

from ...errors import Exit, Stop
from ...receipts.events import Requested
from ...receipts.ids import ConversationId
from ...receipts.journal import Journal
from ...receipts.plan import Limits
from ...receipts.usage import Tokens
from ..limits import USER_ONLY
from ..providers.prices import Price, find_price
from ..providers.settings import Settings

SHORTEST_USEFUL_REPLY = 1024


class CapReached(Stop):
    def __init__(self, limits: Limits, name: str, needed: float = 0) -> None:
        value = getattr(limits, name)
        suggested = math.ceil(value + max(value, needed))
        short = ": what is left cannot pay for the next request" if name in USER_ONLY else ""
        super().__init__(
            Exit.CAP,
            f"The limit {name} ({value:,}) is reached{short}.",
            "Raise it, then run `tabilet resume`.",
            f"extend-limit --limit {name} --value {suggested}",
        )
        self.name = name


@dataclass(frozen=True)
class Reservation:
    max_tokens: int
    tokens: int
    usd: float


class Charge(TypedDict):
    tokens: Tokens
    cost_usd: float
    released_tokens: int
    released_usd: float


def unmeasurable() -> Stop:
    return Stop(
        Exit.USAGE,
        "The token or cost cap cannot be measured: this server reports no usage.",
        "Use a server that reports it, or plan without that cap.",
    )


class Meter:
    def __init__(self, limits: Limits, journal: Journal, settings: Settings, since: float) -> None:
        self._limits = limits
        self._journal = journal
        self._settings = settings
        self._since = since
        self._price: Price = find_price(settings) if limits.max_cost_usd else lambda _: 0.0

    @property
    def seconds_left(self) -> float:
        return self._since + self._limits.max_runtime_seconds - time.time()

    @property
    def command_seconds(self) -> float:
        return min(self._limits.max_command_seconds, self.seconds_left)

    def check_clock(self) -> None:
        if self.seconds_left <= 0:
            raise CapReached(self._limits, "max_runtime_seconds", time.time() - self._since)

    def check_measured(self, tokens: Tokens) -> None:
        if not tokens.reported and (self._limits.max_total_tokens or self._limits.max_cost_usd):
            raise unmeasurable()

    def reserve(self, conversation: ConversationId, input_tokens: int) -> Reservation:
        """Record the intent to send one request, with a reply no longer than the caps can pay for."""
        limits, usage = self._limits, self._journal.usage
        with self._journal.lock:  # review lenses reserve side by side
            self.check_clock()
            if usage.turns.get(conversation.key, 0) >= limits.max_turns_per_row:
                raise CapReached(limits, "max_turns_per_row")
            if usage.provider_attempts >= limits.max_provider_attempts:
                raise CapReached(limits, "max_provider_attempts")
            room = self._settings.max_tokens
            least = min(room, SHORTEST_USEFUL_REPLY)
            if limits.max_total_tokens:
                spent = usage.tokens.total + usage.reserved_tokens + input_tokens
                if (room := min(room, limits.max_total_tokens - spent)) < least:
                    raise CapReached(limits, "max_total_tokens", spent + self._settings.max_tokens)
            if limits.max_cost_usd:
                before_reply = self._price(Tokens(input=input_tokens, output=0))
                per_token = (self._price(Tokens(input=input_tokens, output=1000)) - before_reply) / 1000
                left = limits.max_cost_usd - usage.cost_usd - usage.reserved_usd - before_reply
                if (room := min(room, int(left / max(per_token, 1e-12)))) < least:
                    raise CapReached(limits, "max_cost_usd", limits.max_cost_usd - left)
            held = Reservation(room, input_tokens + room, self._price(Tokens(input=input_tokens, output=room)))
            self._journal.record(
                Requested(
                    key=conversation.key,
                    role=conversation.role,
                    model=self._settings.model or self._settings.provider,
                    reserved_tokens=held.tokens,
                    reserved_usd=held.usd,
                )
            )
            return held

    def charge(self, held: Reservation, tokens: Tokens, *, free: bool = False) -> Charge:
        """What a request cost. Where its usage was lost, the reservation stands in for it."""
        known = tokens.reported or free
        return Charge(
            tokens=tokens,
            cost_usd=self._price(tokens),
            released_tokens=held.tokens if known else min(tokens.total, held.tokens),
            released_usd=held.usd if known else min(self._price(tokens), held.usd),
        )
