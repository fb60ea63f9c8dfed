"""Listeners that show a horizon as it runs."""

import shutil
import time

from ...receipts.events import CallStarted, CheckStarted, Event, Replied, Requested, StateChanged
from ...receipts.receipt import Receipt
from ...receipts.usage import Tokens
from ..text import one_line
from .screen import Screen
from .words import duration, event_line, short_totals

EVENT_SCHEMA = "tabilet.event/1"
THINKING = "waiting for the model"


class Progress:
    def __init__(self, screen: Screen, receipt: Receipt | None = None) -> None:
        self._screen, self._receipt = screen, receipt
        self._tokens = receipt.usage.tokens.model_copy() if receipt else Tokens()
        self._turns = dict(receipt.usage.turns) if receipt else {}
        self._key = self._doing = ""
        self._began = self._since = time.time()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Replied):
            self._tokens.add(event.tokens)
            self._turns[event.key] = self._turns.get(event.key, 0) + 1
        if isinstance(event, Requested | CallStarted | CheckStarted):
            self._key, self._since = event.key or self._key, event.at
            self._doing = _activity(event)
            self._screen.live(self._status)
        if line := event_line(event):
            text, style = line
            if isinstance(event, CallStarted):
                totals = f"  [turn {self._turns.get(event.key, 0)}, {short_totals(self._tokens)}]"
                text = (
                    "  "
                    + one_line(text, max(30, shutil.get_terminal_size((160, 24)).columns - len(totals) - 2))
                    + totals
                )
            self._screen.note(text, style)

    def _status(self) -> str:
        turn, now = self._turns.get(self._key, 0) + (self._doing == THINKING), time.time()
        doing = f"{one_line(self._doing, 60)} ({now - self._since:.0f} s)"
        if not (receipt := self._receipt):
            return f"planning, turn {turn}: {doing}\n{duration(now - self._began)}, {short_totals(self._tokens)}"
        limits, usage = receipt.plan.limits, receipt.usage
        caps = (
            f"rows {len(usage.rows)}/{limits.max_rows}, commits {usage.commits}/{limits.max_commits}, "
            f"attempts {usage.provider_attempts}/{limits.max_provider_attempts}, {short_totals(self._tokens)}"
        )
        clock = f"{duration(receipt.elapsed_seconds)} of {duration(limits.max_runtime_seconds)}"
        return (
            f"{one_line(self._key or 'baseline', 34)}, turn {turn}/{limits.max_turns_per_row}, {clock}\n{doing}\n{caps}"
        )


def _activity(event: Requested | CallStarted | CheckStarted) -> str:
    if isinstance(event, Requested):
        return THINKING
    return f"{event.tool} {event.summary}" if isinstance(event, CallStarted) else f"{event.phase} check {event.name}"


def json_event(event: Event) -> dict[str, object]:
    shown = event.model_dump(mode="json", exclude={"native", "shared", "setup", "witness"})
    if isinstance(event, StateChanged):
        shown["usage"] |= {"tokens": event.usage.tokens.shown(), "rows": len(event.usage.rows)}
    return {"schema": EVENT_SCHEMA, **shown}
