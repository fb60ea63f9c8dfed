"""The review gate: every check first, then fresh eyes, then a fix for what blocks."""

from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial

from ...errors import Stop, needs_review
from ...receipts.evidence import CheckRun
from ...receipts.ledger import Ledger
from ...receipts.plan import ConversationId
from ...receipts.receipt import Commit, Finding, Review
from ..agent.loop import Brief, Loop, Task
from ..agent.prompts import prompt
from ..agent.tools.closing import Block, Verdict
from ..agent.tools.reading import reading_tools
from ..agent.tools.tool import Tool
from ..agent.tools.toolbox import Toolbox
from ..background import in_background
from ..evidence.claim import CheckFailed
from ..text import bullets, indented, joined, one_line, section
from ..workspace import Workspace
from .agenda import MOST_REVIEWS, Agenda
from .briefs import Briefs
from .committer import Committer
from .gate import Gate, prove_head
from .worker import Worker


def open_review(milestone: str, agenda: Agenda, committer: Committer) -> None:
    """For a review that no row's commit precedes."""
    iteration = agenda.next_iteration(milestone)
    after = agenda.with_review(milestone, "active", iteration, agenda.open_findings(milestone))
    record = Commit(kind="gate", milestone=milestone, opens_review=iteration)
    committer.commit_edits(after, record, f"Open the review of {milestone}")


def _identity(finding: Finding) -> tuple[str, str]:
    return finding.file or "", " ".join(finding.finding.casefold().split())


@dataclass(frozen=True)
class Reviewers:
    ledger: Ledger
    workspace: Workspace
    loop: Loop
    briefs: Briefs

    def review(self, milestone: str, iteration: int, agenda: Agenda, meanwhile: Callable[[], None]) -> None:
        earlier, checks, failure_id = agenda.open_findings(milestone), list[CheckRun](), ""
        try:
            prove_head(self.ledger, self.workspace.checker, agenda.existing_checks())
        except CheckFailed as failure:
            checks, failure_id = failure.runs, self.workspace.outputs.keep(failure.text.encode(errors="replace"))
            findings = [Finding(severity="P1", finding=f"The check {run.name} fails.") for run in checks]
        else:
            if iteration > MOST_REVIEWS:
                findings = [*earlier, Finding(severity="P2", finding=f"All {MOST_REVIEWS} review iterations are used.")]
            else:
                meanwhile()
                findings = self._ask(milestone, iteration, agenda, earlier)
        before = {_identity(finding) for finding in earlier if finding.blocks}
        review = Review(
            milestone=milestone,
            iteration=iteration,
            head=agenda.receipt.head,
            source="check" if checks else "model",
            findings=findings,
            checks=checks,
            failure_id=failure_id,
            repeated=bool(before) and any(one.blocks and (one.repeat or _identity(one) in before) for one in findings),
        )
        self.ledger.add_review(review)

    def _ask(self, milestone: str, iteration: int, agenda: Agenda, earlier: Sequence[Finding]) -> list[Finding]:
        project, work = self.briefs.project(agenda), self.briefs.finished_work(agenda, milestone)
        role = joined(prompt("review"), section("Earlier findings", bullets(map(str, earlier))))
        toolbox = Toolbox(reading_tools(self.workspace), [Tool[Verdict]("verdict", Verdict, lambda verdict: verdict)])

        def look(reviewer: ConversationId) -> Verdict:
            lenses = (prompt(f"lens-{lens}") for lens in agenda.lenses()[reviewer.lens])
            brief = Brief(project, work, joined(role, *lenses))
            return self.loop.converse(Task(reviewer, toolbox, lambda: brief))

        verdicts = [in_background(partial(look, reviewer)) for reviewer in agenda.reviewers(milestone, iteration)]
        wait(verdicts)  # if one reviewer stops, the other's turn is still paid for: let it land
        findings = [finding.stored() for verdict in verdicts for finding in verdict.result().findings]
        repeats = {_identity(finding) for finding in findings if finding.repeat}
        unique: dict[tuple[str, str], Finding] = {}
        for finding in sorted(findings, key=lambda finding: finding.severity):
            unique.setdefault(_identity(finding), finding.model_copy(update={"repeat": _identity(finding) in repeats}))
        return list(unique.values())


def fix_findings(review: Review, agenda: Agenda, workspace: Workspace, worker: Worker, committer: Committer) -> None:
    milestone, next_iteration = review.milestone, review.iteration + 1
    committer.check_cap()
    after = agenda.with_review(milestone, "active", next_iteration, review.findings)
    gate = Gate(workspace, after, agenda.proposal.milestone(milestone).fix_scope, agenda.existing_checks())
    findings = [one_line(str(finding)) for finding in review.blocking]
    task = joined(
        f"# Your task: fix what the review of {milestone} found",
        "Fix these and nothing else. If the code shows that a finding is wrong, say why in your summary. "
        "Give `finish` a `subject` in the style of the project's log.",
        bullets(findings),
        section("Evidence", (workspace.outputs.find(review.failure_id) or b"").decode(errors="replace")),
    )
    outcome = worker.work(ConversationId(role="fix", milestone=milestone, iteration=review.iteration), gate, task)
    if isinstance(outcome, Block):
        raise _stop_for_a_person(review, f"has findings that the model cannot fix ({one_line(outcome.reason, 500)})")
    subject = outcome.report.subject.strip() or one_line(f"Fix: {review.blocking[0].finding}", 72)
    if not outcome.verified.paths:
        subject = f"Answer, with no change, the findings of review {review.iteration} of {milestone}"
    actions = outcome.report.external_actions
    record = Commit(kind="fix", milestone=milestone, opens_review=next_iteration, external_actions=actions)
    committer.commit_work(after, record, outcome.verified, subject, [outcome.report.summary, *findings])


def stop_review(review: Review, agenda: Agenda, committer: Committer) -> None:
    after = agenda.with_review(review.milestone, "active", review.iteration, review.findings)
    if after.edits:
        subject = f"Record the open review findings of {review.milestone}"
        committer.commit_edits(after, Commit(kind="gate", milestone=review.milestone), subject)
    why = "found the same fault twice running" if review.repeated else f"reached iteration {MOST_REVIEWS}"
    raise _stop_for_a_person(review, why)


def _stop_for_a_person(review: Review, why: str) -> Stop:
    fix = "Fix it and commit, or change paths and checks with `tabilet amend`; then `--continue`."
    if review.source == "model":
        if review.iteration >= MOST_REVIEWS:
            fix = "No review is left: commit any fix of your own first."
        fix += " `--waive` overrules the findings, and `--abandon` ends the horizon."
    listed = indented(map(str, review.blocking))
    return needs_review(f"The review of {review.milestone} {why}:{listed}", fix)
