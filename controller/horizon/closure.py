"""Closing a milestone, and the horizon. A bank's passed gate, consolidation and retirement are one checked commit."""

import contextlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...errors import Exit, Refusal, Stop
from ...receipts.events import Notice
from ...receipts.ledger import Ledger
from ...receipts.plan import Check, ConversationId, ReferenceServer
from ...receipts.receipt import Commit, Review, now
from ..agent.loop import Brief, Loop, Task
from ..agent.prompts import prompt
from ..agent.references import call_tool
from ..agent.tools.closing import Consolidate, DownstreamNote
from ..agent.tools.reading import reading_tools
from ..agent.tools.tool import Tool
from ..agent.tools.toolbox import Toolbox
from ..agent.tools.writing import FileWriter
from ..bank.markdown import append_lines
from ..bank.retirement import retire
from ..evidence.checker import Checker
from ..evidence.claim import CheckFailed
from ..evidence.proof import start_whole_runs
from ..evidence.telling import describe_for_user
from ..text import bullets, joined, markdown_cell, one_line, section
from ..workspace import Workspace
from .agenda import Agenda
from .bank_agenda import BankAgenda
from .briefs import Briefs
from .committer import Committer
from .gate import Gate, prove_head


@dataclass(frozen=True)
class Closure:
    ledger: Ledger
    workspace: Workspace
    committer: Committer
    loop: Loop
    briefs: Briefs

    def close(self, milestone: str, agenda: Agenda) -> None:
        record, review = Commit(kind="close", milestone=milestone), agenda.receipt.review_of(milestone)
        subject = f"Close {'and retire ' if agenda.proposal.milestone(milestone).retire else ''}{milestone}"
        if not isinstance(agenda, BankAgenda):  # there is nothing to write
            self.committer.commit_edits(agenda, record, subject)
            return
        self.committer.check_cap()
        report, verified = self._consolidate(agenda, review)
        waiver = agenda.receipt.waiver_of(review)
        body = [report.summary, f"Review findings waived by {waiver.by}: {waiver.text}" if waiver else ""]
        self.committer.commit_work(agenda, record, verified, subject, body)

    def start_checks_ahead(self, milestone: str, iteration: int, agenda: Agenda) -> None:
        """While reviewers read, check the tree that closing makes if they and consolidation find nothing to add."""
        if isinstance(agenda, BankAgenda) and not agenda.receipt.evidence_due(milestone):
            head = agenda.receipt.head
            clean = Review(milestone=milestone, iteration=iteration, head=head, source="model", findings=[])
            with contextlib.suppress(Refusal, Stop):  # closing will say so
                gate = self._gate(agenda, _closed(agenda, clean, (), []))
                start_whole_runs(self.workspace.checker, gate.claim(gate.candidate()))

    def _gate(self, before: Agenda, after: Agenda) -> Gate:
        current = replace(after, receipt=self.ledger.receipt)  # which has the checks that the review just accepted
        return Gate(self.workspace, current, before.bank.fact_files, before.existing_checks())

    def _consolidate(self, agenda: BankAgenda, review: Review) -> tuple[Consolidate, Commit]:
        def consolidate(report: Consolidate) -> tuple[Consolidate, Commit]:
            changed = self.workspace.settled_copy().survey_by_force().changed
            return report, self._gate(agenda, _closed(agenda, review, report.downstream_notes, changed)).verify()

        def brief() -> Brief:
            others = [f"{other.id} {other.entry.title}" for other in agenda.bank.milestones.values() if other.open_rows]
            own = joined(
                prompt("consolidate"),
                f"You may write only those four files, in {agenda.bank.folder}/.",
                section("Milestones still open", bullets(others[:100])),
                self.briefs.work_so_far(agenda),
            )
            return Brief(self.briefs.project(agenda), self.briefs.finished_work(agenda, review.milestone), own)

        tools = [*reading_tools(self.workspace), *FileWriter(self.workspace, self._gate(agenda, agenda).scope).tools()]
        self.ledger.give_copy_to(conversation := ConversationId(role="consolidate", milestone=review.milestone))
        toolbox = Toolbox(tools, [Tool("consolidate", Consolidate, consolidate)])
        return self.loop.converse(Task(conversation, toolbox, brief))


def _closed(agenda: BankAgenda, review: Review, notes: Sequence[DownstreamNote], changed: list[str]) -> BankAgenda:
    after = agenda.with_review(review.milestone, "passed", review.iteration, review.findings)
    for downstream in notes:
        other = after.bank.milestones.get(downstream.milestone)
        if not other or other.id == review.milestone or other.file.problems:
            raise Refusal(f"{downstream.milestone} is not another active milestone with a readable status file.")
        note = f"\n**From {review.milestone}.** {markdown_cell(downstream.note, 1000)}\n"
        after = after.with_files({other.file.path: append_lines(other.file.text, note).encode()})
    if not agenda.proposal.milestone(review.milestone).retire:
        return after
    checks = ", ".join(check.name for check in agenda.existing_checks())
    waived = ", with findings waived by a person" if review.blocking else ""
    retired = retire(
        after.bank,
        review.milestone,
        date=now().date().isoformat(),
        evidence=agenda.receipt.head,
        verification=f"Checks passed: {checks}. Review: model evidence{waived}.",
        consolidated=changed,
    )
    return after.with_files(retired)


def retain_summary(ledger: Ledger, milestone: str, servers: Sequence[ReferenceServer], cancel: threading.Event) -> None:
    """The closing summary, and nothing else, goes to the memory services that the user chose."""
    own = [commit for commit in ledger.receipt.standing_commits if commit.milestone == milestone]
    # Without a closing commit, the rows' summaries stand for it.
    summaries = [commit for commit in own if commit.kind == "close"] or own
    text = one_line(" ".join(f"{commit.subject}: {''.join(commit.body[:1])}" for commit in summaries), 2000)
    for server in (server for server in servers if server.retain_tool and text and not ledger.receipt.arm_ref):
        try:
            call_tool(server, server.retain_tool, {"content": text}, cancel)
            ledger.record(Notice(text=f"Given to {server.name}: {text}"))
        except Refusal as refusal:
            ledger.record(Notice(text=f"The closing summary was not retained. {refusal.text}"))


def verify_head(ledger: Ledger, checker: Checker, checks: Sequence[Check]) -> None:
    try:
        proof = prove_head(ledger, checker, checks)
    except CheckFailed as failure:
        runs = describe_for_user(failure.runs, checker.outputs)
        cause = f"The horizon is not complete: on its last commit, it {failure.reason}.\n{runs}"
        fix = "Commit a fix, or change the check with `tabilet amend`; then `--continue`."
        raise Stop(Exit.GATES, cause, fix, "recover") from None
    checker.keep(proof.runs)
    ledger.verify_head(proof.evidence(()))
