"""The planning conversation. Its tools only read, and its journal outlives a failure."""

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ...errors import Exit, Stop
from ...receipts.events import Listener, Notice, Recovered, Replied, Said
from ...receipts.journal import Journal
from ...receipts.plan import Limits, Proposal
from ...receipts.record import Record
from ...receipts.state import project_folder
from ...receipts.usage import Usage
from ..limits import USER_ONLY
from ..model.brief import project_brief
from ..model.loop import Loop, Task
from ..model.meter import CapReached, Meter, unmeasurable
from ..prompts import notice
from ..providers.provider import Provider
from ..text import one_line
from ..tools.reading import history_tools, reading_tools
from ..tools.toolbox import Tool, Toolbox
from .brief import planning_brief, system_prompt
from .context import Document
from .validation import Draft, Ground, validate

KEY = "plan"
UNLIMITED = 10**12
KEPT = "The interview is saved: run `tabilet chat` again with the same operation and request to go on with it."


class AskUser(Record):
    question: str


class GiveUp(Record):
    reason: str


class Planner:
    def __init__(
        self,
        ground: Ground,
        provider: Provider,
        documents: Sequence[Document],
        suggested: Mapping[str, list[str]],
        listeners: Sequence[Listener],
        ask: Callable[[str], str] | None,
    ) -> None:
        """Without `ask` there is no interview, so there is nothing to keep after a failure either."""
        workspace, settings = ground.workspace, provider.settings
        self._ground, self._interviews = ground, ask is not None
        self._path = _interview_path(ground, documents) if ask else workspace.copy.folder / "planning.jsonl"
        self.usage = Usage()
        self._journal = Journal(self._path, self.usage, listeners)
        if self._journal.events:
            self._journal.record(Recovered(text="interview"))
            self._journal.record(Notice(text="Going on with the saved interview for this request."))
        turns = settings.max_turns + self.usage.turns.get(KEY, 0)
        limits = Limits(max_turns_per_row=turns, max_provider_attempts=UNLIMITED, max_runtime_seconds=UNLIMITED)
        meter = Meter(limits, self._journal, settings, time.time())
        self._loop = Loop(provider, self._journal, meter, workspace.pool.tend)
        self._max_turns = settings.max_turns

        def ask_user(arguments: AskUser) -> str:
            return (ask(arguments.question) or "(no answer: use your judgement)") if ask else notice("nobody")

        tools = [*reading_tools(workspace), *history_tools(workspace), Tool("ask_user", AskUser, ask_user)]
        closers: list[Tool[Draft | GiveUp]] = [
            Tool("propose", Proposal, lambda proposal: validate(ground, proposal)),
            Tool("stop", GiveUp, lambda arguments: arguments),
        ]
        self._task = Task(
            KEY,
            system_prompt(ground.operation),
            Toolbox(tools, closers),
            lambda: planning_brief(ground, documents, suggested),
            lambda: project_brief(workspace, ground.bank, ground.base, settings.max_history_chars),
        )

    def propose(self) -> Draft:
        try:
            outcome = self._loop.converse(self._task)
        except CapReached:
            cause = f"Planning used its {self._max_turns} turns without a valid proposal."
            raise Stop(Exit.USAGE, cause, self._mend("Raise --max-turns, or narrow the request.")) from None
        except Stop as stop:
            if stop.code == Exit.REVIEW:
                self.forget()
                raise Stop(Exit.USAGE, stop.cause, stop.mend) from None
            raise Stop(stop.code, stop.cause, self._mend(stop.mend)) from None
        if isinstance(outcome, GiveUp):
            self.forget()
            raise Stop(
                Exit.USAGE, f"The planner stopped: {one_line(outcome.reason)}", "Change the request and try again."
            )
        unmeasured = any(isinstance(event, Replied) and not event.tokens.reported for event in self._journal.events)
        if unmeasured and any(name in self._ground.chosen_limits for name in USER_ONLY):
            raise unmeasurable()
        return outcome

    def _mend(self, mend: str) -> str:
        return f"{mend} {KEPT}" if self._interviews else mend

    def reject(self, feedback: str) -> None:
        self._journal.record(Said(key=KEY, text=notice("rejected", feedback=feedback)))

    def forget(self) -> None:
        self._journal.close()
        self._path.unlink(missing_ok=True)


def _interview_path(ground: Ground, documents: Sequence[Document]) -> Path:
    asked = ascii((ground.operation, ground.request, ground.milestone, documents))
    folder = project_folder(ground.workspace.copy.repository.root) / "interviews"
    return folder / f"{hashlib.sha256(asked.encode()).hexdigest()[:32]}.jsonl"
