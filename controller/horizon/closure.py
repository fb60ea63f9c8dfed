"""Closing a milestone: the passed gate, consolidation and retirement are one commit, checked on exactly its tree."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import Refusal, Stop
from ...receipts.ids import ConversationId
from ...receipts.receipt import Commit, Review, now
from ..bank.markdown import append_lines
from ..bank.memory_bank import Bank
from ..bank.places import Files
from ..bank.retirement import retire
from ..model.loop import Brief, Loop, Task
from ..model.toolbox import Toolbox
from ..prompts import prompt
from ..text import bullets, joined, markdown_cell, section
from ..tools.closing import Consolidate, DownstreamNote
from ..tools.reading import reading_tools
from ..tools.tool import Tool
from ..tools.writing import FileWriter
from .briefs import Briefs
from .committer import Committer
from .gate import Gate, Gates, Verified
from .ledger import Ledger
from .readiness import Readiness
from .review_lines import with_review_lines


@dataclass(frozen=True)
class Closure:
    ledger: Ledger
    committer: Committer
    gates: Gates
    loop: Loop
    briefs: Briefs

    def _gate(self, bank: Bank, edits: Files) -> Gate:
        return self.gates.gate(bank.fact_files, Readiness(self.ledger.receipt, bank).existing_checks(), edits)

    def start_checks_ahead(self, name: str, iteration: int, bank: Bank) -> None:
        """While reviewers read, check the tree that closing makes if they and consolidation find nothing to add."""
        receipt = self.ledger.receipt
        if receipt.plan.keeps_bank_private or receipt.evidence_due(name):
            return
        clean = Review(milestone=name, iteration=iteration, head=receipt.head, source="model", findings=[])
        with contextlib.suppress(Refusal, Stop):  # closing will say so
            gate = self._gate(bank, self._closing_edits(bank, clean, (), []))
            gate.verifier.prover.start_whole_runs(gate.claim(gate.candidate()))

    def _closing_edits(self, bank: Bank, review: Review, notes: Sequence[DownstreamNote], changed: list[str]) -> Files:
        receipt, milestone = self.ledger.receipt, bank.milestones[review.milestone]
        files = with_review_lines(milestone, "passed", review.iteration, review.findings)
        for downstream in notes:
            other = bank.milestones.get(downstream.milestone)
            if not other or other is milestone or other.file.problems:
                raise Refusal(f"{downstream.milestone} is not another active milestone with a readable status file.")
            text = files[other.file.path].decode() if other.file.path in files else other.file.text
            note = f"\n**From {milestone.id}.** {markdown_cell(downstream.note, 1000)}\n"
            files[other.file.path] = append_lines(text, note).encode()
        if not receipt.plan.proposal.milestone(milestone.id).retire:
            return files
        checks = ", ".join(check.name for check in Readiness(receipt, bank).existing_checks())
        waived = ", with findings waived by a person" if review.blocking else ""
        return files | retire(
            bank.with_files(files),
            milestone.id,
            date=now().date().isoformat(),
            evidence=receipt.head,
            verification=f"Checks passed: {checks}. Review: model evidence{waived}.",
            consolidated=changed,
        )

    def close(self, conversation: ConversationId, bank: Bank) -> None:
        receipt, name = self.ledger.receipt, conversation.milestone
        review, record = receipt.last_review(name), Commit(kind="close", milestone=name)
        assert review, "no review has run"
        subject = f"Close and retire {name}" if receipt.plan.proposal.milestone(name).retire else f"Close {name}"
        if receipt.plan.keeps_bank_private:  # no later reader needs such a bank, so nothing is consolidated
            self.committer.commit_edits(record, self._closing_edits(bank, review, (), []), subject)
            return
        self.committer.check_cap()
        self.ledger.give_copy_to(conversation)
        report, edits, verified = self._consolidate(conversation, bank, review)
        waiver = receipt.waiver_of(review)
        body = [report.summary, f"Review findings waived by {waiver.by}: {waiver.text}" if waiver else ""]
        self.committer.commit_work(record, verified, edits, subject, body)

    def _consolidate(
        self, conversation: ConversationId, bank: Bank, review: Review
    ) -> tuple[Consolidate, Files, Verified]:
        bare = self._gate(bank, {})

        def consolidate(report: Consolidate) -> tuple[Consolidate, Files, Verified]:
            changed = bare.workspace.settled_copy().survey_by_force().changed
            edits = self._closing_edits(bank, review, report.downstream_notes, changed)
            return report, edits, self._gate(bank, edits).verify()

        def brief() -> Brief:
            others = [f"{m.id} {m.entry.title}" for m in bank.milestones.values() if m.open_rows]
            own = joined(
                prompt("consolidate").strip(),
                f"You may write only those four files, in {bank.folder}/.",
                section("Milestones still open", bullets(others[:100])),
                self.briefs.work_so_far(),
            )
            return Brief(self.briefs.project(), self.briefs.finished_work(bank, review.milestone), own)

        tools = [*reading_tools(bare.workspace), *FileWriter(bare.workspace, bare.scope).tools()]
        return self.loop.converse(
            Task(conversation, Toolbox(tools, [Tool("consolidate", Consolidate, consolidate)]), brief)
        )
