"""Moves an open horizon to another clone or machine. An imported file is untrusted: none of its evidence counts."""

import hashlib
import json
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ...errors import Exit, Stop
from ...install.leftovers import discard
from ...receipts import inbox, store
from ...receipts.events import CheckEnded, Notice
from ...receipts.journal import HEADER, journal_path, read_journal
from ...receipts.lock import launcher_lock
from ...receipts.plan import digest_of
from ...receipts.receipt import CopyState, Receipt
from ...receipts.settings import load_settings
from ...receipts.state import horizon_folder, make_private, state_folder, write_private
from ...sandbox import landing
from ...sandbox.engine import Engine
from ...sandbox.git import GitFailed
from ...sandbox.repository import Repository
from ...sandbox.working_copy import WorkingCopy
from ..horizon.partial_work import keep_partial_work, partial_work
from ..named_files import check_out
from .launch import open_ledger
from .options import Controls
from .projects import Where, find_receipt, project_root

MARK = "tabilet.export-1"
MOST_BYTES = 2 << 30
SAVED_TEXT = re.compile(r"(output|documents)/([0-9a-f]{64})")


def _published(copy: WorkingCopy, base: str) -> list[str]:
    """The latest commits up to `base` that another clone can fetch. All after them must travel in the file."""
    git = copy.repository.git
    if not (git.has(base) and copy.git.has(base)):
        return []
    listed = git.line("rev-list", "--boundary", base, "--not", "--remotes").split()
    return [name.removeprefix("-") for name in listed if name.startswith("-")] if listed else [base]


def export_horizon(project: Where, out: Where, receipt: str | None = None) -> Receipt:
    root = project_root(project)
    check_out(Path(out), "horizon", MARK.encode())
    with (
        launcher_lock(root),
        closing(open_ledger(found := find_receipt(root, receipt, open_only=True), Controls())) as ledger,
    ):
        copy = WorkingCopy(ledger.folder, Repository(root), found.plan.branch)
        if found.landing or not copy.exists or found.arm_ref:
            raise Stop(
                Exit.STALE,
                "That horizon is not at a point where it can be moved.",
                f"Run `{found.command('resume')}` first.",
            )
        copy.clear_leftovers()
        ledger.told()
        tree = partial_work(ledger, copy) if found.working_copy.owner else ""
        work = copy.commit(tree, found.head, "Partial work, not verified\n") if tree else ""
        wanted = [work or found.head, *(f"^{commit}" for commit in _published(copy, found.plan.base))]
        asked = "".join(f"{name}\n" for name in wanted if name).encode()
        pack = copy.git.run("pack-objects", "--revs", "--stdout", "--quiet", stdin=asked)
        with tempfile.TemporaryFile() as draft:
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
                for name, data in {
                    MARK: work.encode(),
                    "receipt.json": found.model_dump_json().encode(),
                    "commits.pack": pack,
                }.items():
                    archive.writestr(name, data)
                archive.write(journal_path(found.id), "journal.jsonl")
                for path in ledger.folder.glob("*/*"):
                    if SAVED_TEXT.fullmatch(name := path.relative_to(ledger.folder).as_posix()):
                        archive.write(path, name)
            draft.seek(0)
            write_private(Path(out).absolute(), draft.read())
    return found


@dataclass(frozen=True)
class Arrival:
    """An exported horizon, read and checked, of which nothing is in the project yet."""

    receipt: Receipt
    # Those that will land on the branch, each with the paths that it changes.
    commits: list[tuple[str, list[str]]]
    work: list[str]
    image_changed: bool
    digest: str
    _folder: Path
    _copy: WorkingCopy
    _work_tree: str
    _tip: str
    # This machine's own state of the same horizon, which gives way to it.
    replaced: Receipt | None

    def accept(self) -> Receipt:
        receipt, repository, folder = self.receipt, self._copy.repository, horizon_folder(self.receipt.id)
        if self.commits:
            landing.land(repository, self._copy.git, receipt.plan.branch, self._tip, receipt.head)
        if self.replaced:
            self._keep_what_is_replaced(self.replaced)
        discard(folder)
        make_private(folder.parent)
        self._folder.rename(folder)
        owner = receipt.working_copy.owner
        receipt.working_copy = CopyState(state="rebuilding", owner=owner, holding=self._work_tree if owner else "")
        store.save(receipt)
        with closing(open_ledger(receipt, Controls())) as ledger:
            ledger.record(Notice(text="Imported. Its checks run again here."))
            ledger.save()
        return receipt

    def _keep_what_is_replaced(self, old: Receipt) -> None:
        folder = horizon_folder(old.id)
        if (Path(old.project) / ".git").exists():
            copy = WorkingCopy(folder, Repository(Path(old.project)), old.plan.branch)
            if copy.exists:
                copy.clear_leftovers()
                with closing(open_ledger(old, Controls())) as ledger:
                    keep_partial_work(ledger, copy)
        self.receipt.recovery_refs = list(dict.fromkeys(self.receipt.recovery_refs + old.recovery_refs))
        for path in [*folder.glob("journal*.jsonl"), *inbox.waiting(folder)]:
            name = (
                f"journal-{int(old.updated_at.timestamp())}.jsonl"
                if path == journal_path(old.id)
                else path.relative_to(folder)
            )
            write_private(self._folder / name, path.read_bytes())


def _unusable(source: Path, why: object) -> Stop:
    return Stop(Exit.USAGE, f"{source} cannot be imported: {why}.", "Nothing was changed. Export it again.")


def _unpack(source: Path, folder: Path) -> tuple[Receipt, str]:
    """The receipt, and the commit that holds the partial work. Only names that an export has are written."""
    try:
        with zipfile.ZipFile(source) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                raise ValueError(f"it holds more than {MOST_BYTES >> 30} GiB")
            for name in ("journal.jsonl", "commits.pack"):
                write_private(folder / name, archive.read(name))
            for saved in filter(None, map(SAVED_TEXT.fullmatch, archive.namelist())):
                if hashlib.sha256(data := archive.read(saved[0])).hexdigest() == saved[2]:
                    write_private(folder / saved[0], data)
            receipt, work = store.parse(json.loads(archive.read("receipt.json"))), archive.read(MARK).decode()
    except (OSError, ValueError, LookupError, zipfile.BadZipFile, RuntimeError) as error:
        raise _unusable(source, error) from error
    if isinstance(receipt, store.Unreadable):
        raise _unusable(source, receipt.error)
    named = [
        work,
        receipt.head,
        receipt.plan.base,
        *receipt.accepted_at.values(),
        *(review.head for review in receipt.reviews),
    ]
    named += [name for commit in receipt.commits for name in (commit.id, commit.parent)]
    if (
        receipt.landing
        or receipt.arm_ref
        or not receipt.open
        or not all(re.fullmatch("([0-9a-f]{40,64})?", name) for name in named)
    ):
        raise _unusable(source, "its receipt is not one that an export has")
    return receipt, work


def _forget_evidence(receipt: Receipt, journal: Path) -> None:
    events, _ = read_journal(journal)
    kept = [event.model_copy(update={"run": None}) if isinstance(event, CheckEnded) else event for event in events]
    write_private(journal, HEADER + b"".join(event.model_dump_json().encode() + b"\n" for event in kept))
    receipt.verified_head, receipt.accepted_at = None, {}
    receipt.imported = [commit.id for commit in receipt.commits]
    if receipt.stopped:
        receipt.stopped.fingerprint = ""


def _use_local_image(receipt: Receipt, project: Path, engine_socket: str | None) -> bool:
    engine = Engine(engine_socket)
    if engine.find_image(receipt.image_id):
        return False
    name = load_settings(project).image or receipt.plan.image
    receipt.amend(receipt.plan.model_copy(update={"image": name, "image_id": engine.image(name).id}), f"Image: {name}")
    return True


def _local_state_of(arriving: Receipt) -> Receipt | None:
    found = next(store.scan(arriving.id), None)
    if isinstance(found, store.Unreadable):
        raise Stop(Exit.STALE, f"{found.file} is in its place, and {found.error}.", found.fix)
    if found and found.state == "completed":
        cause = f"Horizon {found.id[:8]} has been completed on this machine."
        raise Stop(Exit.STALE, cause, f"Nothing was changed. `{found.command('log')}` shows it.")
    return found


def _receive(copy: WorkingCopy, pack: IO[bytes], base: str) -> None:
    try:
        copy.git.run("index-pack", "--stdin", "--strict", stdin=pack)
    except GitFailed as failure:
        if not copy.git.has(base):
            failure.cause = f"The horizon began at {base[:12]}, and rests on pushed commits that {copy.branch} lacks."
            failure.fix = "Nothing was changed. Run `git pull`, and import it again."
        raise


@contextmanager
def open_export(project: Where, source: Where, engine_socket: str | None = None) -> Iterator[Arrival]:
    """Inside `with` it holds the project's lock. `accept` is the confirmation."""
    root, source = project_root(project), Path(source)
    with (
        launcher_lock(root),
        tempfile.TemporaryDirectory(dir=make_private(state_folder())) as scratch,
        ExitStack() as locks,
    ):
        repository, folder = Repository(root), make_private(Path(scratch, "horizon"))
        repository.check_shape()
        receipt, work = _unpack(source, folder)
        base, branch, git = receipt.plan.base, receipt.plan.branch, repository.git
        replaced = _local_state_of(receipt)
        if replaced and replaced.project != str(root):
            locks.enter_context(launcher_lock(Path(replaced.project)))
        if repository.branch() != branch:
            raise Stop(Exit.STALE, f"The horizon began on the branch {branch!r}.", "Switch to a branch of that name.")
        (copy := WorkingCopy(folder, repository, branch)).create(tip := repository.tip(branch))
        with (folder / "commits.pack").open("rb") as pack:
            _receive(copy, pack, base)
        (folder / "commits.pack").unlink()
        if tip and not (copy.git.is_ancestor(tip, receipt.head) or git.is_ancestor(receipt.head, tip)):
            raise Stop(
                Exit.STALE,
                f"{branch} has commits that the horizon lacks.",
                f"Import it on a branch of that name at {base[:12]}.",
            )
        listed = (
            copy.git.line("log", "--reverse", "--format=%H %s", receipt.head, *([f"^{tip}"] if tip else []))
            if receipt.head
            else ""
        )
        commits = [
            (line, [c.path for c in copy.git.changes(copy.git.resolve(f"{line.split()[0]}^"), line.split()[0])])
            for line in listed.splitlines()
        ]
        tree = copy.git.resolve(f"{work}^{{tree}}") if work else ""
        _forget_evidence(receipt, folder / "journal.jsonl")
        receipt.project = str(root)
        changed = _use_local_image(receipt, root, engine_socket)
        repository.check_shares(receipt.plan.shares)
        digest = digest_of({"plan": receipt.digest, "head": receipt.head, "work": tree, "tip": tip})
        work_paths = [change.path for change in copy.git.changes(receipt.head, tree)] if tree else []
        yield Arrival(receipt, commits, work_paths, changed, digest, folder, copy, tree, tip, replaced)
