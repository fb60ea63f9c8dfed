"""A horizon's receipt and journal together. A receipt is frozen, and every change of one is a transition here."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from ..errors import Exit, Stop, needs_review
from . import store
from .audit import Audit
from .events import (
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
    Reviewed,
    Said,
    StateChanged,
    Told,
)
from .evidence import TestEvidence
from .journal import Journal, caught_up, journal_path, waiting_messages
from .lessons import add_lessons
from .plan import ConversationId, Dependency, Plan, RowId, digest_of
from .receipt import (
    Amendment,
    BlockedRow,
    Commit,
    CopyState,
    EvidenceKind,
    Finding,
    HumanEvidence,
    MilestoneProgress,
    Receipt,
    Review,
    State,
    Stopped,
    now,
)
from .state import horizon_folder, write_private
from .usage import Usage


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
        usage=receipt.usage,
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


class _Fields(TypedDict, total=False):
    """All of a receipt that can change once it is stored."""

    project: str
    state: State
    owner: str
    head: str
    stopped: Stopped | None
    baseline: Literal["passed", "accepted"]
    plan_committed: bool
    working_copy: CopyState
    landing: Commit | None
    commits: Sequence[Commit]
    withdrawn: Sequence[str]
    milestones: Mapping[str, MilestoneProgress]
    accepted_at: Mapping[str, str]
    verified_head: str | None
    head_tests: TestEvidence | None
    blocked: Sequence[BlockedRow]
    retry_rows: Sequence[RowId]
    reviews: Sequence[Review]
    evidence: Sequence[HumanEvidence]
    recovery_refs: Sequence[str]
    added_dependencies: Sequence[Dependency]
    extended_image_id: str
    reverted_by: str
    imported: Sequence[str]
    replaces: str
    spent_elsewhere: Usage


def _changed(receipt: Receipt, **fields: Unpack[_Fields]) -> Receipt:
    return receipt.model_copy(update=fields)


def amended(receipt: Receipt, plan: Plan, change: str) -> Receipt:
    digest, keeps_image = digest_of(plan.document()), plan.image_id == receipt.plan.image_id
    receipt = _changed(receipt, verified_head=None, extended_image_id=receipt.extended_image_id if keeps_image else "")
    amendments = [*receipt.amendments, Amendment(change=change, digest=digest)]
    return Receipt.read(receipt.model_dump() | {"plan": plan.document(), "digest": digest, "amendments": amendments})


def arrived(receipt: Receipt, project: Path, work_tree: str) -> Receipt:
    """An exported receipt as this machine takes it: with none of its evidence, and a working copy to be built."""
    owner = receipt.working_copy.owner
    return _changed(
        receipt,
        project=str(project),
        replaces="",  # a file must not be able to end a horizon of this machine's
        verified_head=None,
        accepted_at={},
        imported=[commit.id for commit in receipt.commits],
        stopped=receipt.stopped and receipt.stopped.model_copy(update={"fingerprint": ""}),
        working_copy=CopyState(state="rebuilding", owner=owner, holding=work_tree if owner else ""),
    )


def as_of(receipt: Receipt, events: Sequence[Event]) -> Receipt:
    """To be shown, like the next two: with the usage that the journal has counted since it was stored."""
    return receipt.model_copy(update={"usage": caught_up(receipt.usage, events)})


def seen_at(receipt: Receipt, project: Path) -> Receipt:
    return _changed(receipt, project=str(project))


def less_commits(receipt: Receipt, withdrawn: Sequence[str]) -> Receipt:
    return _changed(receipt, withdrawn=withdrawn)


def erase(receipt_id: str) -> None:
    """For a horizon that has had no effect on a project of the user's."""
    store.receipt_path(receipt_id).unlink()


class Ledger:
    def __init__(self, receipt: Receipt, listeners: Sequence[Listener] = ()) -> None:
        def warn(gap: str) -> None:
            for listener in listeners:
                listener(Notice(text=gap))

        self.folder = horizon_folder(receipt.id)
        self.journal = Journal(journal_path(receipt.id), receipt.usage, [*listeners, Audit(lambda: self.receipt, warn)])
        self.record = self.journal.record
        self._receipt = receipt.model_copy(update={"usage": self.journal.usage})
        self._told = {event.id: event.text for event in self.journal.events if isinstance(event, Told)}
        if self.journal.lost_events and receipt.open:
            cause = "The journal is damaged or gone, so the latest turns are lost. Commits and usage are kept."
            self.stop(needs_review(cause))
        elif self.journal.torn:
            self.record(Notice(text="The journal's last line was torn, and was dropped. It had no effect."))

    @property
    def receipt(self) -> Receipt:
        """As of the last transition. Each one makes a new receipt, so read this again afterwards."""
        return self._receipt

    def save(self) -> None:
        """Store the receipt, with the usage that the journal has counted."""
        self._change()

    def _change(self, **fields: Unpack[_Fields]) -> None:
        with self.journal.lock:
            receipt = _changed(self._receipt, **fields)
            usage = self.journal.usage.model_copy(update={"commits": len(receipt.commits)})
            self._receipt = receipt.model_copy(update={"usage": usage, "updated_at": now()})
            self.journal.sync()  # the receipt must never count events that a power cut could lose
            write_private(store.receipt_path(receipt.id), self._receipt.model_dump_json(indent=1).encode())

    def close(self) -> None:
        self.journal.close()

    # The horizon's state.

    def _enter(self, **fields: Unpack[_Fields]) -> None:
        with self.journal.lock:
            self._change(**fields)
            self.record(state_event(self.receipt))

    def start(self, owner: str) -> None:
        self._enter(state="running", owner=owner, stopped=None)

    def end(self, state: Literal["completed", "abandoned"]) -> None:
        self._enter(state=state, stopped=None)

    def stop(self, stop: Stop, fingerprint: str = "") -> None:
        """It is `paused` only if nothing is uncertain and no person need judge the work."""
        with self.journal.lock:
            uncertain = "; ".join(map(describe, in_flight(self.journal.events)))
            stopped = Stopped(
                exit=stop.code,
                reason=stop.cause + (uncertain and f" Uncertain: {uncertain}."),
                fix=stop.fix,
                next_words="recover" if uncertain else stop.next_words or "resume",
                waits_for=stop.waits_for,
                limit=stop.limit,
                fingerprint=fingerprint,
            )
            needs_review = uncertain or stop.code in (Exit.GATES, Exit.REVIEW)
            self._enter(state="needs_review" if needs_review else "paused", stopped=stopped)

    def amend(self, plan: Plan, change: str) -> None:
        """Take a changed plan that the user has confirmed."""
        self._receipt = amended(self.receipt, plan, change)
        self.save()

    def follow_project(self, project: Path) -> None:
        self._change(project=str(project))

    def share_caps(self, spent_elsewhere: Usage) -> None:
        """For an arm of a comparison that goes on. The pause was not its own."""
        self.journal.add_sleep((now() - self.receipt.updated_at).total_seconds())
        self._change(spent_elsewhere=spent_elsewhere)

    def mark_reverted(self, by_commit: str) -> None:
        self._change(reverted_by=by_commit)

    # What checks, reviewers and people have found.

    def pass_baseline(self, how: Literal["passed", "accepted"]) -> None:
        self._change(baseline=how)

    def accept_checks(self, names: Iterable[str]) -> None:
        self._change(accepted_at={**self.receipt.accepted_at, **dict.fromkeys(names, self.receipt.head)})

    def verify_head(self, tests: TestEvidence | None) -> None:
        self._change(verified_head=self.receipt.head, head_tests=tests)

    def add_review(self, review: Review) -> None:
        self._change(reviews=[*self.receipt.reviews, review])
        self.record(Reviewed(review=review))

    def allow_another_fix(self, review: Review) -> None:
        forgiven = review.model_copy(update={"repeated": False})
        self._change(reviews=[forgiven if other == review else other for other in self.receipt.reviews])

    def add_evidence(self, kind: EvidenceKind, milestone: str, subject: str, text: str, *, by: str) -> None:
        evidence = HumanEvidence(kind=kind, milestone=milestone, subject=subject, text=text, by=by)
        self._change(evidence=[*self.receipt.evidence, evidence])

    def fail_evidence(self, milestone: str, subject: str, text: str, *, by: str) -> None:
        """It becomes a review's finding, so that it goes to a fix as any other would."""
        receipt = self.receipt
        failed = HumanEvidence(kind="manual", milestone=milestone, subject=subject, text=text, by=by, passed=False)
        review = Review(
            milestone=milestone,
            iteration=receipt.review_of(milestone).iteration + 1,
            head=receipt.head,
            source="model",
            findings=[Finding(severity="P1", finding=f'The user tried "{subject}", and it failed: {text}')],
            by=by,
        )
        self._change(evidence=[*receipt.evidence, failed], reviews=[*receipt.reviews, review])
        self.record(Reviewed(review=review))

    # Rows, and the working copy.

    def count_row(self, key: str) -> None:
        with self.journal.lock:
            self.journal.usage = self.journal.usage.model_copy(update={"rows": [*self.journal.usage.rows, key]})

    def retry_blocked_rows(self) -> None:
        self._change(retry_rows=[row_id for row_id, _ in self.receipt.plan.proposal.rows()])

    def give_copy_to(self, conversation: ConversationId) -> None:
        """From now on, whatever is uncommitted in the working copy is this conversation's."""
        assert self.receipt.working_copy.owner in (None, conversation), "another's work is still in the copy"
        if not self.receipt.working_copy.owner:
            self._change(working_copy=CopyState(state="working", owner=conversation))

    def begin_landing(self, commit: Commit) -> None:
        landing = CopyState(state="landing", owner=self.receipt.working_copy.owner, holding=commit.work_tree)
        self._change(landing=commit, working_copy=landing)

    def end_landing(self, *, copy_is_current: bool = True) -> None:
        """The pending commit is history now."""
        receipt, landed = self.receipt, self.receipt.landing
        assert landed, "nothing is landing"
        if landed.id and not any(isinstance(e, Committed) and e.commit.id == landed.id for e in self.journal.events):
            self.record(Committed(commit=landed))
            self._learn_from(landed)
        self._drop_conversation()  # should this work ever be taken up again, it starts afresh
        head = landed.id or receipt.head
        iteration = landed.opens_review or receipt.progress(landed.milestone).review_iteration
        progress = MilestoneProgress(review_iteration=iteration, closed=landed.kind == "close")
        blocked = [entry for entry in receipt.blocked if entry.row != landed.row]
        if landed.kind == "blocked" and landed.row:
            blocked.append(BlockedRow(row=landed.row, reason=" ".join(landed.body), dependencies=landed.dependencies))
        added = landed.dependencies if landed.kind == "dependencies" else []
        self._change(
            head=head,
            commits=[*receipt.commits, landed] if landed.id else receipt.commits,
            landing=None,
            working_copy=CopyState(state="clean" if copy_is_current else "rebuilding"),
            plan_committed=receipt.plan_committed or landed.kind == "plan",
            milestones={**receipt.milestones, landed.milestone: progress} if landed.milestone else receipt.milestones,
            accepted_at={**receipt.accepted_at, **{run.name: head for run in landed.checks if run.phase == "green"}},
            blocked=blocked,
            added_dependencies=[*receipt.added_dependencies, *added],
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
        add_lessons(Path(self.receipt.project), corrected)

    def begin_rebuild(self, holding: str) -> None:
        """The copy is to be set to the last commit, with the tree `holding` as its owner's work."""
        self.adopt(self.receipt.head, holding, self.receipt.accepted_at, self.receipt.withdrawn)

    def adopt(self, head: str, holding: str, accepted_at: Mapping[str, str], withdrawn: Sequence[str]) -> None:
        """The same, on a commit of the user's."""
        rebuilding = CopyState(state="rebuilding", owner=self.receipt.working_copy.owner, holding=holding)
        self._change(landing=None, working_copy=rebuilding, head=head, accepted_at=accepted_at, withdrawn=withdrawn)

    def end_rebuild(self) -> None:
        owner = self.receipt.working_copy.owner
        self._change(working_copy=CopyState(state="working" if owner else "clean", owner=owner))

    def _drop_conversation(self) -> None:
        if owner := self.receipt.working_copy.owner:
            self.record(Dropped(key=owner.key))

    def release_copy(self) -> None:
        """Its owner's work is saved elsewhere, or lost: the copy is to be cleared, and that task starts anew."""
        self._drop_conversation()
        self._change(landing=None, working_copy=CopyState(state="rebuilding"))

    def forget_fingerprint(self) -> None:
        """The copy that it was taken of is gone."""
        if stopped := self.receipt.stopped:
            self._change(stopped=stopped.model_copy(update={"fingerprint": ""}))

    def add_recovery_refs(self, *refs: str) -> None:
        self._change(recovery_refs=list(dict.fromkeys([*self.receipt.recovery_refs, *refs])))

    # What the record says.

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
            for message in waiting_messages(self.folder):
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
