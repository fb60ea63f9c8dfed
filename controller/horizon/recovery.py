"""What `resume` may assume after a stop, and what `recover` does where it may not."""

from dataclasses import dataclass

from ...errors import Exit, Refusal, Stop, needs_review, stale
from ...receipts.events import Dropped, Recovered, Said
from ...receipts.ledger import Ledger, describe, in_flight
from ...receipts.plan import ConversationId
from ...receipts.receipt import Receipt, Review
from ...sandbox.git.checkout import Hazardous
from ...sandbox.git.rewrites import standing_on
from ...sandbox.git.working_copy import WorkingCopy
from ..agent.prompts import notice
from ..bank.memory_bank import code_differs, read_commit
from ..text import indented, joined
from .agenda import Agenda
from .bank_agenda import agenda_of
from .briefs import instructions
from .committer import destination_of, keep_partial_work, partial_work


@dataclass(frozen=True)
class StopReport:
    """What a person sees before choosing how to recover."""

    uncertain: list[str]
    partial_diff: str
    new_commits: list[str]
    tip: str
    open_review: Review | None

    @property
    def can_be_waived(self) -> bool:
        return bool(self.open_review and self.open_review.source == "model")


class Recovery:
    def __init__(self, ledger: Ledger, copy: WorkingCopy) -> None:
        self._ledger = ledger
        self._copy = copy
        self._users_git = copy.repository.git
        self._destination = destination_of(copy.repository, ledger.receipt)

    @property
    def _receipt(self) -> Receipt:
        return self._ledger.receipt

    def _agenda_at(self, commit: str) -> Agenda:
        return agenda_of(self._receipt, read_commit(self._copy.git, commit))

    def reopen_copy(self) -> None:
        """Make the working copy usable again. If it was deleted with work in it, that needs a person's eye."""
        ledger, receipt, copy = self._ledger, self._receipt, self._copy
        if copy.exists:
            copy.clear_leftovers()
            return
        if receipt.head and not self._users_git.has(receipt.head):
            cause = "The working copy is gone, and so is the horizon's last commit."
            raise needs_review(cause, "Plan again from the branch as it is.", "recover --abandon")
        pending = receipt.landing if receipt.landing and self._users_git.has(receipt.landing.id) else None
        ledger.forget_fingerprint()
        if not pending:
            if owner := receipt.working_copy.owner:
                cause = f"The working copy was deleted, with the work on {owner.key}. That starts anew."
                ledger.stop(needs_review(cause))
            ledger.release_copy()
        copy.create(receipt.head, also=pending.id if pending else "")
        if pending and pending.work_tree:  # make that tree again
            bank, changes = read_commit(copy.git, receipt.head), copy.git.changes(receipt.head, pending.id)
            work = copy.tree_with_changes(receipt.head, [one for one in changes if not bank.belongs_to_host(one.path)])
            ledger.begin_landing(pending.model_copy(update={"work_tree": work}))

    def prove_checkpoint(self) -> bool:
        """Whether the horizon can go on unasked. If not, the receipt now says why."""
        ledger, stopped = self._ledger, self._receipt.stopped
        if self._receipt.state == "needs_review":
            # A recorded commit is certain, whatever stood in its landing's way.
            return bool(self._receipt.landing) and not in_flight(ledger.journal.events)
        if in_flight(ledger.journal.events):
            ledger.stop(needs_review("The controller ended without warning."))
        elif stopped and stopped.fingerprint and stopped.fingerprint != self._tree_on_disk():
            ledger.stop(needs_review("The working copy has changed since the horizon paused."))
        else:
            return True
        return False

    def _tree_on_disk(self) -> str:
        try:
            return self._copy.stage(self._copy.survey().changed)
        except Refusal:
            return ""

    def _has_landed(self) -> bool:
        pending = self._receipt.landing
        return bool(pending and (not pending.id or self._destination.has_landed(pending.id)))

    def report(self) -> StopReport:
        receipt, tip = self._receipt, self._destination.tip()
        known = (receipt.landing.id if receipt.landing and self._has_landed() else "") or receipt.head
        new_commits = []
        if tip and tip != known:
            shown = f"{known}..{tip}" if self._users_git.has(known) else tip
            new_commits = self._users_git.line("log", "-100", "--format=%h %s", shown).splitlines()
            new_commits = new_commits or [f"none: the branch was moved back to {tip[:12]}"]
        latest = filter(None, (receipt.last_review(milestone.id) for milestone in receipt.plan.proposal.milestones))
        current = (one for one in latest if one.iteration == receipt.progress(one.milestone).review_iteration)
        open_review = next((review for review in current if review.blocking and not receipt.waiver_of(review)), None)
        uncertain = [describe(event) for event in in_flight(self._ledger.journal.events)]
        return StopReport(uncertain, self._partial_diff() if self._copy.exists else "", new_commits, tip, open_review)

    def _partial_diff(self) -> str:
        try:
            tree = self._ledger.recorded_work()
            tree = self._copy.stage(self._copy.survey().changed) if tree is None else tree
        except Hazardous as refusal:
            hazards = indented(f"{path}: {what}" for path, what in refusal.hazards.items())
            return f"It cannot be shown, as it holds:{hazards}"
        return self._copy.git.diff(self._receipt.head, tree) if tree else ""

    def _record_what_landed(self) -> None:
        """A commit that did land is history, not partial work."""
        if self._has_landed():
            self._ledger.end_landing(copy_is_current=False)

    def _receive(self, tip: str) -> None:
        receipt = self._receipt
        if not tip:
            restore = f"git branch {receipt.plan.branch} {receipt.head[:12]}"
            raise stale(f"The branch {receipt.plan.branch} is gone.", f"Run `{restore}`.", "recover")
        self._copy.git.receive(self._users_git, tip, known=receipt.head if self._users_git.has(receipt.head) else "")

    def _adopt(self, tip: str, work: str) -> None:
        """Move the horizon onto the branch's new tip, which the copy has received, with the tree `work` on top."""
        receipt, git, agenda = self._receipt, self._copy.git, self._agenda_at(self._receipt.head)
        for name, progress in receipt.milestones.items():  # half a review of other code is worth nothing
            for reviewer in agenda.reviewers(name, progress.review_iteration):
                if reviewer.key in receipt.usage.turns:
                    self._ledger.record(Dropped(key=reviewer.key))
        # What the user's commits do to the tests is theirs. A check that has yet to see our own work stays behind.
        accepted = dict(receipt.accepted_at)
        for check in receipt.plan.proposal.checks:
            since = accepted.get(check.name, None if check.provided_by else receipt.plan.base)
            if since is not None and not code_differs(git, agenda.bank, since, receipt.head):
                accepted[check.name] = tip
        made = [commit.id for commit in receipt.commits]
        standing = standing_on(git, tip, made, receipt.plan.base)
        withdrawn = [commit for commit in made if commit not in standing]
        self._ledger.adopt(tip, work, accepted, withdrawn)

    def _changed_instructions(self, owner: ConversationId, tip: str) -> str:
        commits = (self._receipt.head, tip)
        old, new = (instructions(self._copy.git, commit, self._agenda_at(commit), owner) for commit in commits)
        return joined(*([part for part in new if part not in old] or new)) if old != new else ""

    def go_on(self, report: StopReport) -> None:
        """`--continue`: keep the partial work, and adopt the branch's new commits."""
        self._record_what_landed()
        ledger, receipt, stopped = self._ledger, self._receipt, self._receipt.stopped
        owner = receipt.working_copy.owner
        last_call = ledger.closing_tool(owner) if owner else ""
        was_changed = stopped and stopped.exit == Exit.REVIEW and not (report.uncertain or receipt.landing)
        note = notice("changed") if was_changed else ""
        if report.tip != receipt.head:
            self._receive(report.tip)
            if not owner:  # nobody's changes must never land with the next row
                keep_partial_work(ledger, self._copy)
            work = partial_work(ledger, self._copy) if owner else ""
            if (moved := self._copy.transplant(receipt.head, work, report.tip) if work else "") is None:
                cause = "The partial work conflicts with the branch's new commits."
                raise needs_review(cause, "Keep it under a ref and start anew on top of them.", "recover --set-aside")
            # Said first: a crash in between then repeats the news instead of losing it.
            if owner and (changed := self._changed_instructions(owner, report.tip)):
                ledger.record(Said(key=owner.key, text=notice("instructions", instructions=changed)))
                last_call = ""
            self._adopt(report.tip, moved)
            note = notice("rebased")
        elif receipt.working_copy.state == "clean" and keep_partial_work(ledger, self._copy):
            ledger.begin_rebuild("")
        # An accepted `finish` stands, and its gates run again; a `block` is what the user has just overruled.
        if owner and last_call == "block" and owner.role == "fix":
            ledger.record(Said(key=owner.key, text=notice("reopened")))
        elif owner and note and not last_call:
            ledger.record(Said(key=owner.key, text=note))
        self._try_again(report, "continue")

    def _keep_work(self) -> None:
        if self._copy.exists:
            self._record_what_landed()
            keep_partial_work(self._ledger, self._copy)
        self._ledger.release_copy()

    def set_aside(self, report: StopReport, how: str = "set-aside") -> None:
        """Save the partial work under a ref, and start its conversation anew on the branch's tip."""
        self._keep_work()
        if report.tip != self._receipt.head:
            self._receive(report.tip)
            self._adopt(report.tip, "")
        self._try_again(report, how)

    def abandon(self) -> None:
        self._keep_work()
        self._ledger.record(Recovered(text="abandon"))
        self._ledger.end("abandoned")

    def _try_again(self, report: StopReport, how: str) -> None:
        stopped = self._receipt.stopped
        if stopped and stopped.waits_for == "blocked":
            self._ledger.retry_blocked_rows()
        # One more fix for a repeated finding; a fix of the user's own gets a review instead.
        if report.open_review and how != "waive" and not report.new_commits:
            self._ledger.allow_another_fix(report.open_review)
        self._ledger.record(Recovered(text=how))
        self._ledger.stop(Stop(Exit.INTERRUPTED, "Recovered, and not yet resumed."))
