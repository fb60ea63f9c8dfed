"""The planning conversation. Its tools only read, and its journal outlives a failure."""

import contextlib
import hashlib
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import Exit, Refusal, Stop, bad_usage
from ...receipts.events import Call, CallEnded, Event, Listener, Notice, Recovered, Replied, Said
from ...receipts.journal import Journal
from ...receipts.plan import ConversationId, Limits, PinnedDocument, text_digest
from ...receipts.state import project_folder
from ...receipts.usage import Usage
from ..agent.loop import Loop, Task
from ..agent.meter import CapReached, Meter
from ..agent.prompts import notice
from ..agent.providers.provider import Provider
from ..agent.references import Lookups
from ..agent.tools.closing import AskUser, GiveUp, Propose
from ..agent.tools.reading import ReadFile, reading_tools
from ..agent.tools.structure import SOURCE_BYTES, Source
from ..agent.tools.tool import Tool
from ..agent.tools.toolbox import Toolbox
from ..limits import USER_ONLY
from ..text import clip, one_line
from ..workspace import Workspace
from .basis import PlanningContext
from .brief import SavedChecks, planning_brief
from .documents import Document
from .validation import Draft, validate

PLANNING = ConversationId(role="plan")
UNLIMITED = 10**12
KEPT = "The interview is saved: run the same command again to go on with it."
MOST_NAMES = 12
NO_ANSWER = "(no answer: use your judgement)"


class Planner:
    def __init__(
        self,
        context: PlanningContext,
        provider: Provider,
        documents: Mapping[str, str],
        listeners: Sequence[Listener],
        ask: Callable[[str], str] | None,
    ) -> None:
        """Without `ask` there is no interview, so there is nothing to keep after a failure either."""
        workspace, settings = context.workspace, provider.settings
        saved_checks = self._saved_checks = SavedChecks(workspace.checker, context.saved_checks, context.base)
        self._context = context
        self._documents = documents
        self._ask = ask
        self._max_turns = settings.max_turns
        self._path = _interview_path(context, documents) if ask else workspace.folder / "planning.jsonl"
        self._journal = Journal(self._path, Usage(), listeners)
        if self._journal.events:
            self._journal.record(Recovered(text="interview"))
            self._journal.record(Notice(text="Going on with the saved interview for this request."))
        turns = settings.max_turns + self.usage.turns.get(PLANNING.key, 0)
        caps = {name: value for name, value in context.chosen_limits.items() if name in USER_ONLY}
        attempts = self.usage.provider_attempts + settings.max_turns + Limits().max_provider_attempts
        limits = Limits(max_turns_per_row=turns, max_provider_attempts=attempts).model_copy(update=caps)
        limits.max_runtime_seconds = UNLIMITED
        meter = Meter(limits, self._journal, time.time())
        self._loop = Loop(
            provider,
            self._journal,
            meter,
            workspace.cancel,
            lookups=Lookups(context.references, self._journal, workspace),
        )
        closers: list[Tool[Draft | GiveUp]] = [
            Tool("propose", Propose, lambda given: validate(context, given.with_defaults(context.saved_checks))),
            Tool("stop", GiveUp, lambda arguments: arguments),
        ]
        self._task = Task(
            PLANNING,
            Toolbox([*reading_tools(workspace), Tool("ask_user", AskUser, self._ask_user)], closers),
            lambda: planning_brief(context, documents, saved_checks, settings.max_history_chars),
            saved_checks.warm_up,
            news=lambda: "" if self._has_just_asked() else saved_checks.news(),
        )

    @property
    def usage(self) -> Usage:
        return self._journal.usage

    def _ask_user(self, arguments: AskUser) -> str:
        return (self._ask(arguments.question) or NO_ANSWER) if self._ask else notice("nobody")

    def _has_just_asked(self) -> bool:
        """An answer is passed on as the user's own words, so nothing may be added to it."""
        return getattr(self._journal.events[-1], "tool", "") == "ask_user"

    def propose(self) -> Draft:
        try:
            outcome = self._loop.converse(self._task)
        except CapReached as reached:
            if reached.limit in USER_ONLY:
                spent = f"Planning has used {self.usage.tokens.total:,} tokens"
                spent += "" if self.usage.unpriced else f" and ${self.usage.cost_usd:.4f}"
                fix = f"Give a higher `--limit {reached.limit}=…`."
                raise Stop(Exit.CAP, f"{reached.cause} {spent}.", self._with_kept(fix)) from None
            if reached.limit == "max_provider_attempts":
                raise Stop(Exit.PROVIDER_HTTP, "The provider keeps failing.", self._with_kept("Try later.")) from None
            cause = f"Planning used its {self._max_turns} turns without a valid proposal."
            raise bad_usage(cause, self._with_kept("Raise --max-turns, or narrow the request.")) from None
        except Stop as stop:
            if stop.code == Exit.REVIEW:
                self.forget()
                raise bad_usage(stop.cause, stop.fix) from None
            raise Stop(stop.code, stop.cause, self._with_kept(stop.fix)) from None
        if isinstance(outcome, GiveUp):
            self.forget()
            raise bad_usage(f"The planner stopped: {one_line(outcome.reason)}", "Change the request and try again.")
        events = self._journal.events
        for_workers = {
            "documents": [
                PinnedDocument(name=name, sha256=text_digest(text)) for name, text in self._documents.items()
            ],
            "answers": users_answers(events),
            "focus": definitions_read(events, self._context.workspace),
        }
        return replace(outcome, plan=outcome.plan.model_copy(update=for_workers))

    def _with_kept(self, fix: str) -> str:
        return f"{fix} {KEPT}".strip() if self._ask else fix

    def reject(self, feedback: str) -> None:
        self._journal.record(Said(key=PLANNING.key, text=notice("rejected", feedback=feedback), words=feedback))

    def close(self) -> None:
        self._saved_checks.keep_results()
        self._journal.close()

    def forget(self) -> None:
        self._journal.close()
        self._path.unlink(missing_ok=True)


def _interview_path(context: PlanningContext, documents: Mapping[str, str]) -> Path:
    named = [Document(name, text) for name, text in documents.items()]
    asked = ascii((context.operation, context.request, context.milestone, named))
    folder = project_folder(context.workspace.objects.repository.root) / "interviews"
    return folder / f"{hashlib.sha256(asked.encode()).hexdigest()[:32]}.jsonl"


def _answered_calls(events: Sequence[Event]) -> Iterator[tuple[Call, str] | Said]:
    calls: dict[str, Call] = {}
    for event in events:
        if isinstance(event, Replied):
            calls = {call.id: call for call in event.calls}
        elif isinstance(event, CallEnded) and not event.fault and event.call in calls:
            yield calls[event.call], event.text
        elif isinstance(event, Said) and event.words:
            yield event


def users_answers(events: Sequence[Event]) -> list[str]:
    answers = []
    for entry in _answered_calls(events):
        if isinstance(entry, Said):
            answers.append(f"Of an earlier proposal: {clip(entry.words, 4000)}")
        elif entry[0].name == "ask_user" and not entry[1].startswith((NO_ANSWER, notice("nobody"), notice("not_run"))):
            question = one_line(json.loads(entry[0].arguments)["question"], 500)
            answers.append(f"Asked {question!r}: {clip(entry[1], 4000)}")
    return answers


def definitions_read(events: Sequence[Event], workspace: Workspace) -> dict[str, list[str]]:
    """For each file of which the planner read a part, what is defined there."""
    focus: dict[str, list[str]] = {}
    for entry in _answered_calls(events):
        if not isinstance(entry, Said) and entry[0].name == "read_file":
            with contextlib.suppress(Refusal, ValueError):
                read = ReadFile.model_validate_json(entry[0].arguments)
                path = workspace.locate(read.path)
                source, last = Source(path, workspace.read(path, SOURCE_BYTES)), read.offset + read.limit - 1
                if read.offset > 1 or last < len(source.lines) - 1:
                    seen = (d.name for d in source.definitions() if d.first_line <= last and read.offset <= d.last_line)
                    focus[path] = list(dict.fromkeys([*focus.get(path, ()), *seen]))[:MOST_NAMES]
    return focus
