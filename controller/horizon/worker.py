"""The conversation in which a model changes code, and a row's way from there to its commit."""

import contextlib
from dataclasses import dataclass
from functools import partial

from ...errors import Refusal, Stop
from ...receipts.evidence import OutdatedTest
from ...receipts.ledger import Ledger
from ...receipts.plan import Check, ConversationId, RowId
from ...receipts.receipt import Commit
from ..agent.loop import Loop, Task
from ..agent.meter import CapReached
from ..agent.prompts import notice
from ..agent.tools.closing import Block, Finish, RunCheck
from ..agent.tools.reading import reading_tools
from ..agent.tools.tool import Tool
from ..agent.tools.toolbox import Toolbox
from ..agent.tools.writing import FileWriter, run_tool
from ..evidence.checker import Checker
from ..evidence.claim import Claim
from ..evidence.proof import early_failure, start_side_runs, start_whole_runs
from ..text import clip, joined, section
from ..workspace import Workspace
from .agenda import Agenda
from .briefs import Briefs, specification
from .committer import Committer
from .gate import Gate

QUICK_SECONDS = 2


class EarlyChecks:
    """Runs the checks on a snapshot after each edit, while the model thinks, so that the gate has less to wait."""

    def __init__(self, gate: Gate, checker: Checker, writer: FileWriter) -> None:
        self._gate = gate
        self._checker = checker
        self._writer = writer
        self._edits_seen = 0
        self._untold: list[tuple[Claim, Check]] = []

    def start(self) -> None:
        if self._writer.edits == self._edits_seen:
            return
        self.forget()
        with contextlib.suppress(Refusal, Stop, OSError):  # the gate will say so, at a better moment
            start_whole_runs(self._checker, claim := self._gate.claim(self._gate.candidate()))
            self._untold = [(claim, check) for check in claim.checks if self._is_quick(claim, check)]
            if len(self._untold) == len(claim.checks):
                start_side_runs(self._checker, claim)
            elif claim.red_globs:  # too slow to run after each edit, so only its checkout is made
                self._checker.warm_up(claim.tree, claim.parent, copies=2)

    def _is_quick(self, claim: Claim, check: Check) -> bool:
        reference = claim.references.get(check.name)
        trial = reference and self._checker.finished(reference.job)
        return bool(trial and trial.run.seconds < QUICK_SECONDS)

    def forget(self) -> None:
        """The model has been told of these checks in another way."""
        self._untold = []
        self._edits_seen = self._writer.edits

    def news(self) -> str:
        """The failures of the quick checks that have ended."""
        ended = [(claim, check) for claim, check in self._untold if self._checker.finished(claim.green_job(check))]
        self._untold = [pair for pair in self._untold if pair not in ended]
        failures = filter(None, (early_failure(self._checker, claim, check) for claim, check in ended))
        return "\n\n".join(notice("quick_check", failure=failure) for failure in failures)


@dataclass(frozen=True)
class Finished:
    report: Finish
    verified: Commit


@dataclass(frozen=True)
class Worker:
    ledger: Ledger
    loop: Loop
    briefs: Briefs

    def work(self, conversation: ConversationId, gate: Gate, task: str) -> Finished | Block:
        workspace, checks = gate.workspace, {check.name: check for check in self.ledger.receipt.plan.proposal.checks}
        writer = FileWriter(workspace, gate.scope)
        early = EarlyChecks(gate, workspace.checker, writer)

        def run_check(arguments: RunCheck) -> str:
            if arguments.name not in checks:
                raise Refusal(f"There is no check {arguments.name!r}. The approved ones are: {', '.join(checks)}.")
            early.forget()
            return gate.run_check(checks[arguments.name])

        def finish(report: Finish) -> Finished:
            early.forget()
            declared = [OutdatedTest(test=test.test, why=test.why) for test in report.outdated_tests]
            return Finished(report, gate.verify(declared))

        tools = [
            *reading_tools(workspace),
            *writer.tools(),
            run_tool(workspace, lambda: self.loop.meter.command_seconds),
            Tool("run_check", RunCheck, run_check),
        ]
        closers: list[Tool[Finished | Block]] = [
            Tool("finish", Finish, finish),
            Tool("block", Block, lambda block: block),
        ]
        self.ledger.give_copy_to(conversation)
        brief = partial(self.briefs.for_work, task, gate)
        return self.loop.converse(Task(conversation, Toolbox(tools, closers), brief, early.start, early.news))


def run_row(row_id: RowId, agenda: Agenda, workspace: Workspace, worker: Worker, committer: Committer) -> None:
    ledger, planned, milestone = worker.ledger, agenda.proposal.row(row_id), row_id.milestone
    if (key := row_id.conversation.key) not in (begun := ledger.journal.usage.rows):
        if len(begun) >= agenda.receipt.plan.limits.max_rows:
            raise CapReached(agenda.receipt.plan.limits, "max_rows")
        ledger.count_row(key)
    committer.check_cap()  # before any money is spent on work that could not be committed
    after, opens_review = agenda.with_row(row_id, "completed"), None
    if after.is_closable(milestone):
        opens_review = after.next_iteration(milestone)
        after = after.with_review(milestone, "active", opens_review, after.open_findings(milestone))
    gate = Gate(workspace, after, planned.scope, _checks(row_id, after), planned.tests, must_change=bool(planned.scope))
    outcome = worker.work(row_id.conversation, gate, _task(row_id, agenda))
    if isinstance(outcome, Block):
        ref = committer.put_work_aside()
        record = Commit(kind="blocked", milestone=milestone, item=row_id.item, dependencies=outcome.dependencies)
        body = [outcome.reason, ref and f"Its partial work is kept under {ref}."]
        committer.commit_edits(agenda.with_row(row_id, "blocked", outcome.reason), record, f"Block {row_id}", body)
    else:
        actions = outcome.report.external_actions
        record = Commit(
            kind="row", milestone=milestone, item=row_id.item, opens_review=opens_review, external_actions=actions
        )
        committer.commit_work(after, record, outcome.verified, planned.commit, [outcome.report.summary])


def _task(row_id: RowId, agenda: Agenda) -> str:
    own = agenda.row_text(row_id)
    others = "\n".join(text for text in agenda.row_texts(row_id.milestone) if text != own)
    return joined(
        f"# Your task: {agenda.proposal.row(row_id).commit}\n\n{own}",
        specification(agenda, row_id.milestone),
        section("The other rows, which are not yours", clip(others, 4000)),
    )


def _checks(row_id: RowId, after: Agenda) -> list[Check]:
    """Its own. Where no review will follow to run them all, a milestone's last planned row gets every one."""
    checks = [after.proposal.check(name) for name in after.proposal.row(row_id).checks]
    if after.has_open_rows(row_id.milestone) or after.is_closable(row_id.milestone):
        return checks
    return checks + [check for check in after.existing_checks() if check not in checks]
