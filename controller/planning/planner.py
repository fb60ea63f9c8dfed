"""The planning conversation. Its tools only read, and its journal outlives a failure."""

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import Exit, Stop
from ...receipts.events import Listener, Notice, Recovered, Said
from ...receipts.ids import ConversationId
from ...receipts.journal import Journal
from ...receipts.plan import Limits, PinnedDocument
from ...receipts.plan_file import text_digest
from ...receipts.state import project_folder
from ...receipts.usage import Usage
from ..limits import USER_ONLY
from ..model.lookups import Lookups
from ..model.loop import Loop, Task
from ..model.meter import CapReached, Meter
from ..model.toolbox import Toolbox
from ..prompts import notice
from ..providers.provider import Provider
from ..text import one_line
from ..tools.closing import AskUser, GiveUp
from ..tools.proposing import Propose
from ..tools.reading import reading_tools
from ..tools.tool import Tool
from .brief import planning_brief
from .documents import Document
from .interview import NO_ANSWER, definitions_read, users_answers
from .saved_checks import SavedChecks
from .validation import Draft, PlanningContext, validate

PLANNING = ConversationId(role="plan")
UNLIMITED = 10**12
KEPT = "The interview is saved: run the same command again to go on with it."


class Planner:
    def __init__(
        self,
        context: PlanningContext,
        provider: Provider,
        documents: Mapping[str, str],
        saved_checks: SavedChecks,
        listeners: Sequence[Listener],
        ask: Callable[[str], str] | None,
    ) -> None:
        """Without `ask` there is no interview, so there is nothing to keep after a failure either."""
        workspace, settings = context.workspace, provider.settings
        self.usage = Usage()
        self._context = context
        self._documents = documents
        self._ask = ask
        self._max_turns = settings.max_turns
        self._path = _interview_path(context, documents) if ask else workspace.folder / "planning.jsonl"
        self._journal = Journal(self._path, self.usage, listeners)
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
            lambda: None,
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

    def _ask_user(self, arguments: AskUser) -> str:
        return (self._ask(arguments.question) or NO_ANSWER) if self._ask else notice("nobody")

    def _has_just_asked(self) -> bool:
        """An answer is passed on as the user's own words, so nothing may be added to it."""
        return getattr(self._journal.events[-1], "tool", "") == "ask_user"

    def propose(self) -> Draft:
        try:
            outcome = self._loop.converse(self._task)
        except CapReached as reached:
            if reached.name in USER_ONLY:
                spent = f"Planning has used {self.usage.tokens.total:,} tokens"
                spent += "" if self.usage.unpriced else f" and ${self.usage.cost_usd:.4f}"
                fix = f"Give a higher `--limit {reached.name}=…`."
                raise Stop(Exit.CAP, f"{reached.cause} {spent}.", self._with_kept(fix)) from None
            if reached.name == "max_provider_attempts":
                raise Stop(Exit.PROVIDER_HTTP, "The provider keeps failing.", self._with_kept("Try later.")) from None
            cause = f"Planning used its {self._max_turns} turns without a valid proposal."
            raise Stop(Exit.USAGE, cause, self._with_kept("Raise --max-turns, or narrow the request.")) from None
        except Stop as stop:
            if stop.code == Exit.REVIEW:
                self.forget()
                raise Stop(Exit.USAGE, stop.cause, stop.fix) from None
            raise Stop(stop.code, stop.cause, self._with_kept(stop.fix)) from None
        if isinstance(outcome, GiveUp):
            self.forget()
            raise Stop(
                Exit.USAGE, f"The planner stopped: {one_line(outcome.reason)}", "Change the request and try again."
            )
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
        self._journal.close()

    def forget(self) -> None:
        self.close()
        self._path.unlink(missing_ok=True)


def _interview_path(context: PlanningContext, documents: Mapping[str, str]) -> Path:
    named = [Document(name, text) for name, text in documents.items()]
    asked = ascii((context.operation, context.request, context.milestone, named))
    folder = project_folder(context.workspace.objects.repository.root) / "interviews"
    return folder / f"{hashlib.sha256(asked.encode()).hexdigest()[:32]}.jsonl"
