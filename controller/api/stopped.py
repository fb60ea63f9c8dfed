"""What can be done with a horizon that has stopped: resume it, recover it, or change its terms."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, Self

from ...errors import Exit, Stop
from ...install.environments import Environments
from ...install.leftovers import remove_copies
from ...install.packing import installed_of
from ...install.sandboxes import as_granted
from ...receipts.events import CallEnded, Notice
from ...receipts.lock import launcher_lock
from ...receipts.plan import Plan, digest_of
from ...receipts.receipt import HumanEvidence
from ...receipts.settings import load_settings, save_settings
from ...sandbox.engine import Engine
from ...sandbox.pool import empty_pool
from ...sandbox.probe import missing_programs
from ...sandbox.repository import Repository
from ...sandbox.seams import Destination
from ...sandbox.working_copy import WorkingCopy
from ..briefing.documents import pinned_texts
from ..horizon import amendments
from ..horizon.amendments import Changes
from ..horizon.ledger import state_event
from ..horizon.recovery import Recovery, StopReport
from ..limits import USER_ONLY
from ..planning.terms import is_projects_own, term_faults
from ..text import bullets, clip, joined, section
from .claiming import release_claim
from .launch import Launch, destination_of, notify, open_ledger
from .options import Controls, LaunchOptions, PlanOptions
from .projects import Where, find_receipt, follow_move, project_root
from .results import Outcome

__all__ = ["Changes", "Revision", "StopReport", "StoppedHorizon", "Way", "amend", "extend_limit", "recover", "resume"]
Way = Literal["continue", "set-aside", "waive", "abandon"]


@dataclass(frozen=True)
class Revision:
    """A changed plan that awaits approval."""

    plan: Plan
    changes: list[str]
    tracked: list[str]
    raises_a_limit: bool = False

    @property
    def digest(self) -> str:
        return digest_of(self.plan.document())


class StoppedHorizon:
    """Inside `with` it holds the project's lock, so that nothing changes between looking and acting."""

    def __init__(
        self,
        project: Where,
        receipt: str | None = None,
        launch: LaunchOptions | None = None,
        controls: Controls | None = None,
    ) -> None:
        self._project = project_root(project)
        self._wanted = receipt
        self._options = launch or LaunchOptions()
        self._controls = controls or Controls()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(launcher_lock(self._project))
            self.receipt = find_receipt(self._project, self._wanted, open_only=True)
            old_place = follow_move(self.receipt, self._project)
            self._ledger = stack.enter_context(closing(open_ledger(self.receipt, self._controls)))
            if old_place:
                self._ledger.record(Notice(text=f"The project has moved from {old_place}, and its horizon with it."))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._stack.close()
        if isinstance(error, Stop) and error.next_words:
            error.fix += f"\nNext: {self.receipt.command(error.next_words)}"

    @cached_property
    def _copy(self) -> WorkingCopy:
        return WorkingCopy(self._ledger.folder, Repository(self._project), self.receipt.plan.branch)

    @cached_property
    def _branch(self) -> Destination:
        return destination_of(self._copy.repository, self.receipt)

    @cached_property
    def _recovery(self) -> Recovery:
        return Recovery(self._ledger, self._copy, self._branch)

    @cached_property
    def _launch(self) -> Launch:
        return self._stack.enter_context(Launch(self._project, self._options, self._controls))

    def connect(self) -> None:
        """Check the provider's settings and the engine now, before a person is asked anything."""
        _ = self._launch

    def can_resume(self) -> bool:
        """If not, the receipt says why, and the listeners hear its state."""
        self.connect()
        self._recovery.reopen_copy()
        if self._recovery.prove_checkpoint():
            return True
        self._ledger.record(state_event(self.receipt).model_copy(update={"exit": int(Exit.REVIEW)}))
        return False

    @property
    def _waits_for(self) -> str:
        """What is given after the branch has moved would be about other code."""
        is_current = self.receipt.stopped and self._branch.tip() == self.receipt.head
        return self.receipt.stopped.waits_for if self.receipt.stopped and is_current else ""

    def evidence_due(self) -> list[tuple[str, str]]:
        """Each milestone and subject for which a person must now say what they saw."""
        receipt = self.receipt
        reviewed = [
            m.id for m in receipt.plan.proposal.milestones if receipt.last_review(m.id) and receipt.evidence_due(m.id)
        ]
        due = [(name, subject) for name in reviewed[:1] for subject in receipt.evidence_due(name)]
        return due if self._waits_for == "evidence" else []

    def give_evidence(self, milestone: str, subject: str, seen: str) -> None:
        user = self._copy.repository.user
        self._ledger.add_evidence(
            HumanEvidence(kind="manual", milestone=milestone, subject=subject, text=seen, by=user)
        )

    def actions_due(self) -> list[str]:
        return self.receipt.actions_due() if self._waits_for == "actions" else []

    def acknowledge_actions(self) -> None:
        user = self._copy.repository.user
        for action in self.actions_due():
            self._ledger.add_evidence(
                HumanEvidence(kind="external_action", subject=action, text=f"acknowledged: {action}", by=user)
            )

    def go_on(self) -> Outcome:
        """Only after `can_resume` has said yes."""
        if self._waits_for == "baseline":
            self.receipt.baseline = "accepted"
        return self._launch.go_on(self._ledger, self._copy)

    def report(self, *, to_abandon: bool = False) -> StopReport:
        if self._copy.exists or not to_abandon:
            self._recovery.reopen_copy()
        return self._recovery.report()

    def check_way(self, way: Way, report: StopReport) -> None:
        if way not in ("continue", "set-aside", "waive", "abandon"):
            raise Stop(Exit.USAGE, f"There is no way {way!r}.", "Choose continue, set-aside, waive or abandon.")
        if way == "waive" and not report.can_be_waived:
            cause = "There are no review findings to waive; a failing check cannot be waived."
            raise Stop(Exit.USAGE, cause, "Use `--continue`, or change the check with `tabilet amend`.")
        if way != "abandon":  # that needs neither an engine nor a provider
            self.connect()

    def recover(self, way: Way, report: StopReport, reason: str = "") -> Outcome:
        """Act on the report that a person has seen. A waiver needs its `reason`."""
        self.check_way(way, report)
        if way == "abandon":
            self._recovery.abandon()
            remove_copies(self._ledger.folder)
            release_claim(self._copy.repository, self.receipt, partial(notify, self._controls))
            return Outcome(self.receipt)
        if way == "waive" and not reason.strip():
            raise Stop(Exit.USAGE, "A waiver needs a reason.", "Say why you overrule the findings.")
        if way == "continue":
            self._recovery.go_on(report)
        else:
            self._recovery.set_aside(report, way)
        if way == "waive" and (review := report.open_review):
            user = self._copy.repository.user
            waiver = HumanEvidence(
                kind="waiver", milestone=review.milestone, subject=str(review.iteration), text=reason, by=user
            )
            self._ledger.add_evidence(waiver)
        return self._launch.go_on(self._ledger, self._copy)

    def options_to_replan(self, report: StopReport, wish: str) -> PlanOptions:
        """For a new horizon that takes this one's place once it is confirmed."""
        receipt, plan = self.receipt, self.receipt.plan
        events = self._ledger.journal.events
        failures = [event.text for event in events if isinstance(event, CallEnded) and event.gate_failure]
        account = joined(
            section("Its plan", plan.proposal.model_dump_json(exclude_defaults=True, exclude={"files"})),
            section("Committed, and not to be done again", bullets(commit.subject for commit in receipt.commits)),
            section("Why it stopped", receipt.stopped.reason if receipt.stopped else ""),
            section("The last failure", clip(failures[-1], 6000) if failures else ""),
            section("Uncommitted work, which the new rows start without", clip(report.partial_diff, 12_000)),
            section("What the user said", bullets([*plan.answers, *self._ledger.told()])),
        )
        return PlanOptions(
            request=joined(plan.request or plan.proposal.title, wish and f"An attempt at this stopped. Now: {wish}"),
            operation="do"
            if plan.keeps_bank_private
            else "propose"
            if receipt.plan_committed or not plan.diff
            else plan.operation,
            image=plan.image,
            shares=plan.shares,
            limits={name: value for name in USER_ONLY if (value := getattr(plan.limits, name))},
            notes=pinned_texts(plan, self._ledger.folder) | {"The attempt that stopped": account},
            allow_dirty=True,  # like every other way on, it leaves the user's own changes alone
            replaces=receipt.id,
            claim=plan.claim.remote if plan.claim else None,
        )

    def with_raised_limit(self, name: str, value: str) -> Revision:
        plan, change = amendments.with_raised_limit(self.receipt, name, value)
        return Revision(plan, [change], [], raises_a_limit=True)

    def with_changes(self, changes: Changes) -> Revision:
        repository, head = self._copy.repository, self.receipt.head
        tracked = repository.git.files(head) if repository.git.has(head) else []
        changes = replace(changes, shares=repository.check_shares(changes.shares))
        with ExitStack() as stack:
            needs_engine = changes.checks or changes.prepare or changes.image or changes.dependencies or changes.sandbox
            engine = (
                stack.enter_context(Engine(self._options.engine_socket, self._controls.cancel))
                if needs_engine
                else None
            )
            image_id = engine.image(changes.image).id if engine and changes.image else ""
            if engine and changes.sandbox:
                changes = replace(changes, sandbox=as_granted(engine, changes.sandbox))
            if engine and changes.dependencies:
                environments = Environments(engine, repository, lambda _: None)
                image = engine.image(image_id or self.receipt.image_id)
                if fault := environments.dependency_fault(image, changes.dependencies):
                    raise Stop(
                        Exit.USAGE, fault, "Add it yourself, commit, rebuild the image, and amend with `--image`."
                    )
            plan, said = amendments.amended_plan(self.receipt, changes, image_id)
            if faults := term_faults(plan.proposal, plan.shares, tracked, approved=True):
                raise Stop(Exit.USAGE, "\n".join(faults), "Correct the amendment.")
            if engine:
                self._require_programs(engine, plan)
        return Revision(plan, said, tracked)

    def _require_programs(self, engine: Engine, plan: Plan) -> None:
        commands = [plan.proposal.prepare, *(check.argv for check in plan.proposal.checks)]
        programs = [argv[0] for argv in commands if argv and not is_projects_own(argv[0])]
        image = engine.image(self.receipt.image_id if plan.image_id == self.receipt.plan.image_id else plan.image_id)
        with empty_pool(engine, image, self._ledger.folder, installed_of(engine, image)) as pool:
            if missing := missing_programs(pool, programs):
                cause = f"The image {plan.image} has no program {missing[0]!r}."
                raise Stop(Exit.USAGE, cause, "Nothing was changed. Choose another command, or another `--image`.")

    def approve(self, revision: Revision) -> Outcome:
        if revision.raises_a_limit:
            amendments.extend(self._ledger, revision.plan, revision.changes[0])
            return Outcome(self.receipt)
        before = self.receipt.plan.proposal.checks
        amendments.amend(self._ledger, revision.plan, revision.changes)
        # The next plan should not repeat a mistake that the user has corrected.
        if corrected := [
            check for check in revision.plan.proposal.checks if check not in before and not check.provided_by
        ]:
            saved = load_settings(self._project)
            saved.remember(corrected)
            save_settings(self._project, saved)
        return Outcome(self.receipt)


def resume(
    project: Where,
    receipt: str | None = None,
    launch: LaunchOptions | None = None,
    controls: Controls | None = None,
    *,
    evidence: Mapping[str, str] | None = None,
    acknowledge_actions: bool = False,
) -> Outcome:
    """Go on from a proved checkpoint. `evidence` says what a person saw, for each subject that is due."""
    with StoppedHorizon(project, receipt, launch, controls) as stopped:
        if not stopped.can_resume():
            return Outcome(stopped.receipt, needs_recovery=True)
        for milestone, subject in stopped.evidence_due():
            if seen := (evidence or {}).get(subject):
                stopped.give_evidence(milestone, subject, seen)
        if acknowledge_actions:
            stopped.acknowledge_actions()
        return stopped.go_on()


def recover(
    project: Where,
    way: Way,
    receipt: str | None = None,
    launch: LaunchOptions | None = None,
    controls: Controls | None = None,
    *,
    reason: str = "",
) -> Outcome:
    """Take one of the ways on. The call is the confirmation."""
    with StoppedHorizon(project, receipt, launch, controls) as stopped:
        return stopped.recover(way, stopped.report(to_abandon=way == "abandon"), reason)


def extend_limit(project: Where, name: str, value: float, receipt: str | None = None) -> Outcome:
    with StoppedHorizon(project, receipt) as stopped:
        return stopped.approve(stopped.with_raised_limit(name, str(value)))


def amend(project: Where, changes: Changes, receipt: str | None = None, launch: LaunchOptions | None = None) -> Outcome:
    with StoppedHorizon(project, receipt, launch) as stopped:
        return stopped.approve(stopped.with_changes(changes))
