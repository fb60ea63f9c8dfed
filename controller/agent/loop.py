"""The model loop: ask, run the calls, record, until a closing tool is accepted."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

from ...errors import Exit, Refusal, Stop, interrupted, needs_review
from ...receipts.events import Call, CallEnded, CallStarted, Event, Notice, Opened, Replied, RequestFailed, Said
from ...receipts.journal import Journal
from ...receipts.plan import ConversationId
from ..text import one_line
from .conversation import Conversation
from .meter import Meter, Reservation
from .prompts import notice, prompt
from .providers.provider import Provider
from .providers.wire import BUSY, ProviderError, Request, pause_before_retry
from .references import Lookups
from .tools.toolbox import Toolbox

Outcome = TypeVar("Outcome")
REPAIR_ROUNDS = 3
NUDGE_AT = 3
REFUSED_CLOSINGS = 8
MOST_RESTARTS = 5
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Brief:
    """A first message, in the order that lets a provider's cache serve the most of it."""

    # What every conversation starts with.
    project: str
    # What several have in common: a role's instructions, or the work that reviewers look at.
    common: str
    own: str


@dataclass(frozen=True)
class Task(Generic[Outcome]):
    conversation: ConversationId
    toolbox: Toolbox[Outcome]
    # Called for each new conversation, so that it shows the work as it then stands.
    brief: Callable[[], Brief]
    # Called once a request is on its way.
    while_waiting: Callable[[], None] = lambda: None
    # What the host has learned meanwhile, to join a tool's result.
    news: Callable[[], str] = lambda: ""


@dataclass(frozen=True)
class Loop:
    provider: Provider
    journal: Journal
    meter: Meter
    cancel: threading.Event
    while_waiting: Callable[[], None] = lambda: None
    # All that the user has said to the horizon so far.
    told: Callable[[], Sequence[str]] = lambda: ()
    lookups: Lookups | None = None

    def converse(self, task: Task[Outcome]) -> Outcome:
        if self.lookups and (more := self.lookups.for_role(task.conversation.role)):
            task = replace(task, toolbox=task.toolbox.with_more(more))
        return _Exchange(self, task).run()


@dataclass
class _Failure:
    pause: float = 0.0
    # False where the next request is another one, and so has all its retries left.
    is_retry: bool = True


class _Exchange(Generic[Outcome]):
    def __init__(self, loop: Loop, task: Task[Outcome]) -> None:
        self._loop = loop
        self._task = task
        self._key = task.conversation.key
        self._talk_to(loop.provider.for_role(task.conversation.role))
        if self._talk.has_fallen_back:
            self._talk_to(loop.provider.with_model(self._settings.fallback_model))

    def _talk_to(self, provider: Provider) -> None:
        self._provider = provider
        self._settings = provider.settings
        self._talk = Conversation(self._key, provider.ready_wire(), list(self._loop.journal.events))
        fixed = f"{prompt('system')}{self._task.toolbox.schemas}"
        self._fixed_bytes = len(fixed.encode())
        # Newer models refuse a history that was made under another prompt, tool set or model.
        self._setup = hashlib.sha256(f"{self._settings.wire} {self._settings.model} {fixed}".encode()).hexdigest()[:32]

    def _check_cancel(self) -> None:
        if self._loop.cancel.is_set():
            raise interrupted()

    def _record(self, event: Event) -> None:
        self._loop.journal.record(event)
        self._talk.apply(event)

    def _say(self, text: str) -> None:
        self._record(Said(key=self._key, text=text))

    def run(self) -> Outcome:
        accepted = list[Outcome]()
        while True:
            talk = self._talk
            while talk.unanswered:
                accepted += self._answer(talk.unanswered[0])
            if accepted:
                return accepted[0]
            if talk.closed_by:  # accepted in an earlier launch, but not yet acted on
                try:
                    return self._task.toolbox.close(talk.closed_by)
                except Refusal as refusal:
                    self._say(refusal.text)
            if stuck := self._why_stuck():
                self._fall_back(stuck)
            elif not talk.opened or talk.opened.setup != self._setup:
                self._open("model" if talk.opened else "start")
            elif talk.turn and talk.chars > self._settings.max_history_chars:
                self._open("headroom")
            self._request()

    def _answer(self, call: Call) -> list[Outcome]:
        """Run one call and record its result. The list holds the outcome if the call closed the conversation."""
        toolbox, talk, accepted = self._task.toolbox, self._talk, []
        ended = CallEnded(key=self._key, call=call.id, text="Accepted.", closing_tool=call.name in toolbox.closers)
        try:
            if talk.closed_by:  # only in a reply that an earlier version had begun to act on
                ended.text = notice("not_run")
            elif ended.closing_tool and (len(talk.unanswered) > 1 or talk.tried_to_close):
                raise Refusal(notice("close_last", tool=call.name), "call", f"called {call.name} before its last call")
            elif ended.closing_tool and talk.edit_failed:
                raise Refusal(notice("edit_failed"))
            elif talk.started and (known := toolbox.after_interruption(call, talk.started.state_before)):
                ended.text = known
            else:
                self._loop.meter.check_clock()
                self._check_cancel()
                summary, state = toolbox.describe(call)
                self._record(
                    CallStarted(key=self._key, call=call.id, tool=call.name, summary=summary, state_before=state)
                )
                if ended.closing_tool:
                    accepted.append(toolbox.close(call))
                    ended.closes = True
                else:
                    ended.text = toolbox.call(call)
                    if len(talk.unanswered) == 1 and (news := self._task.news()):
                        ended.text += f"\n\n{news}"
        except Refusal as refusal:
            ended.text, ended.fault, ended.reason = f"Error: {refusal.text}", refusal.kind, refusal.reason
            ended.gate_failure = refusal.gate_failure
        self._record(CallEnded.model_validate(vars(ended) | {"at": time.time()}))
        return accepted

    def _fall_back(self, stuck: Stop) -> None:
        """Another model gets one try at the work as it stands."""
        model = self._settings.fallback_model
        if not model or self._talk.has_fallen_back or self._task.conversation.role not in ("row", "fix"):
            raise stuck
        self._record(Notice(key=self._key, text=f"{stuck.cause} {model} takes over."))
        self._talk_to(self._loop.provider.with_model(model))
        self._open("fallback")

    def _why_stuck(self) -> Stop | None:
        """Short of that, the model gets a nudge."""
        talk, failures = self._talk, self._talk.gate_failures
        repeats_itself = len(failures) > 1 and failures[-1].gate_failure == failures[-2].gate_failure
        if len(failures) > REPAIR_ROUNDS or repeats_itself:
            return Stop(
                Exit.GATES,
                f"The work on {self._key} keeps failing its gates: it {failures[-1].reason}.",
                "`tabilet log` shows the failure. If the plan is at fault (a missing path, a wrong check), "
                "`tabilet amend` fixes it.",
                "recover",
            )
        if talk.streak > (REFUSED_CLOSINGS if talk.keeps_closing else NUDGE_AT):
            return needs_review(f"The model is making no progress on {self._key}.", "Try another `--model`.")
        if talk.streak == NUDGE_AT and not (talk.just_told or talk.keeps_closing):
            self._say(notice("nudge", closers=" or ".join(self._task.toolbox.closers)))
        elif not talk.awaits_model:
            self._say(notice("no_call"))
        return None

    def _open(self, why: Literal["start", "headroom", "model", "fallback"], *, lean: bool = False) -> None:
        if why == "headroom" and self._talk.restarts >= MOST_RESTARTS:
            cause = f"The conversation {self._key} has outgrown its context {MOST_RESTARTS + 1} times."
            raise needs_review(cause, "Use a model with a larger context, or raise --max-history-chars.")
        brief = self._task.brief()
        text = f"Conversation: {self._key}\n\n{brief.own}"
        if why != "start" and (summary := self._talk.summary(2000 if lean else self._settings.max_history_chars // 20)):
            text += f"\n\n{notice('earlier', summary=summary)}"
        self._record(
            Opened(
                key=self._key,
                role=self._task.conversation.role,
                shared="" if lean else brief.project,
                common=brief.common,
                text=text,
                setup=self._setup,
                why=why,
            )
        )

    def _while_waiting(self) -> None:
        self._loop.while_waiting()
        self._task.while_waiting()

    def _request(self) -> None:
        retries = 0
        while True:
            self._check_cancel()
            for words in self._loop.told()[self._talk.heard :]:
                self._record(Said(key=self._key, text=notice("told", words=words), told=True))
            loop, most_input = self._loop, self._talk.most_input_tokens(self._fixed_bytes)
            held = loop.meter.reserve(self._task.conversation, most_input, self._provider, loop.cancel)
            try:
                failure = self._attempt(held, retries)
            finally:
                loop.meter.release()
            if not failure:
                return
            if failure.is_retry:
                retries += 1
                loop.cancel.wait(max(0, min(failure.pause, loop.meter.seconds_left)))

    def _attempt(self, held: Reservation, retries: int) -> _Failure | None:
        loop, talk, key = self._loop, self._talk, self._key
        tools = self._task.toolbox.schemas
        request = Request(key, talk.turn, prompt("system"), tools, talk.items, held.max_tokens, self._setup)
        try:
            reply = self._provider.ask(
                request, self._while_waiting, lambda text: self._record(Notice(key=key, text=text)), loop.cancel
            )
        except ProviderError as error:
            return self._after_failure(error, held, retries)
        charge = loop.meter.charge(held, reply.tokens)
        self._record(Replied(key=key, text=reply.text, calls=reply.calls, native=reply.native, **charge))
        loop.meter.check_measured(reply.tokens)
        return None

    def _after_failure(self, error: ProviderError, held: Reservation, retries: int) -> _Failure:
        talk, usage = self._talk, self._loop.journal.usage
        failure = _Failure()
        error.cause = one_line(self._settings.redact(error.cause), 600)
        log.debug("a request for %s failed", self._key, exc_info=error)
        starts_anew = error.trouble == "context_full" and talk.opened and (talk.turn or talk.opened.shared)
        try:
            if starts_anew or (error.trouble == "limit_too_high" and self._provider.lower_reply_limit(error.cause)):
                failure.is_retry = False
            else:
                has_served_before = bool(usage.turns or usage.tokens.total)
                works = self._provider.has_answered or (has_served_before and error.status in BUSY)
                failure.pause = pause_before_retry(error, retries, self._settings.max_retries, is_known_to_work=works)
        finally:
            charge = self._loop.meter.charge(held, error.tokens, free=not error.may_have_cost, failed=True)
            self._record(RequestFailed(key=self._key, reason=error.cause, retry_seconds=failure.pause, **charge))
        if starts_anew and talk.opened:
            self._open("headroom", lean=not talk.turn or not talk.opened.shared)
        elif error.trouble == "cut_off":
            self._provider.raise_reply_limit()
            self._say(notice("cut_off"))
        return failure
