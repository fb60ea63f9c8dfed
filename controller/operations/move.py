"""Moves an open horizon to another clone or machine. None of an imported file's evidence counts."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...errors import stale
from ...receipts import store
from ...receipts.events import Notice
from ...receipts.export import EXPORT_MARK, read_export, write_export
from ...receipts.journal import journal_path, waiting_messages
from ...receipts.ledger import Ledger, amended, arrived
from ...receipts.lock import launcher_lock
from ...receipts.plan import digest_of
from ...receipts.receipt import Receipt
from ...receipts.settings import load_settings
from ...receipts.state import horizon_folder, make_private, state_folder, write_private
from ...receipts.stored import Unreadable
from ...sandbox.git.gateway import GitFailed
from ...sandbox.git.landing import Branch
from ...sandbox.git.repository import Repository
from ...sandbox.git.working_copy import WorkingCopy
from ..horizon.committer import keep_partial_work, partial_work
from ..named_files import check_out
from .gc import discard
from .options import Controls, LaunchOptions
from .projects import Where, project_root
from .recover import copy_of, held
from .wiring import engine_of, usable_repository


def _published(copy: WorkingCopy, base: str) -> list[str]:
    """The latest commits up to `base` that another clone can fetch. All after them must travel in the file."""
    git = copy.repository.git
    if not (git.has(base) and copy.git.has(base)):
        return []
    listed = git.line("rev-list", "--boundary", base, "--not", "--remotes").split()
    return [name.removeprefix("-") for name in listed if name.startswith("-")] if listed else [base]


def export_horizon(project: Where, out: Where, receipt: str | None = None) -> Receipt:
    check_out(Path(out), "horizon", EXPORT_MARK.encode())
    with held(project, receipt, Controls()) as ledger:
        found, copy = ledger.receipt, copy_of(ledger)
        if found.landing or not copy.exists or found.arm_ref:
            raise stale("That horizon is not at a point where it can be moved.", "Resume it first.", "resume")
        copy.clear_leftovers()
        ledger.told()
        tree = partial_work(ledger, copy) if found.working_copy.owner else ""
        work = copy.commit(tree, found.head, "Partial work, not verified\n") if tree else ""
        wanted = [work or found.head, *(f"^{commit}" for commit in _published(copy, found.plan.base))]
        asked = "".join(f"{name}\n" for name in wanted if name).encode()
        pack = copy.git.run("pack-objects", "--revs", "--stdout", "--quiet", stdin=asked)
        write_export(Path(out).absolute(), found, pack, work)
    return found


@dataclass(frozen=True)
class Arrival:
    """An exported horizon, read and checked, of which nothing is in the project yet."""

    receipt: Receipt
    image_changed: bool
    # This machine's own state of the same horizon, which gives way to it.
    replaced: Receipt | None
    copy: WorkingCopy
    tip: str

    def _paths(self, old: str, new: str) -> list[str]:
        return [change.path for change in self.copy.git.changes(old, new)] if new else []

    @cached_property
    def commits(self) -> list[tuple[str, list[str]]]:
        """Those that will land on the branch, each with the paths that it changes."""
        git, head = self.copy.git, self.receipt.head
        listed = head and git.line("log", "--reverse", "--format=%H %s", head, "--not", *filter(None, [self.tip]))
        ids = {line: line.split()[0] for line in listed.splitlines()}
        return [(line, self._paths(git.resolve(f"{commit}^"), commit)) for line, commit in ids.items()]

    @property
    def work(self) -> list[str]:
        return self._paths(self.receipt.head, self.receipt.working_copy.holding)

    @property
    def digest(self) -> str:
        receipt = self.receipt
        work = receipt.working_copy.holding
        return digest_of({"plan": receipt.digest, "head": receipt.head, "work": work, "tip": self.tip})

    def accept(self) -> Receipt:
        folder = horizon_folder(self.receipt.id)
        if self.commits:
            Branch(self.copy.repository, self.copy.branch).land(self.copy.git, self.tip, self.receipt.head)
        refs = self._keep_what_is_replaced(self.replaced) if self.replaced else ()
        discard(folder)
        make_private(folder.parent)
        self.copy.folder.rename(folder)
        with closing(Ledger(self.receipt)) as ledger:
            ledger.record(Notice(text="Imported. Its checks run again here."))
            ledger.add_recovery_refs(*refs)
            return ledger.receipt

    def _keep_what_is_replaced(self, old: Receipt) -> Sequence[str]:
        """Its partial work, its journal, and messages that no model has had. Returns its recovery refs."""
        with closing(Ledger(old)) as ledger:
            if (Path(old.project) / ".git").exists() and (copy := copy_of(ledger)).exists:
                copy.clear_leftovers()
                keep_partial_work(ledger, copy)
        kept_journal = self.copy.folder / f"journal-{old.updated_at:%Y%m%d-%H%M%S}.jsonl"
        write_private(kept_journal, journal_path(old.id).read_bytes())
        for path in [*ledger.folder.glob("journal-*.jsonl"), *waiting_messages(ledger.folder)]:
            write_private(self.copy.folder / path.relative_to(ledger.folder), path.read_bytes())
        return ledger.receipt.recovery_refs


def _local_state_of(arriving: Receipt) -> Receipt | None:
    found = next(store.scan(arriving.id), None)
    if isinstance(found, Unreadable):
        raise stale(f"{found.file} is in its place, and {found}.", found.fix)
    if found and found.state == "completed":
        cause = f"Horizon {found.id[:8]} has been completed on this machine."
        raise stale(cause, f"Nothing was changed. `{found.command('log')}` shows it.")
    return found


def _clone_with_its_commits(repository: Repository, receipt: Receipt, folder: Path) -> WorkingCopy:
    branch, base = receipt.plan.branch, receipt.plan.base
    if repository.branch() != branch:
        raise stale(f"The horizon began on the branch {branch!r}.", "Switch to a branch of that name.")
    (copy := WorkingCopy(folder, repository, branch)).create(tip := repository.tip(branch))
    try:
        with (folder / "commits.pack").open("rb") as pack:
            copy.git.run("index-pack", "--stdin", "--strict", stdin=pack)
    except GitFailed as failure:
        if copy.git.has(base):
            raise
        cause = f"The horizon began at {base[:12]}, and rests on pushed commits that {branch} lacks."
        raise stale(cause, "Nothing was changed. Run `git pull`, and import it again.") from failure
    (folder / "commits.pack").unlink()
    if tip and not (copy.git.is_ancestor(tip, receipt.head) or copy.git.is_ancestor(receipt.head, tip)):
        raise stale(
            f"{branch} has commits that the horizon lacks.", f"Import it on a branch of that name at {base[:12]}."
        )
    return copy


@contextmanager
def open_export(
    project: Where, source: Where, engine_socket: str | None = None, controls: Controls | None = None
) -> Iterator[Arrival]:
    """Inside `with` it holds the project's lock. `accept` is the confirmation."""
    root = project_root(project)
    with ExitStack() as stack:
        stack.enter_context(launcher_lock(root))
        folder = make_private(Path(stack.enter_context(tempfile.TemporaryDirectory(dir=state_folder())), "horizon"))
        repository = usable_repository(root)
        receipt, work = read_export(Path(source), folder)
        if (replaced := _local_state_of(receipt)) and replaced.project != str(root):
            stack.enter_context(launcher_lock(Path(replaced.project)))
        copy = _clone_with_its_commits(repository, receipt, folder)
        repository.check_shares(receipt.plan.shares)
        receipt = arrived(receipt, root, copy.git.resolve(f"{work}^{{tree}}") if work else "")
        engine = engine_of(LaunchOptions(engine_socket=engine_socket), controls or Controls())
        if image_changed := not engine.find_image(receipt.image_id):
            name = load_settings(root).image or receipt.plan.image
            plan = receipt.plan.model_copy(update={"image": name, "image_id": engine.image(name).id})
            receipt = amended(receipt, plan, f"Image: {name}")
        yield Arrival(receipt, image_changed, replaced, copy, copy.head())
