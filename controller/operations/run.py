"""From an approved plan to its receipt, and from there to the horizon's end or its next stop."""

import shlex
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass

from ...errors import Exit, Stop, not_ready, stale
from ...images.recipe import OUTDATED, is_outdated
from ...images.stacks.committed import Committed
from ...receipts import store
from ...receipts.events import StateChanged
from ...receipts.ledger import Ledger, erase, state_event
from ...receipts.plan import Plan, PlanFile
from ...receipts.receipt import Receipt, State
from ...sandbox.git.repository import Repository
from ...sandbox.git.working_copy import WorkingCopy
from ..agent.briefs.project import keep_texts
from ..delivery.claims import hold_claim, release_claim
from ..horizon.driver import Driver
from ..horizon.recovery import Recovery
from ..workspace import Workspace
from .gc import PLANNING_OWNER, remove_copies
from .options import Controls
from .wiring import Run, Setting, open_workspace, terms_of


@dataclass(frozen=True)
class Outcome:
    """A stop is a result, not an error: the receipt says what happened, and `next_command` how to go on."""

    receipt: Receipt
    # True where `resume` did not start, because a person must look first.
    needs_recovery: bool = False

    @property
    def state(self) -> State:
        return self.receipt.state

    @property
    def exit(self) -> Exit:
        if self.needs_recovery:
            return Exit.REVIEW
        return Exit(self.receipt.stopped.exit) if self.receipt.stopped else Exit.OK

    @property
    def event(self) -> StateChanged:
        return state_event(self.receipt)

    @property
    def reason(self) -> str:
        return self.receipt.stopped.reason if self.receipt.stopped else ""

    @property
    def next_command(self) -> str:
        return self.receipt.command(self.receipt.stopped.next_words) if self.receipt.stopped else ""


def require_fresh(run: Run, plan: Plan) -> None:
    """What was shown must still be what there is."""
    image = run.engine.find_image(plan.image) or run.engine.image(plan.image_id)
    for what, planned, found in (
        ("branch", plan.branch, run.repository.branch()),
        ("base commit", plan.base, run.repository.tip(plan.branch)),
        ("image ID", plan.image_id, image.id),
    ):
        if found != planned:
            cause = f"The approval is stale: the {what} was {planned or 'none'} and is now {found or 'none'}."
            raise stale(cause, "Nothing was changed. Plan again, with the same command.")


def new_receipt(run: Run, approved: PlanFile, workspace: Workspace, replaces: str = "") -> Receipt:
    return Receipt(
        id=workspace.folder.name,
        project=str(run.repository.root),
        owner=run.engine.owner,
        digest=approved.digest,
        approved=approved.document,
        head=approved.plan.base,
        usage=approved.planning.spending(),
        replaces=replaces,
    )


def start(run: Run, receipt: Receipt, texts: Mapping[str, str], workspace: Workspace) -> Outcome:
    """Store the receipt of a confirmed plan, and only then act on it."""
    run.provider.ready_wire()
    workspace.set_terms(terms_of(receipt.plan), receipt.plan.limits.max_command_seconds)
    workspace.settled_copy().refresh_index()
    keep_texts(texts, workspace.folder)
    with closing(Ledger(receipt, run.controls.listeners)) as ledger:
        ledger.save()
        (workspace.folder / PLANNING_OWNER).unlink()
        try:
            _take_its_place(run, receipt)
        except Stop as stop:
            if stop.code == Exit.LOCKED:  # the claim is another's
                erase(receipt.id)
            else:
                stop.fix += f"\nNext: {receipt.command('resume')}"
            raise
        return _drive(run, ledger, workspace)


def go_on(run: Run, ledger: Ledger, copy: WorkingCopy) -> Outcome:
    _take_its_place(run, ledger.receipt)
    with _reopened(run, ledger.receipt, copy) as workspace:
        run.provider.ready_wire()
        return _drive(run, ledger, workspace)


def _take_its_place(run: Run, receipt: Receipt) -> None:
    """Safe to repeat: the claim, and then the end of the horizon that this one replaces."""
    hold_claim(run.repository, receipt)
    for old in store.readable(receipt.replaces) if receipt.replaces else ():
        if old.open:
            with closing(Ledger(old)) as ledger:
                abandon(ledger, run.repository, run.controls)


def abandon(ledger: Ledger, repository: Repository, controls: Controls) -> Outcome:
    """It needs no engine. Partial work is kept under a ref."""
    copy = WorkingCopy(ledger.folder, repository, ledger.receipt.plan.branch)
    if copy.exists:
        copy.clear_leftovers()
    Recovery(ledger, copy).abandon()
    remove_copies(ledger.folder)
    release_claim(repository, ledger.receipt, controls.notify)
    return Outcome(ledger.receipt)


def _reopened(run: Run, receipt: Receipt, copy: WorkingCopy) -> AbstractContextManager[Workspace]:
    amend = receipt.command(f"amend --image {shlex.quote(receipt.plan.image)}")
    if not (image := run.engine.find_image(receipt.image_id)):
        raise not_ready(f"The approved image {receipt.image_id} is gone.", f"Load it again, or run `{amend}`.")
    if copy.git.has(receipt.head) and is_outdated(image, Committed(copy.git, receipt.head)):
        run.controls.notify(f"{OUTDATED} Run `tabilet image build`, then `{amend}`.")
    setting = Setting.of(receipt.plan, image.id)
    return open_workspace(run.engine, copy, receipt.head, setting, run.provider.settings.max_tool_output)


def _drive(run: Run, ledger: Ledger, workspace: Workspace) -> Outcome:
    run.engine.after_exit.callback(lambda: None if ledger.receipt.open else remove_copies(ledger.folder))
    # A plan may come from a file, so it can start only servers that the user's own settings name.
    references = [server for server in ledger.receipt.plan.references if server in run.saved.references]
    with ExitStack() as later_workspaces:
        while True:
            Driver(ledger, workspace, run.provider, run.environments.extend, references).drive()
            if ledger.receipt.state != "running":
                release_claim(run.repository, ledger.receipt, run.controls.notify)
                return Outcome(ledger.receipt)
            try:  # packages were added, so it goes on in the image that holds them
                workspace.close()
                run.environments.adopt_if_current(run.engine.image(ledger.receipt.image_id))
                workspace = later_workspaces.enter_context(_reopened(run, ledger.receipt, workspace.objects))
            except Stop as stop:
                ledger.stop(stop, workspace.work_tree())
                return Outcome(ledger.receipt)
