"""Takes the steps that `next_step` chooses. Every command that runs a horizon ends here."""

import contextlib
import logging
from collections.abc import Sequence

from ...errors import Refusal, Stop, interrupted
from ...receipts.events import CheckEnded, Notice
from ...receipts.plan import ReferenceServer
from ...sandbox.owner import new_owner
from ...sandbox.seams import Destination
from ..bank.memory_bank import Bank
from ..bank.places import BankPlace, PrivateBank, TreeBank
from ..evidence.checker import Checker
from ..evidence.proof import Prover
from ..model.lookups import Lookups
from ..model.loop import Loop
from ..model.meter import Meter
from ..providers.provider import Provider
from ..stops import as_stop
from ..workspace.workspace import Workspace
from . import steps
from .briefs import Briefs
from .closure import Closure
from .committer import Committer
from .dependencies import Extend, add_dependencies
from .facts import gather_facts
from .gate import Gates
from .ledger import Ledger, in_flight
from .machine import next_step
from .opening import commit_plan
from .pauses import stop_for
from .readiness import Readiness
from .retention import retain_summary
from .review import Findings, Reviews
from .rows import Rows
from .verifier import Verifier
from .worker import Worker

log = logging.getLogger(__name__)


class Driver:
    def __init__(
        self,
        ledger: Ledger,
        workspace: Workspace,
        checker: Checker,
        provider: Provider,
        destination: Destination,
        extend: Extend,
        references: Sequence[ReferenceServer],
    ) -> None:
        receipt, limits = ledger.receipt, ledger.receipt.plan.limits
        self._ledger = ledger
        self._workspace = workspace
        self._destination = destination
        self._extend = extend
        self._references = references
        in_tree = TreeBank(workspace.git, receipt)
        self._bank_place: BankPlace = PrivateBank(receipt) if receipt.plan.keeps_bank_private else in_tree
        meter = Meter(limits, ledger.journal, receipt.approved_at.timestamp(), receipt.spent_elsewhere)
        lookups = Lookups(references, ledger.journal, workspace)
        loop = Loop(provider, ledger.journal, meter, workspace.cancel, ledger.save, ledger.told, lookups)
        checker.seconds_left = lambda: meter.seconds_left
        checker.recall(event.run for event in ledger.journal.events if isinstance(event, CheckEnded) and event.run)
        briefs = Briefs(receipt, workspace, in_tree.read, provider.settings.max_history_chars)
        worker = Worker(ledger, loop, briefs)
        self._verifier = Verifier(
            ledger, workspace, checker, Prover(workspace, checker, ledger.record, meter.check_clock)
        )
        gates = Gates(receipt, workspace, self._verifier, self._bank_place, in_tree.read)
        self._committer = Committer(ledger, workspace, destination, self._bank_place)
        self._rows = Rows(ledger, self._committer, gates, worker)
        self._reviews = Reviews(ledger, workspace, self._verifier, loop, briefs)
        self._findings = Findings(ledger, self._committer, gates, worker)
        self._closure = Closure(ledger, self._committer, gates, loop, briefs)

    def drive(self) -> None:
        """Take steps until the horizon completes, stops or gets another image. The receipt says which."""
        ledger, receipt = self._ledger, self._ledger.receipt
        try:
            receipt.owner = new_owner()
            ledger.enter("running")
            while receipt.open and receipt.image_id == self._workspace.sandbox.image_id:
                if self._workspace.cancel.is_set():
                    raise interrupted()
                bank = self._bank_place.read()
                facts = gather_facts(receipt, bank, self._workspace.git, self._destination, self._verifier.settings())
                self._take(next_step(receipt, bank, facts), bank)
        except BaseException as error:
            self._workspace.close()  # it frees the disk space that was held for recording this
            ledger.stop(as_stop(error), self._fingerprint())
            ledger.close()
            if not isinstance(error, Exception):
                raise

    def _take(self, step: steps.Step, bank: Bank) -> None:
        receipt, writer = self._ledger.receipt, steps.writer_of(step)
        log.debug("step %s", step)
        match step:
            case steps.Rebuild():
                self._committer.rebuild()
            case steps.FinishLanding():
                self._committer.finish_landing()
            case steps.Shelve():
                self._committer.shelve()
            case steps.RunBaseline():
                self._verifier.run_baseline()
            case steps.CommitPlan():
                commit_plan(receipt, self._workspace.objects, self._committer)
            case steps.AddDependencies():
                add_dependencies(receipt, self._workspace.objects, self._committer, self._extend)
            case steps.RunRow(row):
                self._rows.run(row, bank)
            case steps.OpenReview(milestone):
                self._findings.open_review(milestone, bank)
            case steps.RunReview(milestone, iteration):
                self._reviews.run(
                    milestone, iteration, bank, lambda: self._closure.start_checks_ahead(milestone, iteration, bank)
                )
            case steps.FixFindings():
                assert writer
                self._findings.fix(writer, bank)
            case steps.StopReview(milestone):
                self._findings.stop(milestone, bank)
            case steps.CloseMilestone():
                assert writer
                self._closure.close(writer, bank)
                retain_summary(self._ledger, writer.milestone, self._references, self._workspace.cancel)
            case steps.VerifyHead():
                self._verifier.verify_head(Readiness(receipt, bank).existing_checks())
            case steps.Complete():
                if len(self._ledger.told()) > self._ledger.heard_by_a_model():
                    self._ledger.record(Notice(text="Your last message came after the model's last request."))
                self._ledger.enter("completed")
            case _:
                raise stop_for(step, receipt)

    def _fingerprint(self) -> str:
        """The working copy's tree, by which a later launch can tell that nothing has touched it."""
        with contextlib.suppress(Refusal, Stop, OSError):
            if self._ledger.recorded_work() is None and not in_flight(self._ledger.journal.events):
                return self._workspace.work_tree()
        return ""
