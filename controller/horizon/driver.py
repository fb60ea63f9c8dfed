"""Takes the steps that `next_step` chooses. Every command that runs a horizon ends here."""

import contextlib
import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ...errors import Refusal, Stop, interrupted
from ...receipts.events import CheckEnded, CheckStarted, Notice
from ...receipts.evidence import CheckRun, Phase
from ...receipts.ledger import Ledger, in_flight
from ...receipts.plan import ReferenceServer, RowId
from ...receipts.receipt import Review
from ..agent.loop import Loop
from ..agent.meter import Meter
from ..agent.providers.provider import Provider
from ..agent.references import Lookups
from ..bank.memory_bank import code_differs, read_commit
from ..evidence.checker import Watcher
from ..stops import as_stop
from ..workspace import Workspace
from .agenda import Agenda
from .bank_agenda import agenda_of
from .briefs import Briefs
from .closure import Closure, retain_summary, verify_head
from .committer import Committer
from .machine import Do, Facts, Step, next_step, stop_for
from .opening import Extend, add_dependencies, commit_plan, run_baseline
from .review import Reviewers, fix_findings, open_review, stop_review
from .worker import Worker, run_row

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Recorder(Watcher):
    """Puts the checks in the journal, and under the horizon's clock."""

    ledger: Ledger
    meter: Meter

    def seconds_left(self) -> float:
        return self.meter.seconds_left

    def check_clock(self) -> None:
        self.meter.check_clock()

    def started(self, name: str, phase: Phase) -> None:
        self.ledger.record(CheckStarted(name=name, phase=phase))

    def ended(self, run: CheckRun | None) -> None:
        self.ledger.record(CheckEnded(run=run))


class Driver:
    def __init__(
        self,
        ledger: Ledger,
        workspace: Workspace,
        provider: Provider,
        extend: Extend,
        references: Sequence[ReferenceServer],
    ) -> None:
        receipt, journal = ledger.receipt, ledger.journal
        self._ledger = ledger
        self._workspace = workspace
        self._extend = extend
        self._references = references
        self._bank_at = functools.lru_cache(1)(partial(read_commit, workspace.git))
        meter = Meter(receipt.plan.limits, journal, receipt.approved_at.timestamp(), receipt.spent_elsewhere)
        loop = Loop(
            provider,
            journal,
            meter,
            workspace.cancel,
            ledger.save,
            ledger.told,
            Lookups(references, journal, workspace),
        )
        briefs = Briefs(receipt.plan, workspace, provider.settings.max_history_chars)
        workspace.checker.watcher = _Recorder(ledger, meter)
        workspace.checker.recall(event.run for event in journal.events if isinstance(event, CheckEnded) and event.run)
        self._committer = Committer(ledger, workspace)
        self._worker = Worker(ledger, loop, briefs)
        self._reviewers = Reviewers(ledger, workspace, loop, briefs)
        self._closure = Closure(ledger, workspace, self._committer, loop, briefs)

    def drive(self) -> None:
        """Take steps until the horizon completes, stops or gets another image. The receipt says which."""
        ledger, workspace = self._ledger, self._workspace
        try:
            ledger.start(workspace.sandbox.engine.owner)
            while ledger.receipt.open and ledger.receipt.image_id == workspace.sandbox.image.id:
                if workspace.cancel.is_set():
                    raise interrupted()
                agenda = agenda_of(ledger.receipt, self._bank_at(ledger.receipt.head))
                self._take(next_step(agenda, self._facts(agenda)), agenda)
        except BaseException as error:
            workspace.containers.close()  # it frees the disk space that was held for recording this
            ledger.stop(as_stop(error), self._fingerprint())
            ledger.close()
            if not isinstance(error, Exception):
                raise

    def _take(self, step: Step, agenda: Agenda) -> None:
        ledger, workspace, committer = self._ledger, self._workspace, self._committer
        milestone, iteration = step.milestone, step.iteration
        log.debug("step %s", step)
        match step.do:
            case Do.REBUILD:
                committer.rebuild()
            case Do.FINISH_LANDING:
                committer.finish_landing()
            case Do.SHELVE:
                committer.shelve()
            case Do.RUN_BASELINE:
                run_baseline(ledger, workspace.checker)
            case Do.COMMIT_PLAN:
                commit_plan(agenda, workspace.objects, committer)
            case Do.ADD_DEPENDENCIES:
                add_dependencies(agenda, workspace.objects, committer, self._extend)
            case Do.RUN_ROW:
                run_row(RowId(milestone=milestone, item=step.item), agenda, workspace, self._worker, committer)
            case Do.OPEN_REVIEW:
                open_review(milestone, agenda, committer)
            case Do.RUN_REVIEW:
                meanwhile = partial(self._closure.start_checks_ahead, milestone, iteration, agenda)
                self._reviewers.review(milestone, iteration, agenda, meanwhile)
            case Do.FIX_FINDINGS:
                fix_findings(ledger.receipt.review_of(milestone), agenda, workspace, self._worker, committer)
            case Do.STOP_REVIEW:
                stop_review(ledger.receipt.review_of(milestone), agenda, committer)
            case Do.CLOSE_MILESTONE:
                self._closure.close(milestone, agenda)
                retain_summary(ledger, milestone, self._references, workspace.cancel)
            case Do.VERIFY_HEAD:
                verify_head(ledger, workspace.checker, agenda.existing_checks())
            case Do.COMPLETE:
                if len(ledger.told()) > ledger.heard_by_a_model():
                    ledger.record(Notice(text="Your last message came after the model's last request."))
                ledger.end("completed")
            case _:
                raise stop_for(step, agenda)

    def _facts(self, agenda: Agenda) -> Facts:
        receipt, git = agenda.receipt, self._workspace.git
        still_open = [planned.id for planned in agenda.proposal.milestones if not receipt.progress(planned.id).closed]
        reviews = filter(None, map(receipt.last_review, still_open))
        return Facts(
            branch_moved=self._committer.destination.tip() != receipt.head,
            outdated_reviews=[review.milestone for review in reviews if self._is_outdated(review, agenda)],
            closed_elsewhere=[name for name in still_open if agenda.was_closed_elsewhere(git, name)],
        )

    def _is_outdated(self, review: Review, agenda: Agenda) -> bool:
        git, head = self._workspace.git, agenda.receipt.head
        settings = [self._workspace.checker.setting(check) for check in agenda.proposal.checks]
        if any(run.setting not in settings for run in review.checks):
            return True
        return review.head != head and (
            code_differs(git, agenda.bank, review.head, head) or agenda.has_changed_since(git, review)
        )

    def _fingerprint(self) -> str:
        """The working copy's tree, by which a later launch can tell that nothing has touched it."""
        with contextlib.suppress(Refusal, Stop, OSError):
            if self._ledger.recorded_work() is None and not in_flight(self._ledger.journal.events):
                return self._workspace.work_tree()
        return ""
