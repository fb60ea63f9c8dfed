"""The conversation in which a model changes code: a row's, or a review fix's."""

from collections.abc import Callable
from dataclasses import dataclass

from ...errors import Refusal
from ...receipts.evidence import OutdatedTest
from ...receipts.ids import ConversationId
from ..model.loop import Loop, Task
from ..model.toolbox import Toolbox
from ..tools.closing import Block, Finish, RunCheck
from ..tools.reading import reading_tools
from ..tools.tool import Tool
from ..tools.writing import FileWriter, run_tool
from .briefs import Briefs
from .early_checks import EarlyChecks
from .gate import Gate, Verified
from .ledger import Ledger


@dataclass(frozen=True)
class Finished:
    report: Finish
    verified: Verified


@dataclass(frozen=True)
class Worker:
    ledger: Ledger
    loop: Loop
    briefs: Briefs

    def work(self, conversation: ConversationId, gate: Gate, task: Callable[[], str]) -> Finished | Block:
        workspace, checks = gate.workspace, {check.name: check for check in self.ledger.receipt.plan.proposal.checks}
        writer = FileWriter(workspace, gate.scope)
        early = EarlyChecks(gate, writer)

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
        return self.loop.converse(
            Task(
                conversation,
                Toolbox(tools, closers),
                lambda: self.briefs.for_work(task(), gate),
                early.start,
                early.news,
            )
        )
