"""Going on with a horizon that has stopped: unasked where that is safe, or in the way that a person chooses."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, get_args

from ...errors import Exit, Stop, bad_usage
from ...receipts.events import CallEnded, Notice
from ...receipts.ledger import Ledger, state_event
from ...receipts.lock import launcher_lock
from ...receipts.plan import digest_of, uses_bank
from ...receipts.receipt import Receipt
from ...sandbox.git.repository import Repository
from ...sandbox.git.working_copy import WorkingCopy
from ..agent.briefs.project import pinned_texts
from ..horizon.committer import destination_of
from ..horizon.recovery import Recovery, StopReport
from ..limits import USER_ONLY
from ..text import bullets, clip, joined, section
from .options import Controls, LaunchOptions, PlanOptions
from .projects import Where, find_receipt, move_settings, project_root
from .run import Outcome, abandon, go_on
from .wiring import open_run

Way = Literal["continue", "set-aside", "waive", "abandon"]


class Seen(NamedTuple):
    """A person's manual evidence."""

    passed: bool
    text: str


@contextmanager
def held(project: Where, receipt: str | None, controls: Controls) -> Iterator[Ledger]:
    """An open horizon, with the project's lock, so that nothing changes between looking and acting."""
    root = project_root(project)
    with (
        launcher_lock(root),
        closing(Ledger(find_receipt(root, receipt, open_only=True), controls.listeners)) as ledger,
    ):
        if (old_place := ledger.receipt.project) != str(root):
            move_settings(Path(old_place), root)
            ledger.follow_project(root)
            ledger.record(Notice(text=f"The project has moved from {old_place}, and its horizon with it."))
        try:
            yield ledger
        except Stop as stop:
            stop.fix += f"\nNext: {ledger.receipt.command(stop.next_words)}" if stop.next_words else ""
            raise


def copy_of(ledger: Ledger) -> WorkingCopy:
    return WorkingCopy(ledger.folder, Repository(Path(ledger.receipt.project)), ledger.receipt.plan.branch)


def resume(
    project: Where,
    receipt: str | None = None,
    launch: LaunchOptions | None = None,
    controls: Controls | None = None,
    *,
    evidence: Mapping[str, Seen | str] | Callable[[str], Seen | None] | None = None,
    acknowledge_actions: bool | Callable[[Receipt], bool] = False,
) -> Outcome:
    """Go on from a proved checkpoint. `evidence` says what a person saw, for each subject that is due.

    Plain text is a pass. Either answer may be a function, which is asked only where the horizon waits for it.
    """
    launch, controls = launch or LaunchOptions(), controls or Controls()
    with held(project, receipt, controls) as ledger, open_run(Path(ledger.receipt.project), launch, controls) as run:
        recovery = Recovery(ledger, copy := copy_of(ledger))
        recovery.reopen_copy()
        if not recovery.prove_checkpoint():
            ledger.record(state_event(ledger.receipt).model_copy(update={"exit": int(Exit.REVIEW)}))
            return Outcome(ledger.receipt, needs_recovery=True)
        # What is given after the branch has moved would be about other code.
        is_current = destination_of(run.repository, ledger.receipt).tip() == ledger.receipt.head
        waits_for = ledger.receipt.stopped.waits_for if ledger.receipt.stopped and is_current else ""
        if waits_for == "baseline":
            ledger.pass_baseline("accepted")
        elif waits_for == "evidence":
            _take_evidence(ledger, evidence if callable(evidence) else (evidence or {}).get, run.repository.user)
        elif waits_for == "actions" and ledger.receipt.actions_due():
            agreed = acknowledge_actions(ledger.receipt) if callable(acknowledge_actions) else acknowledge_actions
            for action in ledger.receipt.actions_due() if agreed else ():
                ledger.add_evidence("external_action", "", action, f"acknowledged: {action}", by=run.repository.user)
        return go_on(run, ledger, copy)


def _take_evidence(ledger: Ledger, seen_of: Callable[[str], Seen | str | None], user: str) -> None:
    receipt = ledger.receipt
    reviewed = (planned.id for planned in receipt.plan.proposal.milestones if receipt.last_review(planned.id))
    milestone = next((name for name in reviewed if receipt.evidence_due(name)), "")
    for subject in receipt.evidence_due(milestone) if milestone else ():
        seen = Seen(True, given) if isinstance(given := seen_of(subject), str) else given
        if seen and not seen.passed:
            ledger.fail_evidence(milestone, subject, seen.text or "They gave no details.", by=user)
            return
        if seen and seen.text:
            ledger.add_evidence("manual", milestone, subject, seen.text, by=user)


class StoppedHorizon:
    """To show a person the `report` of a stop, and then `recover` from just that. Inside `with` it holds the lock."""

    def __init__(
        self,
        project: Where,
        receipt: str | None = None,
        launch: LaunchOptions | None = None,
        controls: Controls | None = None,
    ) -> None:
        self._launch = launch or LaunchOptions()
        self._controls = controls or Controls()
        self._held = held(project, receipt, self._controls)

    def __enter__(self) -> Self:
        self.ledger = self._held.__enter__()
        return self

    def __exit__(self, *raised: Any) -> None:
        self._held.__exit__(*raised)

    @property
    def receipt(self) -> Receipt:
        return self.ledger.receipt

    def report(self, *, to_abandon: bool = False) -> StopReport:
        recovery = Recovery(self.ledger, copy := copy_of(self.ledger))
        if copy.exists or not to_abandon:
            recovery.reopen_copy()
        return recovery.report()

    def digest(self, way: Way, report: StopReport) -> str:
        """What an approval of this way covers. A way that is not open is refused."""
        _require_possible(way, report)
        return digest_of({"receipt": self.receipt.id, "way": way, "shown": ascii(asdict(report))})

    def recover(self, way: Way, report: StopReport, reason: str = "") -> Outcome:
        """A waiver needs its `reason`."""
        _require_possible(way, report)
        ledger, copy = self.ledger, copy_of(self.ledger)
        if way == "abandon":
            return abandon(ledger, copy.repository, self._controls)
        if way == "waive" and not reason.strip():
            raise bad_usage("A waiver needs a reason.", "Say why you overrule the findings.")
        with open_run(copy.repository.root, self._launch, self._controls) as run:
            if way == "continue":
                Recovery(ledger, copy).go_on(report)
            else:
                Recovery(ledger, copy).set_aside(report, way)
            if way == "waive" and (review := report.open_review):
                ledger.add_evidence("waiver", review.milestone, str(review.iteration), reason, by=run.repository.user)
            return go_on(run, ledger, copy)


def _require_possible(way: Way, report: StopReport) -> None:
    if way not in get_args(Way):
        raise bad_usage(f"There is no way {way!r}.", "Choose continue, set-aside, waive or abandon.")
    if way == "waive" and not report.can_be_waived:
        cause = "There are no review findings to waive; a failing check cannot be waived."
        raise bad_usage(cause, "Use `--continue`, or change the check with `tabilet amend`.")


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


def options_to_replan(ledger: Ledger, report: StopReport, wish: str) -> PlanOptions:
    """For a new horizon that takes this one's place once it is confirmed."""
    receipt, plan = ledger.receipt, ledger.receipt.plan
    events = ledger.journal.events
    failures = [event.text for event in events if isinstance(event, CallEnded) and event.gate_failure]
    account = joined(
        section("Its plan", plan.proposal.model_dump_json(exclude_defaults=True, exclude={"files"})),
        section("Committed, and not to be done again", bullets(commit.subject for commit in receipt.standing_commits)),
        section("Why it stopped", receipt.stopped.reason if receipt.stopped else ""),
        section("The last failure", clip(failures[-1], 6000) if failures else ""),
        section("Uncommitted work, which the new rows start without", clip(report.partial_diff, 12_000)),
        section("What the user said", bullets([*plan.answers, *ledger.told()])),
    )
    is_in_the_bank = uses_bank(plan.operation) and (receipt.plan_committed or not plan.diff)
    return PlanOptions(
        request=joined(plan.request or plan.proposal.title, wish and f"An attempt at this stopped. Now: {wish}"),
        operation="propose" if is_in_the_bank else plan.operation,
        image=plan.image,
        shares=plan.shares,
        limits={name: value for name in USER_ONLY if (value := getattr(plan.limits, name))},
        notes=pinned_texts(plan, ledger.folder) | {"The attempt that stopped": account},
        allow_dirty=True,  # like every other way on, it leaves the user's own changes alone
        replaces=receipt.id,
        claim=plan.claim.remote if plan.claim else None,
    )
