"""A horizon's receipt and journal together: its state changes, and what a stop leaves uncertain."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ...errors import Exit, Stop
from ...receipts import store
from ...receipts.events import (
    CallEnded,
    CallStarted,
    CheckEnded,
    CheckStarted,
    Committed,
    Dropped,
    Event,
    Listener,
    Notice,
    Opened,
    Recovered,
    Replied,
    Requested,
    RequestFailed,
    Said,
    StateChanged,
)
from ...receipts.journal import Journal, journal_path
from ...receipts.lessons import Lessons
from ...receipts.receipt import Commit, HumanEvidence, Receipt, State, Stopped, WaitsFor
from ...receipts.state import horizon_folder


class Waiting(Stop):
    """A pause for something that only a person can give."""

    def __init__(self, waits_for: WaitsFor, cause: str, mend: str, then: str = "") -> None:
        super().__init__(Exit.SETUP, cause, mend, then)
        self.waits_for = waits_for


def in_flight(events: Iterable[Event]) -> list[Requested | CallStarted | CheckStarted]:
    """The requests and commands that began, never ended, and that no person has looked at since."""
    begun: dict[str, Requested | CallStarted | CheckStarted] = {}
    for event in events:
        if isinstance(event, Requested | CheckStarted) or (isinstance(event, CallStarted) and event.tool == "run"):
            begun[event.key] = event
        elif isinstance(event, Replied | RequestFailed | CheckEnded | CallEnded):
            begun.pop(event.key, None)
        elif isinstance(event, Recovered):
            begun.clear()
    return list(begun.values())


def describe(event: Requested | CallStarted | CheckStarted) -> str:
    if isinstance(event, Requested):
        return f"a request for {event.key} got no answer"
    if isinstance(event, CallStarted):
        return f"the command `{event.summary}` has no known outcome"
    return f"the check {event.name} was cut short"


class Ledger:
    def __init__(self, receipt: Receipt, listeners: Sequence[Listener]) -> None:
        self.receipt, self.project, self.folder = receipt, Path(receipt.project), horizon_folder(receipt.id)
        self.journal = Journal(journal_path(receipt.id), receipt.usage, listeners)
        self.record = self.journal.record
        if self.journal.lost_events:
            cause = "The journal is damaged or gone, so the latest turns are lost. Commits and usage are kept."
            self.stop(Stop(Exit.REVIEW, cause, then="recover"))
        elif self.journal.torn:
            self.record(Notice(text="The journal's last line was torn, and was dropped. It had no effect."))

    def save(self) -> None:
        with self.journal.lock:
            self.journal.sync()  # the receipt must never count events that a power cut could lose
            store.save(self.receipt)

    def enter(self, state: State) -> None:
        receipt = self.receipt
        with self.journal.lock:
            receipt.state = state
            if state not in ("paused", "needs_review"):
                receipt.stopped = None
            self.save()
            self.record(self.state_event())

    def state_event(self) -> StateChanged:
        receipt, stopped = self.receipt, self.receipt.stopped
        event = StateChanged(receipt=receipt.id, state=receipt.state, usage=receipt.usage.model_copy(deep=True))
        if stopped:
            event.exit, event.reason, event.next = stopped.exit, stopped.reason, receipt.command(stopped.then)
        elif not receipt.open:
            event.exit = Exit.OK
        return event

    def stop(self, stop: Stop, fingerprint: str = "") -> None:
        """Settle the receipt: `paused` only if nothing is uncertain and no person need judge the work."""
        with self.journal.lock:
            reason, then = stop.cause, stop.then or "resume"
            if uncertain := in_flight(self.journal.events):
                reason, then = f"{reason} Uncertain: {'; '.join(map(describe, uncertain))}.", "recover"
            waits_for = stop.waits_for if isinstance(stop, Waiting) else ""
            self.receipt.stopped = Stopped(
                exit=stop.code, reason=reason, mend=stop.mend, then=then, waits_for=waits_for, fingerprint=fingerprint
            )
            self.enter("needs_review" if uncertain or stop.code in (Exit.GATES, Exit.REVIEW) else "paused")

    def writing_conversation(self) -> str:
        """The key of the conversation whose uncommitted work is in the working copy, if there is one."""
        for event in reversed(self.journal.events):
            if isinstance(event, Committed | Dropped):
                return ""
            if isinstance(event, Opened) and not event.key.startswith("review "):
                return event.key
        return ""

    def closing_tool(self, key: str) -> str:
        """The name of the tool that has closed this conversation, if one has."""
        started = closing = ""
        for event in (event for event in self.journal.events if event.key == key):
            if isinstance(event, CallStarted):
                started = event.tool
            elif isinstance(event, CallEnded) and event.closes:
                closing = started
            elif isinstance(event, Said | Opened):
                closing = ""
        return closing

    def recorded_work(self) -> str | None:
        """The tree of the uncommitted work ("" for none), where the record knows it better than the disk does."""
        receipt = self.receipt
        if receipt.rebuilding is not None:
            return receipt.rebuilding
        if receipt.landing:
            return receipt.landing.work_tree
        return next(
            (e.restore for e in in_flight(self.journal.events) if isinstance(e, CheckStarted) and e.restore), None
        )

    def record_landed(self, landed: Commit) -> None:
        receipt, events = self.receipt, self.journal.events
        if not any(isinstance(event, Committed) and event.commit.id == landed.id for event in events):
            self.record(Committed(commit=landed))
            if landed.kind != "blocked":
                faults = (e for e in events if isinstance(e, CallEnded) and e.reason and e.key == landed.conversation)
                Lessons(self.project).add((fault.fault, fault.reason) for fault in faults)
        if landed.conversation:  # should this work ever be taken up again, it starts afresh
            self.record(Dropped(key=landed.conversation))
        # One update, so that an interrupt cannot leave the commit both pending and done.
        receipt.usage.commits = len(receipt.commits) + 1
        retry_rows = [key for key in receipt.retry_rows if key != landed.conversation]
        vars(receipt).update(commits=[*receipt.commits, landed], head=landed.id, landing=None, retry_rows=retry_rows)

    def add_evidence(self, evidence: HumanEvidence) -> None:
        self.receipt.evidence.append(evidence)
        self.save()

    def close(self) -> None:
        self.journal.close()
