"""What `resume` may assume after a stop, and what `recover` does where it may not."""

from dataclasses import dataclass

from ...errors import Exit, Refusal, Stop
from ...receipts.events import CheckEnded, CheckStarted, Dropped, Recovered, Said
from ...receipts.receipt import Review
from ...sandbox import landing
from ...sandbox.working_copy import WorkingCopy
from ..bank.memory_bank import read_commit
from ..prompts import notice
from .commits import keep_partial_work, partial_work
from .ledger import Ledger, describe, in_flight
from .rows import row_key


def _needs_review(cause: str) -> Stop:
    return Stop(Exit.REVIEW, cause, then="recover")


def reopen_copy(ledger: Ledger, copy: WorkingCopy) -> None:
    """Make the working copy usable again. If it was deleted with work in it, that needs a person's eye."""
    receipt, repository = ledger.receipt, copy.repository
    if copy.exists:
        copy.clear_leftovers()
        return
    if receipt.head and not repository.git.has(receipt.head):
        cause = "The working copy is gone, and so is the horizon's last commit."
        raise Stop(Exit.REVIEW, cause, "Plan again from the branch as it is.", "recover --abandon")
    if any(isinstance(event, CheckStarted) for event in in_flight(ledger.journal.events)):
        ledger.record(CheckEnded(run=None))  # the tree that it would restore went with the copy
    pending = receipt.landing if receipt.landing and repository.git.has(receipt.landing.id) else None
    if not pending and (key := ledger.writing_conversation()):
        ledger.stop(_needs_review(f"The working copy was deleted, with the uncommitted work on {key}. It starts anew."))
        ledger.record(Dropped(key=key))
    receipt.landing, receipt.rebuilding = pending, None
    if receipt.stopped:
        receipt.stopped.fingerprint = ""
    ledger.save()
    copy.create(receipt.head, also=pending.id if pending else "")
    if pending and pending.work_tree:  # make that tree again
        bank, changes = read_commit(copy, receipt.head), copy.git.changes(receipt.head, pending.id)
        pending.work_tree = copy.tree_with_changes(receipt.head, [c for c in changes if not bank.is_hosts(c.path)])


def prove_checkpoint(ledger: Ledger, copy: WorkingCopy) -> bool:
    """Whether the horizon can go on unasked. If not, the receipt now says why."""
    receipt, stopped = ledger.receipt, ledger.receipt.stopped
    if receipt.state == "needs_review":
        # A recorded commit is certain, whatever stood in its landing's way.
        return bool(receipt.landing) and not in_flight(ledger.journal.events)
    if in_flight(ledger.journal.events):
        ledger.stop(_needs_review("The controller ended without warning."))
    elif stopped and stopped.fingerprint and stopped.fingerprint != _tree_on_disk(copy):
        ledger.stop(_needs_review("The working copy has changed since the horizon paused."))
    else:
        return True
    return False


def _tree_on_disk(copy: WorkingCopy) -> str:
    try:
        return copy.stage(copy.survey().changed)
    except Refusal:
        return ""


@dataclass(frozen=True)
class Situation:
    """What a person sees before choosing how to recover."""

    uncertain: list[str]
    partial_diff: str
    new_commits: list[str]
    tip: str
    open_review: Review | None


def survey(ledger: Ledger, copy: WorkingCopy) -> Situation:
    receipt, repository, branch = ledger.receipt, copy.repository, ledger.receipt.plan.branch
    tip, pending = repository.tip(branch), receipt.landing
    known = pending.id if pending and landing.has_landed(repository, branch, pending.id) else receipt.head
    new_commits = []
    if tip and tip != known:
        shown = f"{known}..{tip}" if repository.git.has(known) else tip
        new_commits = repository.git.line("log", "-100", "--format=%h %s", shown).splitlines()
        new_commits = new_commits or [f"none: the branch was moved back to {tip[:12]}"]
    diff = ""
    if copy.exists:
        try:
            tree = ledger.recorded_work()
            tree = copy.stage(copy.survey().changed) if tree is None else tree
            diff = copy.git.diff(receipt.head, tree) if tree else ""
        except Refusal as refusal:
            diff = refusal.text
    latest = (receipt.last_review(milestone.id) for milestone in receipt.plan.proposal.milestones)
    still_open = (
        review
        for review in latest
        if review
        and review.blocking
        and review.iteration == receipt.review_iteration(review.milestone)
        and not receipt.given("waiver", str(review.iteration), review.milestone)
    )
    uncertain = [describe(event) for event in in_flight(ledger.journal.events)]
    return Situation(uncertain, diff, new_commits, tip, next(still_open, None))


def _settle_landing(ledger: Ledger, copy: WorkingCopy) -> None:
    """A commit that did land is history, not partial work."""
    receipt, pending = ledger.receipt, ledger.receipt.landing
    if pending and landing.has_landed(copy.repository, receipt.plan.branch, pending.id):
        ledger.record_landed(pending)
        receipt.rebuilding = ""


def _adopt(ledger: Ledger, copy: WorkingCopy, tip: str, work: str) -> None:
    """Move the horizon onto the branch's new tip, with the tree `work` put on top."""
    receipt, repository = ledger.receipt, copy.repository
    if not tip:
        restore = f"git branch {receipt.plan.branch} {receipt.head[:12]}"
        raise Stop(Exit.STALE, f"The branch {receipt.plan.branch} is gone.", f"Run `{restore}`.", "recover")
    copy.git.receive(repository.git, tip, known=receipt.head if repository.git.has(receipt.head) else "")
    moved = copy.transplant(receipt.head, work, tip) if work else ""
    if moved is None:
        cause = "The partial work conflicts with the branch's new commits."
        raise Stop(Exit.REVIEW, cause, "Keep it under a ref and start anew on top of them.", "recover --set-aside")
    for key in [key for key in receipt.usage.turns if key.startswith("review ")]:  # half a review of other code
        ledger.record(Dropped(key=key))
    receipt.head, receipt.landing, receipt.rebuilding = tip, None, moved


def go_on(ledger: Ledger, copy: WorkingCopy, situation: Situation) -> None:
    """`--continue`: keep the partial work, and adopt the branch's new commits."""
    receipt, stopped = ledger.receipt, ledger.receipt.stopped
    _settle_landing(ledger, copy)
    key, note = ledger.writing_conversation(), ""
    if situation.tip != receipt.head:
        _adopt(ledger, copy, situation.tip, partial_work(ledger, copy))
        note = notice("rebased")
    elif not receipt.landing:
        receipt.rebuilding = ledger.recorded_work()
        note = notice("changed") if stopped and stopped.exit == Exit.REVIEW and not situation.uncertain else ""
    ledger.save()
    last_call = ledger.closing_tool(key)
    # An accepted `finish` stands, and its gates run again; a `block` is what the user has just overruled.
    if key and ((last_call == "block" and key.startswith("fix ")) or (note and not last_call)):
        ledger.record(Said(key=key, text=notice("reopened") if last_call else note))
    _try_again(ledger, situation, "continue")


def set_aside(ledger: Ledger, copy: WorkingCopy, situation: Situation, how: str = "set-aside") -> str:
    """Save the partial work under a ref, and start its conversation anew on the branch's tip."""
    receipt = ledger.receipt
    ref = _keep(ledger, copy)
    key = ledger.writing_conversation()
    if situation.tip != receipt.head:
        _adopt(ledger, copy, situation.tip, "")
    receipt.landing, receipt.rebuilding = None, ""
    ledger.save()
    if key:
        ledger.record(Dropped(key=key))
    _try_again(ledger, situation, how)
    return ref


def _keep(ledger: Ledger, copy: WorkingCopy) -> str:
    if not copy.exists:
        return ""
    _settle_landing(ledger, copy)
    return keep_partial_work(ledger, copy, ledger.writing_conversation() or ledger.receipt.plan.proposal.title)


def abandon(ledger: Ledger, copy: WorkingCopy) -> str:
    ref = _keep(ledger, copy)
    ledger.receipt.landing = ledger.receipt.rebuilding = None
    ledger.record(Recovered(text="abandon"))
    ledger.enter("abandoned")
    return ref


def _try_again(ledger: Ledger, situation: Situation, how: str) -> None:
    receipt, review = ledger.receipt, situation.open_review
    waits_for = receipt.stopped.waits_for if receipt.stopped else ""
    if waits_for == "blocked":
        receipt.retry_rows = [row_key(m, row) for m in receipt.plan.proposal.milestones for row in m.rows]
    if review and how != "waive" and not situation.new_commits:  # one more fix; a mend of the user's gets a review
        review.repeated = False
    ledger.record(Recovered(text=how))
    ledger.stop(Stop(Exit.INTERRUPTED, "Recovered, and not yet resumed."))
