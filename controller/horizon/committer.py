"""The host's commits: intent on disk first, then the landing, then the working copy."""

import re
import textwrap
from collections.abc import Sequence

from ...receipts.events import Notice
from ...receipts.receipt import Commit
from ...sandbox.seams import Destination
from ..bank.places import BankPlace, Files
from ..model.meter import CapReached
from ..text import one_line
from ..workspace.workspace import Workspace
from .gate import Verified
from .ledger import Ledger
from .partial_work import keep_partial_work

HORIZON_TRAILER = "Tabilet-Horizon"
MILESTONE_TRAILER = "Tabilet-Milestone"
# A forge would close that issue when the commit is merged, and no model may decide that.
CLOSING_WORD = re.compile(r"(?i)\b(close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+(?=\S*#\d|GH-\d|https?://)")


class Committer:
    def __init__(self, ledger: Ledger, workspace: Workspace, destination: Destination, bank_place: BankPlace) -> None:
        self._ledger = ledger
        self._receipt = ledger.receipt
        self._workspace = workspace
        self._destination = destination
        self._bank_place = bank_place

    def check_cap(self) -> None:
        if self._receipt.usage.commits >= self._receipt.plan.limits.max_commits:
            raise CapReached(self._receipt.plan.limits, "max_commits")

    def commit_work(self, record: Commit, verified: Verified, edits: Files, subject: str, body: Sequence[str]) -> None:
        """Commit exactly the tree that passed the gates, with its evidence. `edits` are the bank's."""
        outdated = (
            [f"Outdated test {test.test}: {test.why}" for test in verified.tests.outdated] if verified.tests else []
        )
        evidence = {
            "work_tree": verified.work_tree,
            "checks": verified.runs,
            "tests": verified.tests,
            "left_out": verified.left_out,
        }
        self.commit(record.model_copy(update=evidence), verified.tree, edits, subject, [*body, *outdated])

    def commit_edits(self, record: Commit, edits: Files, subject: str, body: Sequence[str] = ()) -> None:
        """Commit edits of the bank alone."""
        tree = self._workspace.objects.tree_with_files(self._receipt.head, self._bank_place.in_tree(edits))
        self.commit(record, tree, edits, subject, body)

    def commit(self, record: Commit, tree: str, edits: Files, subject: str, body: Sequence[str]) -> None:
        """Commit `tree` as the user and land it. Where only a private bank changes, Git gets no commit."""
        receipt, owner = self._receipt, self._receipt.working_copy.owner
        record = record.model_copy(
            update={"parent": receipt.head, "tree": tree, "conversation": owner.key if owner else ""}
        )
        record.message = self._message(record, subject, body)
        record.paths = [change.path for change in self._workspace.git.changes(receipt.head, tree)]
        if record.paths or (record.tests and record.tests.outdated) or not receipt.plan.keeps_bank_private:
            self.check_cap()
            record.id = self._workspace.objects.commit(tree, receipt.head, record.message, receipt.plan.author)
        self._ledger.begin_landing(Commit.model_validate(record.model_dump()), self._bank_place.in_private(edits))
        if record.id:
            self._destination.land(self._workspace.git, receipt.head, record.id)
        self._end_landing(record)

    def _message(self, record: Commit, subject: str, body: Sequence[str]) -> str:
        paragraphs = [
            textwrap.fill(
                CLOSING_WORD.sub(r"\1 what is in ", one_line(text, 2000)),
                72,
                break_long_words=False,
                break_on_hyphens=False,
            )
            for text in body
            if text.strip()
        ]
        # They lead back to a bank, so without one they would only be noise in someone else's log.
        if not self._receipt.plan.keeps_bank_private:
            trailers = {
                HORIZON_TRAILER: self._receipt.id,
                MILESTONE_TRAILER: record.milestone,
                "Tabilet-Row": record.item,
            }
            paragraphs.append("\n".join(f"{name}: {one_line(value)}" for name, value in trailers.items() if value))
        return "\n\n".join([one_line(subject, 200), *paragraphs]) + "\n"

    def finish_landing(self) -> None:
        """Complete a landing that an earlier launch recorded, from wherever it got to."""
        pending = self._receipt.landing
        assert pending, "nothing is landing"
        if pending.id:
            self._destination.clear_interrupted(self._workspace.git, pending.parent, pending.id)
            if not self._destination.has_landed(pending.id):
                self._destination.land(self._workspace.git, pending.parent, pending.id)
        self._end_landing(pending)

    def _end_landing(self, landed: Commit) -> None:
        if landed.id:
            self._workspace.advance(landed.id)
        self._ledger.end_landing()

    def rebuild(self) -> None:
        """Set the copy to what the receipt says that it holds. Safe to cut short at any point."""
        self._workspace.reset(self._receipt.head, self._receipt.working_copy.holding)
        self._ledger.end_rebuild()

    def put_work_aside(self) -> str:
        """Keep the uncommitted work under a ref, and clear the copy of it. Its conversation stays as it is."""
        ref = keep_partial_work(self._ledger, self._workspace.settled_copy())
        self._ledger.begin_rebuild("")
        self.rebuild()
        return ref

    def shelve(self) -> None:
        owner = self._receipt.working_copy.owner
        if (ref := keep_partial_work(self._ledger, self._workspace.settled_copy())) and owner:
            self._ledger.record(Notice(text=f"The work on {owner.key} is no longer next, and is kept under {ref}."))
        self._ledger.release_copy()
