"""A horizon's receipt and journal together. Every change of state, the working copy's too, is made here."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ...errors import Exit, Stop
from ...receipts import inbox, store
from ...receipts.events import (
    CallEnded,
    CallStarted,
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
    Told,
)
from ...receipts.ids import ConversationId
from ...receipts.journal import Journal, journal_path
from ...receipts.lessons import Lessons
from ...receipts.receipt import (
    BlockedRow,
    Commit,
    CopyState,
    HumanEvidence,
    MilestoneProgress,
    Receipt,
    State,
    Stopped,
    WaitsFor,
)
from ...receipts.state import horizon_folder
from ..model.meter import CapReached


class Waiting(Stop):
    """A pause for something that only a person can give."""

    def __init__(self, waits_for: WaitsFor, cause: str, fix: str, next_words: str = "") -> None:
        super().__init__(Exit.SETUP, cause, fix, next_words)
        self.waits_for = waits_for


def in_flight(events: Iterable[Event]) -> list[Requested | CallStarted]:
    """The requests and commands that began, never ended, and that no person has looked at since."""
    begun: dict[str, Requested | CallStarted] = {}
    for event in events:
        if isinstance(event, Requested) or (isinstance(event, CallStarted) and event.tool == "run"):
            begun[event.key] = event
        elif isinstance(event, Replied | RequestFailed | CallEnded):
            begun.pop(event.key, None)
        elif isinstance(event, Recovered):
            begun.clear()
    return list(begun.values())


def describe(event: Requested | CallStarted) -> str:
    if isinstance(event, Requested):
        return f"a request for {event.key} got no answer"
    return f"the command `{event.summary}` has no known outcome"


def state_event(receipt: Receipt) -> StateChanged:
    event = StateChanged(
        receipt=receipt.id,
        state=receipt.state,
        usage=receipt.usage.model_copy(deep=True),
        limits=receipt.plan.limits,
        seconds=round(receipt.elapsed_seconds, 1),
    )
    if stopped := receipt.stopped:
        event.exit = stopped.exit
        event.reason = stopped.reason
        event.next = receipt.command(stopped.next_words)
    elif not receipt.open:
        event.exit = Exit.OK
    return event


class Ledger:
    def __init__(self, receipt: Receipt, listeners: Sequence[Listener]) -> None:
        self.receipt = receipt
        self.project = Path(receipt.project)
        self.folder = horizon_folder(receipt.id)
        self.journal = Journal(journal_path(receipt.id), receipt.usage, listeners)
        self.record = self.journal.record
        self._told = {event.id: event.text for event in self.journal.events if isinstance(event, Told)}
        if self.journal.lost_events:
            cause = "The journal is damaged or gone, so the latest turns are lost. Commits and usage are kept."
            self.stop(Stop(Exit.REVIEW, cause, next_words="recover"))
        elif self.journal.torn:
            self.record(Notice(text="The journal's last line was torn, and was dropped. It had no effect."))

    def save(self) -> None:
        with self.journal.lock:
            self.journal.sync()  # the receipt must never count events that a power cut could lose
            store.save(self.receipt)

    def _change(self, **fields: object) -> None:
        # One update, so that no interrupt can leave half of a change.
        vars(self.receipt).update(fields)
        self.save()

    def enter(self, state: State) -> None:
        with self.journal.lock:
            self._change(state=state, stopped=self.receipt.stopped if state in ("paused", "needs_review") else None)
            self.record(state_event(self.receipt))

    def stop(self, stop: Stop, fingerprint: str = "") -> None:
        """Settle the receipt: `paused` only if nothing is uncertain and no person need judge the work."""
        with self.journal.lock:
            stopped = Stopped(
                exit=stop.code,
                reason=stop.cause,
                fix=stop.fix,
                next_words=stop.next_words or "resume",
                waits_for=stop.waits_for if isinstance(stop, Waiting) else "",
                limit=stop.name if isinstance(stop, CapReached) else "",
                fingerprint=fingerprint,
            )
            if uncertain := in_flight(self.journal.events):
                stopped.reason += f" Uncertain: {'; '.join(map(describe, uncertain))}."
                stopped.next_words = "recover"
            self.receipt.stopped = stopped
            self.enter("needs_review" if uncertain or stop.code in (Exit.GATES, Exit.REVIEW) else "paused")

    def give_copy_to(self, conversation: ConversationId) -> None:
        """From now on, whatever is uncommitted in the working copy is this conversation's."""
        assert self.receipt.working_copy.owner in (None, conversation), "another's work is still in the copy"
        if not self.receipt.working_copy.owner:
            self._change(working_copy=CopyState(state="working", owner=conversation))

    def begin_landing(self, commit: Commit, bank: dict[str, str] | None) -> None:
        owner = self.receipt.working_copy.owner
        self._change(
            landing=commit, working_copy=CopyState(state="landing", owner=owner, holding=commit.work_tree, bank=bank)
        )

    def end_landing(self, *, copy_is_current: bool = True) -> None:
        """The pending commit is history now."""
        receipt, landed = self.receipt, self.receipt.landing
        assert landed, "nothing is landing"
        if landed.id and not any(isinstance(e, Committed) and e.commit.id == landed.id for e in self.journal.events):
            self.record(Committed(commit=landed))
            self._learn_from(landed)
        self.drop_conversation()  # should this work ever be taken up again, it starts afresh
        head = landed.id or receipt.head
        commits = [*receipt.commits, landed] if landed.id else receipt.commits
        progress = MilestoneProgress(
            review_iteration=landed.opens_review or receipt.progress(landed.milestone).review_iteration,
            closed=landed.kind == "close",
        )
        blocked = [entry for entry in receipt.blocked if entry.row != landed.row]
        if landed.kind == "blocked" and landed.row:
            blocked.append(BlockedRow(row=landed.row, reason=" ".join(landed.body), dependencies=landed.dependencies))
        added = landed.dependencies if landed.kind == "dependencies" else []
        receipt.usage.commits = len(commits)
        self._change(
            head=head,
            commits=commits,
            landing=None,
            working_copy=CopyState(state="clean" if copy_is_current else "rebuilding"),
            bank=receipt.working_copy.bank or receipt.bank,
            plan_committed=receipt.plan_committed or landed.kind == "plan",
            milestones=receipt.milestones | ({landed.milestone: progress} if landed.milestone else {}),
            accepted_at=receipt.accepted_at | {run.name: head for run in landed.checks if run.phase == "green"},
            blocked=blocked,
            added_dependencies=receipt.added_dependencies + added,
            extended_image_id=landed.image_id or receipt.extended_image_id,
            retry_rows=[row for row in receipt.retry_rows if row != landed.row],
        )

    def _learn_from(self, landed: Commit) -> None:
        if landed.kind == "blocked" or self.receipt.arm_ref:  # a later arm must not profit from an earlier one
            return
        ended = (e for e in self.journal.events if isinstance(e, CallEnded) and e.key == landed.conversation)
        corrected = [(call.fault, call.reason) for call in ended if call.reason]
        if landed.kind == "fix" and (review := self.receipt.last_review(landed.milestone)) and review.source == "model":
            corrected += [("review", f"left this for a reviewer to find: {f.finding[:120]}") for f in review.blocking]
        Lessons(self.project).add(corrected)

    def begin_rebuild(self, holding: str) -> None:
        """The copy is to be set to the last commit, with the tree `holding` as its owner's work."""
        self.adopt(self.receipt.head, holding, self.receipt.accepted_at, self.receipt.withdrawn)

    def adopt(self, head: str, holding: str, accepted_at: dict[str, str], withdrawn: list[str]) -> None:
        """The same, on a commit of the user's."""
        rebuilding = CopyState(state="rebuilding", owner=self.receipt.working_copy.owner, holding=holding)
        self._change(landing=None, working_copy=rebuilding, head=head, accepted_at=accepted_at, withdrawn=withdrawn)

    def end_rebuild(self) -> None:
        owner = self.receipt.working_copy.owner
        self._change(working_copy=CopyState(state="working" if owner else "clean", owner=owner))

    def drop_conversation(self) -> None:
        if owner := self.receipt.working_copy.owner:
            self.record(Dropped(key=owner.key))

    def release_copy(self) -> None:
        """Its owner's work is saved elsewhere, or lost: the copy is to be cleared, and that task starts anew."""
        self.drop_conversation()
        self._change(landing=None, working_copy=CopyState(state="rebuilding"))

    def recorded_work(self) -> str | None:
        """The tree of the uncommitted work ("" for none), where the record knows it better than the disk does."""
        copy = self.receipt.working_copy
        return copy.holding if copy.state in ("landing", "rebuilding") else None

    def closing_tool(self, conversation: ConversationId) -> str:
        """The name of the tool that has closed this conversation, if one has."""
        started = closing = ""
        key = conversation.key
        for event in (event for event in self.journal.events if event.key == key):
            if isinstance(event, CallStarted):
                started = event.tool
            elif isinstance(event, CallEnded) and event.closes:
                closing = started
            elif isinstance(event, Said | Opened | Dropped):
                closing = ""
        return closing

    def told(self) -> list[str]:
        """The user's messages, with any that have just arrived. Each is in the journal before its file goes."""
        with self.journal.lock:
            for message in inbox.waiting(self.folder):
                if message.stem not in self._told:
                    self._told[message.stem] = message.read_text(encoding="utf-8")
                    self.record(Told(id=message.stem, text=self._told[message.stem]))
                message.unlink()
            return list(self._told.values())

    def heard_by_a_model(self) -> int:
        """How many of the user's messages came before the latest request."""
        heard = arrived = 0
        for event in self.journal.events:
            arrived += isinstance(event, Told)
            heard = arrived if isinstance(event, Requested) else heard
        return heard

    def retry_blocked_rows(self) -> None:
        self.receipt.retry_rows = [row_id for row_id, _ in self.receipt.plan.proposal.rows()]

    def add_evidence(self, evidence: HumanEvidence) -> None:
        self._change(evidence=[*self.receipt.evidence, evidence])

    def close(self) -> None:
        self.journal.close()
