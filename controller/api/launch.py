"""What everything that plans or runs a horizon sets up first."""

import shlex
import uuid
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from ...errors import Exit, Stop
from ...install.bundles import verify_bundles
from ...install.doctor import saved_shares
from ...install.environments import Environments
from ...install.leftovers import PLANNING_OWNER, discard, remove_abandoned_drafts, remove_copies
from ...install.recipe import OUTDATED, is_outdated
from ...install.sandboxes import pinned_content, sandbox_for
from ...install.stacks.committed import Committed
from ...receipts import store
from ...receipts.audit import IGNORE_FILE, Audit
from ...receipts.events import Notice
from ...receipts.plan import Plan, SandboxTerms
from ...receipts.plan_file import PlanFile
from ...receipts.receipt import Receipt
from ...receipts.settings import load_settings
from ...receipts.state import horizon_folder, make_private, state_folder, write_private
from ...receipts.usage import Usage
from ...sandbox.destinations import Branch, PrivateRef
from ...sandbox.engine import Engine, Image
from ...sandbox.probe import probe_fresh_writes, probe_sandbox
from ...sandbox.repository import Repository
from ...sandbox.seams import Destination
from ...sandbox.working_copy import WorkingCopy
from ..bank.memory_bank import Bank
from ..briefing.documents import keep_texts
from ..evidence.checker import Checker
from ..evidence.lane import Terms
from ..horizon.driver import Driver
from ..horizon.ledger import Ledger
from ..horizon.recovery import Recovery
from ..providers.provider import Provider
from ..providers.settings import read_settings
from ..workspace.workspace import Workspace
from .claiming import hold_claim, release_claim
from .options import Controls, LaunchOptions
from .results import Outcome

OUTPUT_CHARS = 24_000


def notify(controls: Controls, text: str) -> None:
    """Tell the listeners of something that belongs in no journal."""
    for listener in controls.listeners:
        listener(Notice(text=text))


def open_ledger(receipt: Receipt, controls: Controls) -> Ledger:
    return Ledger(receipt, [*controls.listeners, Audit(receipt, lambda gap: notify(controls, gap))])


def terms_of(plan: Plan) -> Terms:
    return Terms(tuple(plan.shares), tuple(plan.proposal.caches), tuple(plan.proposal.prepare))


def destination_of(repository: Repository, receipt: Receipt) -> Destination:
    if receipt.arm_ref:
        return PrivateRef(repository, receipt.arm_ref, receipt.plan.base)
    return Branch(repository, receipt.plan.branch)


def abandon(project: Path, receipt_id: str) -> None:
    """For a caller that holds the project's lock. Partial work is kept under a ref."""
    for receipt in (found for found in store.scan(receipt_id) if isinstance(found, Receipt) and found.open):
        copy = WorkingCopy(horizon_folder(receipt.id), Repository(project), receipt.plan.branch)
        with closing(open_ledger(receipt, Controls())) as ledger:
            if copy.exists:
                copy.clear_leftovers()
            Recovery(ledger, copy, destination_of(copy.repository, receipt)).abandon()
        remove_copies(copy.folder)
        release_claim(copy.repository, receipt, lambda _: None)  # if it stays, the next claim says who holds it


class Site(ExitStack):
    """A project's repository and engine, and the working copies made for it. The caller holds the lock."""

    def __init__(
        self, project: Path, engine_socket: str | None, controls: Controls, output_chars: int = OUTPUT_CHARS
    ) -> None:
        super().__init__()
        self.project = project
        self.controls = controls
        self._output_chars = output_chars
        self._checker: Checker | None = None
        if state_folder().is_relative_to(project):
            cause = f"The state folder {state_folder()} is inside the project."
            raise Stop(Exit.SETUP, cause, "Set XDG_STATE_HOME to a folder outside it.")
        self.repository = Repository(project)
        self.repository.check_shape()
        # Folders go last, once the engine has removed every container that could write in them.
        self._folders = self.enter_context(ExitStack())
        self.engine = self.enter_context(Engine(engine_socket, controls.cancel))

    def check_ready(self, own_files: Collection[Path], *, allow_dirty: bool) -> None:
        """`own_files` are those that the user handed to this command, which need not be committed."""
        inside = [path.resolve() for path in own_files if path.resolve().is_relative_to(self.project)]
        own = {IGNORE_FILE, *(path.relative_to(self.project).as_posix() for path in inside)}
        self.repository.check_ready(allow_dirty=allow_dirty, own_files=own)

    def new_workspace(self, image: Image, shares: Sequence[str], terms: SandboxTerms, commit: str = "") -> Workspace:
        """A fresh copy of the branch, or of `commit`. Unless it gets a receipt, it is removed."""
        remove_abandoned_drafts()
        folder, branch = make_private(horizon_folder(str(uuid.uuid4()))), self.repository.branch() or "main"
        write_private(folder / PLANNING_OWNER, self.engine.owner.encode())
        self._folders.callback(lambda: None if store.receipt_path(folder.name).exists() else discard(folder))
        tip = commit or self.repository.tip(branch)
        workspace = self._workspace(WorkingCopy(folder, self.repository, branch), image, terms, tip)
        workspace.create(tip)
        self._mount(workspace, shares, ())
        return workspace

    def _workspace(self, copy: WorkingCopy, image: Image, terms: SandboxTerms, commit: str) -> Workspace:
        history = self.repository.git if self.repository.git.has(commit) or not commit else copy.git
        sandbox = sandbox_for(self.engine, image, terms, pinned_content(self.repository, history, commit, copy.folder))
        workspace = Workspace(sandbox, copy, self._output_chars, self.controls.cancel)
        self.callback(workspace.close)
        return workspace

    def _mount(self, workspace: Workspace, shares: Sequence[str], caches: Sequence[str]) -> None:
        workspace.mount(self.repository.check_shares(shares), caches)
        probe_sandbox(workspace.containers)
        if self.engine.is_virtual:
            probe_fresh_writes(workspace.containers)

    @property
    def environments(self) -> Environments:
        return Environments(self.engine, self.repository, partial(notify, self.controls))

    def checker(self, workspace: Workspace, terms: Terms, seconds: int) -> Checker:
        """The one that has run checks during planning, if its terms still hold: those runs are then the baseline."""
        kept = self._checker
        if kept and kept.sandbox is workspace.sandbox and (kept.terms, kept.default_seconds) == (terms, seconds):
            return kept
        if self._checker:
            self._checker.close()
        self._checker = self.enter_context(closing(Checker(workspace, terms, seconds)))
        return self._checker


class Launch(Site):
    """A site with a provider, which is checked first."""

    def __init__(self, project: Path, options: LaunchOptions, controls: Controls) -> None:
        self.saved = load_settings(project)
        self.provider = Provider(read_settings(options.settings, self.saved))
        super().__init__(project, options.engine_socket, controls, self.provider.settings.max_tool_output)

    def planning_workspace(self, image: Image, shares: Sequence[str] | None, terms: SandboxTerms) -> Workspace:
        """With these shares, or else the saved ones."""
        verify_bundles()
        return self.new_workspace(image, saved_shares(self.repository, self.saved) if shares is None else shares, terms)

    def check_fresh(self, plan: Plan) -> None:
        """What was shown must still be what there is."""
        repository, image = self.repository, self.engine.find_image(plan.image) or self.engine.image(plan.image_id)
        now = {"branch": repository.branch(), "base commit": repository.tip(plan.branch), "image ID": image.id}
        for (what, found), planned in zip(now.items(), (plan.branch, plan.base, plan.image_id), strict=True):
            if found != planned:
                cause = f"The approval is stale: the {what} was {planned or 'none'} and is now {found or 'none'}."
                raise Stop(Exit.STALE, cause, "Nothing was changed. Plan again, with the same command.")

    def approve(
        self, approved: PlanFile, bank: Bank, workspace: Workspace, arm_ref: str = "", replaces: str = ""
    ) -> Receipt:
        """Write the receipt of a confirmed plan. `bank` is the bank as the plan leaves it."""
        plan = approved.plan
        if not arm_ref:  # an arm lands nothing, so the branch may move meanwhile
            self.check_fresh(plan)
        self.provider.ready_wire()
        receipt = Receipt(
            id=workspace.folder.name,
            project=str(self.project),
            owner=self.engine.owner,
            digest=approved.digest,
            approved=approved.document,
            head=plan.base,
            arm_ref=arm_ref,
            replaces=replaces,
            usage=Usage() if arm_ref else approved.planning.spending(),
            bank={path: data.decode() for path, data in bank.files.items()} if plan.keeps_bank_private else {},
        )
        workspace.mount(plan.shares, plan.proposal.caches)
        workspace.settled_copy().refresh_index()
        keep_texts(approved.texts, workspace.folder)
        store.save(receipt)
        (workspace.folder / PLANNING_OWNER).unlink()
        return receipt

    def begin(self, receipt: Receipt, workspace: Workspace) -> Outcome:
        try:
            self._take_its_place(receipt)
        except Stop as stop:
            if stop.code == Exit.LOCKED:  # the claim is another's, so this horizon has had no effect
                store.receipt_path(receipt.id).unlink()
            else:
                stop.fix += f"\nNext: {receipt.command('resume')}"
            raise
        with closing(open_ledger(receipt, self.controls)) as ledger:
            return self._drive(ledger, workspace)

    def _take_its_place(self, receipt: Receipt) -> None:
        """Only with the receipt on disk, and safe to repeat: the claim, and then the end of what it replaces."""
        hold_claim(self.repository, receipt)
        if receipt.replaces:
            abandon(self.project, receipt.replaces)

    def go_on(self, ledger: Ledger, copy: WorkingCopy) -> Outcome:
        self._take_its_place(ledger.receipt)
        workspace = self._reopen(ledger.receipt, copy)
        self.provider.ready_wire()
        return self._drive(ledger, workspace)

    def _reopen(self, receipt: Receipt, copy: WorkingCopy) -> Workspace:
        plan, amend = receipt.plan, receipt.command(f"amend --image {shlex.quote(receipt.plan.image)}")
        if not (image := self.engine.find_image(receipt.image_id)):
            fix = f"Load it again, or run `{amend}`."
            raise Stop(Exit.SETUP, f"The approved image {receipt.image_id} is gone.", fix)
        if copy.git.has(receipt.head) and is_outdated(image, Committed(copy.git, receipt.head)):
            notify(self.controls, f"{OUTDATED} Run `tabilet image build`, then `{amend}`.")
        workspace = self._workspace(copy, image, plan.sandbox, receipt.head)
        self._mount(workspace, plan.shares, plan.proposal.caches)
        return workspace

    def _drive(self, ledger: Ledger, workspace: Workspace) -> Outcome:
        receipt, plan = ledger.receipt, ledger.receipt.plan
        self._folders.callback(lambda: None if receipt.open else remove_copies(ledger.folder))
        destination = destination_of(self.repository, receipt)
        # A plan may come from a file, so it can start only servers that the user's own settings name.
        references = [server for server in plan.references if server in self.saved.references]
        while True:
            checker = self.checker(workspace, terms_of(plan), plan.limits.max_command_seconds)
            Driver(ledger, workspace, checker, self.provider, destination, self.environments.extend, references).drive()
            if receipt.state != "running":
                release_claim(self.repository, receipt, partial(notify, self.controls))
                return Outcome(receipt)
            try:  # packages were added, so it goes on in the image that holds them
                workspace.close()
                self.environments.adopt_if_current(self.engine.image(receipt.image_id))
                workspace = self._reopen(receipt, workspace.objects)
            except Stop as stop:
                ledger.stop(stop, workspace.work_tree())
                return Outcome(receipt)
