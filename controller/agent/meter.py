"""The caps on a model's work. Each is reserved on disk before it is used."""

import math
import threading
import time
from dataclasses import dataclass
from typing import TypedDict

from ...errors import Exit, Stop, bad_usage, interrupted
from ...receipts.events import Requested
from ...receipts.journal import Journal
from ...receipts.plan import ConversationId, Limits
from ...receipts.usage import Tokens, Usage
from ..limits import USER_ONLY
from .providers.prices import Price, find_price
from .providers.provider import Provider

SHORTEST_USEFUL_REPLY = 1024


class CapReached(Stop):
    def __init__(self, limits: Limits, name: str, needed: float = 0) -> None:
        value = getattr(limits, name)
        suggested = math.ceil(value + max(value, needed))
        short = ": what is left cannot pay for the next request" if name in USER_ONLY else ""
        cause, fix = f"The limit {name} ({value:,}) is reached{short}.", "Raise it, then run `tabilet resume`."
        super().__init__(Exit.CAP, cause, fix, f"extend-limit --limit {name} --value {suggested}")
        self.limit = name


@dataclass(frozen=True)
class Reservation:
    max_tokens: int
    tokens: int
    usd: float
    price: Price | None


class Charge(TypedDict):
    tokens: Tokens
    cost_usd: float
    unpriced: bool
    released_tokens: int
    released_usd: float


def _dearest(price: Price, input_tokens: int, output_tokens: int) -> float:
    """Input may all be written to a cache, which costs more than reading it."""
    uncached = Tokens(input=input_tokens, output=output_tokens)
    return max(price(uncached), price(uncached + Tokens(cache_write=input_tokens)))


class Meter:
    def __init__(self, limits: Limits, journal: Journal, since: float, elsewhere: Usage | None = None) -> None:
        """`elsewhere` is what others have spent of the same caps."""
        self._elsewhere = elsewhere or Usage()
        self._limits = limits
        self._journal = journal
        self._since = since
        self._in_flight = 0
        self._released = threading.Condition(journal.lock)
        # The steady clock stands still while the machine sleeps, so the two then drift apart.
        self._clock_gap = time.time() - time.monotonic()

    @property
    def seconds_left(self) -> float:
        with self._journal.lock:
            if (slept := time.time() - time.monotonic() - self._clock_gap) > 1:
                self._clock_gap += slept
                self._journal.add_sleep(slept)
            return self._since + self._journal.usage.slept_seconds + self._limits.max_runtime_seconds - time.time()

    @property
    def command_seconds(self) -> float:
        return min(self._limits.max_command_seconds, self.seconds_left)

    def check_clock(self) -> None:
        if self.seconds_left <= 0:
            raise CapReached(self._limits, "max_runtime_seconds", time.time() - self._since)

    def check_measured(self, tokens: Tokens) -> None:
        if not tokens.reported and (self._limits.max_total_tokens or self._limits.max_cost_usd):
            cause = "The token or cost cap cannot be measured: this server reports no usage."
            raise bad_usage(cause, "Use a server that reports it, or plan without that cap.")

    def _affordable(self, input_tokens: int, wanted: int, price: Price | None) -> tuple[int, CapReached | None]:
        """The longest reply that the caps can pay for, and the stop if that is too short to be of use."""
        limits, usage, room = self._limits, self._journal.usage, wanted
        least = min(wanted, SHORTEST_USEFUL_REPLY)
        if limits.max_total_tokens:
            spent = usage.capped_tokens + self._elsewhere.capped_tokens + input_tokens
            if (room := min(room, limits.max_total_tokens - spent)) < least:
                return room, CapReached(limits, "max_total_tokens", spent + wanted)
        if limits.max_cost_usd and price:
            before_reply = _dearest(price, input_tokens, 0)
            per_token = (_dearest(price, input_tokens, 1000) - before_reply) / 1000
            left = limits.max_cost_usd - usage.capped_usd - self._elsewhere.capped_usd - before_reply
            if (room := min(room, int(left / max(per_token, 1e-12)))) < least:
                return room, CapReached(limits, "max_cost_usd", limits.max_cost_usd - left)
        return room, None

    def reserve(
        self, conversation: ConversationId, input_tokens: int, provider: Provider, cancel: threading.Event
    ) -> Reservation:
        """Record the intent to send one request, with a reply no longer than the caps can pay for."""
        limits, settings = self._limits, provider.settings
        price = provider.price or (find_price(settings) if limits.max_cost_usd else None)
        with self._released:
            while True:
                room, reached = self._affordable(input_tokens, provider.reply_tokens, price)
                # Another request holds money that it will mostly give back.
                if room == provider.reply_tokens or not self._in_flight:
                    break
                if cancel.is_set():
                    raise interrupted()
                self._released.wait(0.1)
            self.check_clock()
            usage = self._journal.usage
            if usage.turns.get(conversation.key, 0) >= limits.max_turns_per_row:
                raise CapReached(limits, "max_turns_per_row")
            if usage.provider_attempts >= limits.max_provider_attempts:
                raise CapReached(limits, "max_provider_attempts")
            if reached:
                raise reached
            held = Reservation(room, input_tokens + room, _dearest(price, input_tokens, room) if price else 0, price)
            self._journal.record(
                Requested(
                    key=conversation.key,
                    role=conversation.role,
                    model=settings.model or settings.provider,
                    reserved_tokens=held.tokens,
                    reserved_usd=held.usd,
                )
            )
            self._in_flight += 1
            return held

    def release(self) -> None:
        """Once for each reservation, after its outcome is recorded."""
        with self._released:
            self._in_flight -= 1
            self._released.notify_all()

    def charge(self, held: Reservation, tokens: Tokens, *, free: bool = False, failed: bool = False) -> Charge:
        """What a request cost. Where its usage was lost, the reservation stands in for it."""
        known, cost = tokens.reported or free, held.price(tokens) if held.price else 0.0
        return Charge(
            tokens=tokens,
            cost_usd=cost,
            unpriced=not free and not (held.price and (tokens.reported or failed)),
            released_tokens=held.tokens if known else min(tokens.total, held.tokens),
            released_usd=held.usd if known else min(cost, held.usd),
        )
