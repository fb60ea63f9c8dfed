"""What every command that runs a horizon sets up first, and how each of them ends."""

import shlex
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ...errors import Exit, Stop
from ...install.bundles import verify_bundles
from ...install.doctor import saved_shares
from ...install.leftovers import PLANNING_OWNER, remove_abandoned_drafts
from ...receipts import store
from ...receipts.audit import Audit
from ...receipts.events import Listener
from ...receipts.lock import launcher_lock
from ...receipts.plan import Plan
from ...receipts.receipt import Receipt
from ...receipts.settings import load_settings
from ...receipts.state import horizon_folder, make_private, state_folder, write_private
from ...sandbox.engine import Engine, Image
from ...sandbox.hazards import remove
from ...sandbox.probe import probe_sandbox
from ...sandbox.repository import Repository
from ...sandbox.working_copy import WorkingCopy
from ..cli.options import LaunchFlags
from ..horizon.horizon import Horizon
from ..horizon.ledger import Ledger
from ..horizon.machine import drive
from ..providers.provider import Provider
from ..providers.settings import read_settings
from ..stops import undisturbed
from ..tools.workspace import Workspace
from ..views.progress import Progress, json_event
from ..views.screen import Screen
from ..views.summary import show_summary


def listeners(screen: Screen, receipt: Receipt | None = None) -> list[Listener]:
    found: list[Listener] = [Progress(screen, receipt)]
    if screen.as_json:
        found.append(lambda event: screen.emit(json_event(event)))
    if receipt:
        found.append(Audit(receipt, lambda gap: screen.note(gap, "yellow")))
    return found


@contextmanager
def stopped_horizon(project: Path, receipt_id: str | None, screen: Screen) -> Iterator[Ledger]:
    """An open horizon's ledger, under the launcher lock."""
    with launcher_lock(project):
        receipt = store.find(project, receipt_id)
        with closing(Ledger(receipt, listeners(screen, receipt))) as ledger:
            try:
                yield ledger
            except Stop as stop:
                stop.mend += f"\nNext: {receipt.command(stop.then)}" if stop.then else ""
                raise


class Launch(ExitStack):
    """The provider, repository and engine, checked in that order before any request. The caller holds the lock."""

    def __init__(self, project: Path, flags: LaunchFlags, screen: Screen) -> None:
        super().__init__()
        self.project, self.screen = project, screen
        self.saved = load_settings(project)
        self.provider = Provider(read_settings(vars(flags), self.saved))
        if state_folder().is_relative_to(project):
            cause = f"The state folder {state_folder()} is inside the project."
            raise Stop(Exit.SETUP, cause, "Set XDG_STATE_HOME to a folder outside it.")
        self.repository = Repository(project)
        self.repository.check_shape()
        self.engine = self.enter_context(Engine(flags.engine_socket))
        self.callback(screen.end_live)

    def __exit__(self, *details: object) -> None:
        with undisturbed():
            super().__exit__(None, None, None)

    def new_workspace(self, image: Image, shares: Sequence[str] | None) -> Workspace:
        """A fresh copy of the branch, with these shares or else the saved ones. Without a receipt, it is removed."""
        shares = saved_shares(self.repository, self.saved) if shares is None else self.repository.check_shares(shares)
        verify_bundles()
        remove_abandoned_drafts()
        folder, branch = make_private(horizon_folder(str(uuid.uuid4()))), self.repository.branch()
        write_private(folder / PLANNING_OWNER, self.engine.owner.encode())
        self.callback(lambda: None if store.receipt_path(folder.name).exists() else remove(folder))
        copy = WorkingCopy(folder, self.repository, branch)
        copy.create(self.repository.tip(branch))
        workspace = self._workspace(copy, image, shares, ())
        workspace.mark_clean()
        return workspace

    def _workspace(self, copy: WorkingCopy, image: Image, shares: Sequence[str], caches: Sequence[str]) -> Workspace:
        workspace = Workspace(self.engine, image, copy, self.provider.settings.max_tool_output)
        self.callback(workspace.close)
        workspace.mount(shares, caches)
        probe_sandbox(workspace.pool)
        self.provider.wire  # noqa: B018 - a bad script or SDK set-up must show before anything is approved
        return workspace

    def check_fresh(self, plan: Plan) -> None:
        """What was shown must still be what there is."""
        repository, image = self.repository, self.engine.find_image(plan.image) or self.engine.image(plan.image_id)
        now = {"branch": repository.branch(), "base commit": repository.tip(plan.branch), "image ID": image.id}
        for (what, found), planned in zip(now.items(), (plan.branch, plan.base, plan.image_id), strict=True):
            if found != planned:
                cause = f"The approval is stale: the {what} was {planned or 'none'} and is now {found or 'none'}."
                raise Stop(
                    Exit.STALE,
                    cause,
                    f"Nothing was changed. Plan again: `tabilet chat {shlex.quote(str(self.project))}`.",
                )

    def begin(self, plan: Plan, workspace: Workspace) -> Receipt:
        """Write the receipt of an approved plan, and run it."""
        self.check_fresh(plan)
        folder = workspace.copy.folder
        receipt = Receipt(id=folder.name, project=str(self.project), digest=plan.digest, plan=plan, head=plan.base)
        receipt.owner = self.engine.owner
        workspace.mount(plan.shares, plan.proposal.caches)
        workspace.copy.refresh_index()
        store.save(receipt)
        (folder / PLANNING_OWNER).unlink()
        with closing(Ledger(receipt, listeners(self.screen, receipt))) as ledger:
            drive(Horizon(ledger, workspace, self.provider))
        return receipt

    def go_on(self, ledger: Ledger, copy: WorkingCopy) -> None:
        plan = ledger.receipt.plan
        if not (image := self.engine.find_image(plan.image_id)):
            amend = ledger.receipt.command(f"amend --image {shlex.quote(plan.image)}")
            raise Stop(Exit.SETUP, f"The approved image {plan.image_id} is gone.", f"Load it again, or run `{amend}`.")
        shares = self.repository.check_shares(plan.shares)
        drive(Horizon(ledger, self._workspace(copy, image, shares, plan.proposal.caches), self.provider))


def conclude(screen: Screen, receipt: Receipt) -> None:
    show_summary(screen, receipt)
    if receipt.stopped:
        raise SystemExit(receipt.stopped.exit)
