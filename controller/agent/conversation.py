"""A conversation as its events describe it. Replaying the journal and living through it are the same code."""

import hashlib
from collections.abc import Iterable

from ...receipts.events import Call, CallEnded, CallStarted, Dropped, Event, Opened, Recovered, Replied, Said
from ..text import clip, one_line
from .providers.wire import Wire


class Conversation:
    def __init__(self, key: str, wire: Wire, events: Iterable[Event]) -> None:
        self.key = key
        self._wire = wire
        self.restarts = 0
        self.gate_failures: list[CallEnded] = []
        self.has_fallen_back = False
        self._notes: list[str] = []
        self._begin(None)
        for event in events:
            self.apply(event)

    def _begin(self, opened: Opened | None) -> None:
        self.opened = opened
        self.items: list[str] = []
        self.chars = self.turn = self.streak = self.heard = 0
        self.unanswered: list[Call] = []
        self.started: CallStarted | None = None
        self.closed_by: Call | None = None
        self.awaits_model = True
        self.edit_failed = self.keeps_closing = False
        self.known_tokens = self._known_chars = 0
        self._results: list[CallEnded] = []
        self._held: list[str] = []
        self._signature = self._last_signature = ""
        if opened:
            self._add(self._wire.user(opened.text, list(filter(None, (opened.shared, opened.common)))))

    def _add(self, items: list[str]) -> None:
        self.items += items
        self.chars += sum(map(len, items))

    def apply(self, event: Event) -> None:
        if isinstance(event, Recovered):
            self.gate_failures, self.streak, self.restarts, self._last_signature = [], 0, 0, ""
        if event.key != self.key:
            return
        if isinstance(event, Opened):
            if event.why == "fallback":
                self.has_fallen_back, self.gate_failures = True, []
            self.restarts += event.why == "headroom"
            self._begin(event)
        elif isinstance(event, Dropped):
            self.gate_failures, self._notes = [], []
            self._begin(None)
        elif isinstance(event, Said):
            self.heard += event.told
            self._held.append(event.text)
            self._notes.append(f"You were told: {clip(event.text, 2000)}")
            self.closed_by = None
        elif isinstance(event, Replied):
            self._take_reply(event)
        elif isinstance(event, CallStarted):
            self.started = event
        elif isinstance(event, CallEnded):
            self._take_result(event)
        # Nothing may come between a call and its result.
        while self._held and not self.unanswered:
            self._add(self._wire.user(self._held.pop(0)))
            self.awaits_model = True

    def _take_reply(self, reply: Replied) -> None:
        self._add(reply.native)
        self.turn += 1
        self.unanswered, self._results, self._signature = list(reply.calls), [], ""
        self.awaits_model = self.edit_failed = False
        if reply.tokens.reported:
            self.known_tokens, self._known_chars = reply.tokens.total, self.chars
        if reply.text.strip():
            self._notes.append(f"You said: {one_line(reply.text, 600)}")
        if not reply.calls:
            self._count_streak("no call")
            self.keeps_closing = False

    def _take_result(self, result: CallEnded) -> None:
        call = self.unanswered.pop(0)
        self.started = None
        self._results.append(result)
        self._signature += f"{call.name}\0{call.arguments}\0{result.text}\0"
        most = 2000 if call.name == "ask_user" or result.gate_failure else 200
        self._notes.append(f"{call.name} {one_line(call.arguments, most)} -> {one_line(clip(result.text, most))}")
        self.edit_failed |= bool(result.fault) and call.name in ("write_file", "edit_file")
        if result.closes:
            self.closed_by = call
        if result.gate_failure:
            self.gate_failures.append(result)
        if not self.unanswered:
            self._add(self._wire.results(self._results))
            self.awaits_model = True
            self._count_streak(hashlib.sha256(self._signature.encode()).hexdigest())
            self.keeps_closing = self.tried_to_close

    def _count_streak(self, signature: str) -> None:
        self.streak = self.streak + 1 if signature and signature == self._last_signature else 1
        self._last_signature = signature

    @property
    def tried_to_close(self) -> bool:
        """So far, in the last reply."""
        return any(ended.closing_tool for ended in self._results)

    @property
    def just_told(self) -> bool:
        """Whether the host has spoken since the model's last reply."""
        return bool(self._notes) and self._notes[-1].startswith("You were told: ")

    def most_input_tokens(self, fixed_bytes: int) -> int:
        """What the provider last counted, and a token for each byte since: no tokenizer makes more of them."""
        return self.known_tokens + self.chars - self._known_chars + (0 if self.known_tokens else fixed_bytes)

    def summary(self, most: int) -> str:
        """What was done so far, within a bound. The user's answers are the last thing to go."""
        kept: set[int] = set()
        newest_first = reversed(range(len(self._notes)))
        by_worth = sorted(newest_first, key=lambda number: not self._notes[number].startswith("ask_user"))
        for number in by_worth:
            if (most := most - len(self._notes[number]) - 3) < 0:
                break
            kept.add(number)
        return "\n".join(f"- {self._notes[number]}" for number in sorted(kept))
