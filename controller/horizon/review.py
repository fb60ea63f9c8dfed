"""The review gate: every check first, then fresh eyes, then a fix for what blocks."""

import functools
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass

from ...errors import Exit, Stop
from ...receipts.events import Reviewed
from ...receipts.ids import ConversationId
from ...receipts.plan import Plan
from ...receipts.receipt import Commit, Finding, Review
from ..background import in_background
from ..bank.memory_bank import Bank
from ..evidence.claim import CheckFailed
from ..model.loop import Brief, Loop, Task
from ..model.toolbox import Toolbox
from ..prompts import prompt
from ..text import bullets, indented, joined, one_line, section
from ..tools.closing import Block, Verdict
from ..tools.reading import reading_tools
from ..tools.tool import Tool
from ..workspace.workspace import Workspace
from .briefs import Briefs
from .committer import Committer
from .gate import Gates
from .ledger import Ledger
from .machine import MOST_REVIEWS
from .readiness import Readiness
from .review_lines import next_review, open_findings, with_review_lines
from .verifier import Verifier
from .worker import Worker

LENSES = ("correctness", "acceptance")


def reviewers(plan: Plan, milestone: str, iteration: int) -> dict[ConversationId, tuple[str, ...]]:
    """Each reviewer with its lenses. A small change gets one reviewer for both."""
    lenses = {"both": LENSES} if plan.keeps_bank_private else {lens: (lens,) for lens in LENSES}
    return {
        ConversationId(role="review", milestone=milestone, iteration=iteration, lens=name): taken
        for name, taken in lenses.items()
    }


def _identity(finding: Finding) -> tuple[str, str]:
    return finding.file or "", " ".join(finding.finding.casefold().split())


@dataclass(frozen=True)
class Reviews:
    ledger: Ledger
    workspace: Workspace
    verifier: Verifier
    loop: Loop
    briefs: Briefs

    def run(self, name: str, iteration: int, bank: Bank, while_reviewing: Callable[[], None]) -> None:
        receipt, earlier = self.ledger.receipt, open_findings(bank.milestones[name])
        review = Review(milestone=name, iteration=iteration, head=receipt.head, source="model", findings=[])
        try:
            self.verifier.prove_head(Readiness(receipt, bank).existing_checks())
        except CheckFailed as failure:
            review.source = "check"
            review.findings = [Finding(severity="P1", finding=f"The check {run.name} fails.") for run in failure.runs]
            review.checks = failure.runs
            review.failure_id = self.workspace.outputs.keep(failure.text.encode(errors="replace"))
        else:
            if iteration > MOST_REVIEWS:
                review.findings = [
                    *earlier,
                    Finding(severity="P2", finding=f"All {MOST_REVIEWS} review iterations are used."),
                ]
            else:
                while_reviewing()
                review.findings = self._ask_reviewers(name, iteration, bank, earlier)
        before = {_identity(finding) for finding in earlier if finding.blocks}
        review.repeated = bool(before) and any(f.repeat or _identity(f) in before for f in review.blocking)
        receipt.reviews.append(review)
        self.ledger.save()
        self.ledger.record(Reviewed(review=review))

    def _ask_reviewers(self, name: str, iteration: int, bank: Bank, earlier: list[Finding]) -> list[Finding]:
        project, work = self.briefs.project(), self.briefs.finished_work(bank, name)
        role = joined(prompt("review").strip(), section("Earlier findings", bullets(map(str, earlier))))
        toolbox = Toolbox(reading_tools(self.workspace), [Tool[Verdict]("verdict", Verdict, lambda verdict: verdict)])

        def look(conversation: ConversationId, lenses: tuple[str, ...]) -> Verdict:
            brief = Brief(project, work, joined(role, *(prompt(f"lens-{lens}").strip() for lens in lenses)))
            return self.loop.converse(Task(conversation, toolbox, lambda: brief))

        asked = reviewers(self.ledger.receipt.plan, name, iteration)
        verdicts = [in_background(functools.partial(look, *reviewer)) for reviewer in asked.items()]
        wait(verdicts)  # if one reviewer stops, the other's turn is still paid for: let it land
        findings = (finding.stored() for verdict in verdicts for finding in verdict.result().findings)
        unique: dict[tuple[str, str], Finding] = {}
        for finding in sorted(findings, key=lambda finding: finding.severity):
            unique.setdefault(_identity(finding), finding).repeat |= finding.repeat
        return list(unique.values())


@dataclass(frozen=True)
class Findings:
    """What follows from a review that blocks, and the commits that only announce one."""

    ledger: Ledger
    committer: Committer
    gates: Gates
    worker: Worker

    def open_review(self, name: str, bank: Bank) -> None:
        """For a review that no row's commit precedes."""
        iteration, edits = next_review(self.ledger.receipt, bank.milestones[name])
        record = Commit(kind="gate", milestone=name, opens_review=iteration)
        self.committer.commit_edits(record, edits, f"Open the review of {name}")

    def _last_review(self, name: str) -> Review:
        review = self.ledger.receipt.last_review(name)
        assert review, "no review has run"
        return review

    def fix(self, conversation: ConversationId, bank: Bank) -> None:
        receipt, name = self.ledger.receipt, conversation.milestone
        review = self._last_review(name)
        self.committer.check_cap()
        edits = with_review_lines(bank.milestones[name], "active", review.iteration + 1, review.findings)
        findings = [one_line(str(finding)) for finding in review.blocking]
        gate = self.gates.gate(
            receipt.plan.proposal.milestone(name).fix_scope, Readiness(receipt, bank).existing_checks(), edits
        )

        def task() -> str:
            evidence = gate.workspace.outputs.find(review.failure_id) or b""
            return joined(
                f"# Your task: fix what the review of {name} found",
                "Fix these and nothing else. If the code shows that a finding is wrong, say why in your summary. "
                "Give `finish` a `subject` in the style of the project's log.",
                bullets(findings),
                section("Evidence", evidence.decode(errors="replace")),
            )

        outcome = self.worker.work(conversation, gate, task)
        if isinstance(outcome, Block):
            raise _stop_for_a_person(
                review, f"has findings that the model cannot fix ({one_line(outcome.reason, 500)})"
            )
        subject = outcome.report.subject.strip() or one_line(f"Fix: {review.blocking[0].finding}", 72)
        if not outcome.verified.changes_files:
            subject = f"Answer, with no change, the findings of review {review.iteration} of {name}"
        record = Commit(
            kind="fix",
            milestone=name,
            opens_review=review.iteration + 1,
            external_actions=outcome.report.external_actions,
        )
        self.committer.commit_work(record, outcome.verified, edits, subject, [outcome.report.summary, *findings])

    def stop(self, name: str, bank: Bank) -> None:
        milestone, review = bank.milestones[name], self._last_review(name)
        edits = with_review_lines(milestone, "active", review.iteration, review.findings)
        if edits[milestone.file.path] != milestone.file.text.encode():
            self.committer.commit_edits(
                Commit(kind="gate", milestone=name), edits, f"Record the open review findings of {name}"
            )
        why = "found the same fault twice running" if review.repeated else f"reached iteration {MOST_REVIEWS}"
        raise _stop_for_a_person(review, why)


def _stop_for_a_person(review: Review, why: str) -> Stop:
    fix = "Fix it and commit, or change paths and checks with `tabilet amend`; then `--continue`."
    if review.source == "model":
        if review.iteration >= MOST_REVIEWS:
            fix = "No review is left: commit any fix of your own first."
        fix += " `--waive` overrules the findings, and `--abandon` ends the horizon."
    listed = indented(map(str, review.blocking))
    return Stop(Exit.REVIEW, f"The review of {review.milestone} {why}:{listed}", fix, "recover")
