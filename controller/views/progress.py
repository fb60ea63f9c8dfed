"""Listeners that show a horizon as it runs."""

import shutil
import time

from ...receipts import events
from ...receipts.plan import Limits
from ...receipts.usage import Usage
from ..text import joined, one_line
from .screen import Screen
from .status import spent
from .words import duration, event_line, short_totals

EVENT_SCHEMA = "tabilet.event/1"
THINKING = "waiting for the model"


class Progress:
    """It knows only what the events say. Until the first state event, the work is planning."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._usage = Usage()
        self._limits: Limits | None = None
        self._key = self._doing = ""
        self._began = self._since = time.time()
        self._retry_at = 0.0
        self._last_totals = ""

    def _count(self, event: events.Event) -> None:
        usage = self._usage = events.counted(self._usage, event)
        if isinstance(event, events.StateChanged):
            self._usage, self._limits, self._key = event.usage, event.limits, ""
            self._began = event.at - event.seconds
        elif isinstance(event, events.Committed):
            self._usage = usage.model_copy(update={"commits": usage.commits + 1})
        elif isinstance(event, events.Opened) and event.role == "row" and event.key not in usage.rows:
            self._usage = usage.model_copy(update={"rows": [*usage.rows, event.key]})

    def __call__(self, event: events.Event) -> None:
        self._count(event)
        if isinstance(event, events.Requested | events.CallStarted | events.CheckStarted):
            self._key = event.key or self._key
            self._since = event.at
            self._doing = _activity(event)
            self._screen.live(self._status)
        self._retry_at = event.at + event.retry_seconds if isinstance(event, events.RequestFailed) else 0
        if line := event_line(event):
            text, style = line
            if isinstance(event, events.CallStarted):
                text = self._call_line(event, text)
            self._screen.note(text, style)

    def _call_line(self, call: events.CallStarted, text: str) -> str:
        """The first call of a reply carries the totals."""
        totals = f"  [turn {self._usage.turns.get(call.key, 0)}, {short_totals(self._usage.tokens)}]"
        shown = "" if totals == self._last_totals else totals
        self._last_totals = totals
        return f"  {one_line(text, max(30, shutil.get_terminal_size((160, 24)).columns - len(shown) - 2))}{shown}"

    def _status(self) -> str:
        usage, limits, now = self._usage, self._limits, time.time()
        turn = usage.turns.get(self._key, 0) + (1 if self._doing == THINKING else 0)
        doing = f"{one_line(self._doing, 60)} ({now - self._since:.0f} s)"
        if self._retry_at > now:
            doing = f"the provider is failing; trying again in {self._retry_at - now:.0f} s"
        if not limits:
            return f"planning, turn {turn}: {doing}\n{duration(now - self._began)}, {short_totals(usage.tokens)}"
        caps = (
            f"rows {len(usage.rows)}/{limits.max_rows}, commits {usage.commits}/{limits.max_commits}, "
            f"attempts {usage.provider_attempts}/{limits.max_provider_attempts}\n"
            f"{spent(usage.tokens.shown(), usage.shown_cost)}"
        )
        clock = f"{duration(now - self._began)} of {duration(limits.max_runtime_seconds)}"
        where = one_line(self._key or "baseline", 34)
        return f"{where}, turn {turn}/{limits.max_turns_per_row}, {clock}\n{doing}\n{caps}"


def _activity(event: events.Requested | events.CallStarted | events.CheckStarted) -> str:
    if isinstance(event, events.Requested):
        return THINKING
    if isinstance(event, events.CallStarted):
        return f"{event.tool} {event.summary}"
    return f"check {event.name} ({event.phase})"


def json_event(event: events.Event) -> dict[str, object]:
    shown = event.model_dump(mode="json", exclude={"native", "shared", "common", "setup", "state_before"})
    if isinstance(event, events.Opened):
        shown["text"] = joined(event.common, event.text)
    if isinstance(event, events.StateChanged):
        usage = event.usage
        shown["usage"] |= {"tokens": usage.tokens.shown(), "rows": len(usage.rows), "cost_usd": usage.shown_cost}
    return {"schema": EVENT_SCHEMA, **shown}
