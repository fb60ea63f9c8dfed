"""The host's commits: intent on disk first, then the landing, then the working copy."""

import re
import textwrap
from collections.abc import Sequence

from ...receipts.events import Notice
from ...receipts.ledger import Ledger
from ...receipts.receipt import Commit, Receipt
from ...sandbox.git import landing
from ...sandbox.git.landing import Branch, PrivateRef
from ...sandbox.git.repository import Repository
from ...sandbox.git.working_copy import WorkingCopy
from ..agent.meter import CapReached
from ..text import joined, one_line
from ..workspace import Workspace
from .agenda import Agenda

# A forge would close that issue when the commit is merged, and no model may decide that.
CLOSING_WORD = re.compile(r"(?i)\b(close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+(?=\S*#\d|GH-\d|https?://)")


def destination_of(repository: Repository, receipt: Receipt) -> Branch:
    if receipt.arm_ref:
        return PrivateRef(repository, receipt.arm_ref, receipt.plan.base)
    return Branch(repository, receipt.plan.branch)


def _message(subject: str, body: Sequence[str], trailers: str) -> str:
    lines = (CLOSING_WORD.sub(r"\1 what is in ", one_line(text, 2000)) for text in body)
    paragraphs = (textwrap.fill(line, 72, break_long_words=False, break_on_hyphens=False) for line in lines)
    return joined(one_line(subject, 200), *paragraphs, trailers) + "\n"


class Committer:
    def __init__(self, ledger: Ledger, workspace: Workspace) -> None:
        self._ledger = ledger
        self._workspace = workspace
        self.destination = destination_of(workspace.objects.repository, ledger.receipt)

    def check_cap(self) -> None:
        receipt = self._ledger.receipt
        if len(receipt.commits) >= receipt.plan.limits.max_commits:
            raise CapReached(receipt.plan.limits, "max_commits")

    def commit_work(self, agenda: Agenda, record: Commit, verified: Commit, subject: str, body: Sequence[str]) -> None:
        """Commit exactly the tree that passed the gates. What `record` sets, such as the kind, wins."""
        outdated = [f"Outdated test {old.test}: {old.why}" for old in verified.tests.outdated] if verified.tests else []
        both = verified.model_copy(update={name: getattr(record, name) for name in record.model_fields_set})
        self.commit(agenda, both, verified.tree, subject, [*body, *outdated])

    def commit_edits(self, agenda: Agenda, record: Commit, subject: str, body: Sequence[str] = ()) -> None:
        """Commit what the agenda has written, and no work."""
        tree = self._workspace.objects.tree_with_files(self._ledger.receipt.head, agenda.edits)
        self.commit(agenda, record, tree, subject, body)

    def commit(self, agenda: Agenda, record: Commit, tree: str, subject: str, body: Sequence[str]) -> None:
        """Commit `tree` as the user and land it. Where it changes nothing, only the receipt records the step."""
        receipt, owner = self._ledger.receipt, self._ledger.receipt.working_copy.owner
        message = _message(subject, body, agenda.trailers(record))
        paths, commit = [change.path for change in self._workspace.git.changes(receipt.head, tree)], ""
        if paths or (record.tests and record.tests.outdated):
            self.check_cap()
            commit = self._workspace.objects.commit(tree, receipt.head, message, receipt.plan.author)
        made = {"id": commit, "parent": receipt.head, "tree": tree, "message": message, "paths": paths}
        made["conversation"] = owner.key if owner else ""
        self._ledger.begin_landing(Commit.model_validate(record.model_dump() | made))
        if commit:
            self.destination.land(self._workspace.git, receipt.head, commit)
        self._end_landing(commit)

    def finish_landing(self) -> None:
        """Complete a landing that an earlier launch recorded, from wherever it got to."""
        pending = self._ledger.receipt.landing
        assert pending, "nothing is landing"
        if pending.id:
            self.destination.clear_interrupted(self._workspace.git, pending.parent, pending.id)
            if not self.destination.has_landed(pending.id):
                self.destination.land(self._workspace.git, pending.parent, pending.id)
        self._end_landing(pending.id)

    def _end_landing(self, commit: str) -> None:
        if commit:
            self._workspace.advance(commit)
        self._ledger.end_landing()

    def rebuild(self) -> None:
        """Set the copy to what the receipt says that it holds. Safe to cut short at any point."""
        self._workspace.reset(self._ledger.receipt.head, self._ledger.receipt.working_copy.holding)
        self._ledger.end_rebuild()

    def put_work_aside(self) -> str:
        """Keep the uncommitted work under a ref, and clear the copy of it. Its conversation stays as it is."""
        ref = keep_partial_work(self._ledger, self._workspace.settled_copy())
        self._ledger.begin_rebuild("")
        self.rebuild()
        return ref

    def shelve(self) -> None:
        owner = self._ledger.receipt.working_copy.owner
        if (ref := keep_partial_work(self._ledger, self._workspace.settled_copy())) and owner:
            self._ledger.record(Notice(text=f"The work on {owner.key} is no longer next, and is kept under {ref}."))
        self._ledger.release_copy()


def partial_work(ledger: Ledger, copy: WorkingCopy) -> str:
    """The tree of the model's uncommitted work, or "". Hazards are moved to the horizon's quarantine folder."""
    recorded = ledger.recorded_work()
    return copy.stage(copy.survey_by_force(ledger.folder / "quarantine").changed) if recorded is None else recorded


def keep_partial_work(ledger: Ledger, copy: WorkingCopy) -> str:
    """Save all that is uncommitted under a recovery ref. Returns the ref, or "" if there was nothing."""
    receipt, owner = ledger.receipt, ledger.receipt.working_copy.owner
    tree = partial_work(ledger, copy)
    if not tree or not copy.git.changes(receipt.head, tree):
        return ""
    what = owner.key if owner else receipt.plan.proposal.title
    saved = copy.commit(tree, receipt.head, f"Partial work, not verified: {one_line(what, 200)}\n")
    # Named by content, so that doing this twice around a crash leaves one ref.
    ref = f"{landing.RECOVERY_REFS}/{receipt.id[:8]}-{tree[:8]}"
    landing.keep_under_ref(copy.repository, copy.git, saved, receipt.head, ref)
    ledger.add_recovery_refs(ref)
    return ref
