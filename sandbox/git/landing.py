"""Landing and recovery refs: a horizon's only writes to the user's repository."""

import contextlib
import os
import time
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil

from ...errors import Stop, needs_review, stale
from .gateway import Change, Git, GitFailed, nul_joined
from .repository import Repository

RECOVERY_REFS = "refs/tabilet/recovery"
CONTINUE = "recover --continue"
PATIENCE_SECONDS = 10
FAST_FORWARD = ("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-stat")
LOCKED = (".lock': File exists", "cannot lock references")


def branch_moved(branch: str) -> Stop:
    cause = f"The branch {branch} has moved since the horizon's last commit."
    return stale(cause, "Look at the new commits and adopt them.", CONTINUE)


def _in_the_way(cause: str, fix: str) -> Stop:
    return needs_review(f"The commit cannot land: {cause}", fix, CONTINUE)


@dataclass(frozen=True)
class Branch:
    """Where verified commits go: the user's own branch, and their checkout with it."""

    repository: Repository
    name: str

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.name}"

    def tip(self) -> str:
        return self.repository.git.resolve(self.ref)

    def has_landed(self, commit: str) -> bool:
        return self.repository.git.is_ancestor(commit, self.tip())

    def land(self, source: Git, old: str, new: str) -> None:
        """Move from `old` to `new`, forward or back, never over anything of the user's."""
        self.repository.reload()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            if self.tip() != old:
                raise branch_moved(self.name)
            self.repository.git.receive(source, new, known=old)
            try:
                return self._move(old, new)
            except GitFailed as failure:
                # The user's own Git holds a lock for a moment, and may be switching branch: each try looks afresh.
                if (locked := any(sign in failure.said for sign in LOCKED)) and time.monotonic() < deadline:
                    time.sleep(0.1)
                elif self.tip() != old:
                    raise branch_moved(self.name) from failure
                elif failure.is_out_of_room:
                    raise
                else:
                    fix = "End that Git command." if locked else "Commit, stash or move what is in the way."
                    raise _in_the_way(failure.said, fix) from failure

    def _move(self, old: str, new: str) -> None:
        git, ref, current = self.repository.git, self.ref, self.repository.branch()
        if (operation := self.repository.operation()) and current in (self.name, ""):
            raise _in_the_way(f"a {operation} is under way.", "Finish or abort it.")
        if current == self.name:
            _move_with_files(self.repository, ref, old, new)
        elif f"branch {ref}" in git.line("worktree", "list", "--porcelain").splitlines():
            raise _in_the_way(
                f"{self.name} is checked out in another worktree.", "Switch that worktree to another branch."
            )
        else:
            git.run("update-ref", "-m", "tabilet: land", ref, new, old)

    def clear_interrupted(self, source: Git, old: str, new: str) -> None:
        """Clear what a killed landing left, so that `land` can complete it. The user's own edits stay."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while _git_at_work(self.repository.root):
            if time.monotonic() > deadline:
                raise _in_the_way("a Git process is at work in the project.", "Let it finish.")
            time.sleep(0.05)
        git = self.repository.git
        if not git.has(new):
            return
        git.receive(source, new, known=old)  # the commit arrives before its files do
        arrived = []
        if self.repository.branch() == self.name and self.tip() == old:
            staged = {entry.split("\t", 1)[1]: entry.split()[1] for entry in git.fields("ls-files", "--stage", "-z")}
            changes = git.changes(old, new)
            # Only a Git that was killed leaves its lock, and perhaps a torn file.
            if began := _last_write(self.repository.git_dir / "index.lock"):
                written = {change.path: _last_write(self.repository.root / change.path) or (0, 0) for change in changes}
                _take_back(self.repository, [change for change in changes if written[change.path][1] >= began[1]])
            for change in changes:
                nothing = "0" * len(change.new_blob)
                on_disk = _blob_on_disk(git, self.repository.root / change.path) or nothing
                versions = (change.old_blob, change.new_blob)
                if on_disk not in (*versions, nothing) or staged.get(change.path, nothing) not in versions:
                    raise _in_the_way(
                        f"your {change.path} matches neither its old nor its new version.",
                        "Commit, stash or move that change.",
                    )
                if on_disk == change.new_blob:
                    arrived.append(change.path)
        for lock in self.repository.lock_files(self.ref):
            lock.unlink(missing_ok=True)
        if arrived:
            git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=nul_joined(arrived))


@dataclass(frozen=True)
class PrivateRef(Branch):
    """Or a ref under refs/tabilet/, which starts at `base`. No branch or file of the user's changes."""

    base: str

    @property
    def ref(self) -> str:
        return self.name

    def tip(self) -> str:
        return super().tip() or self.base

    def land(self, source: Git, old: str, new: str) -> None:
        if self.tip() != old:
            raise branch_moved(self.ref)
        keep_under_ref(self.repository, source, new, old, self.ref)

    def clear_interrupted(self, source: Git, old: str, new: str) -> None:
        for lock in self.repository.lock_files(self.ref):
            if lock.name == f"{self.ref.rpartition('/')[2]}.lock":  # the others may be the user's
                lock.unlink(missing_ok=True)


def _move_with_files(repository: Repository, ref: str, old: str, new: str) -> None:
    """What is staged or edited in other files stays as it is."""
    git, changes = repository.git, repository.git.changes(old, new)
    _refuse_to_cover(repository, changes)
    before = {change.path: _last_write(repository.root / change.path) for change in changes}
    try:
        if not old or git.is_ancestor(old, new):
            git.run(*FAST_FORWARD, new)
        else:
            git.run("update-index", "-q", "--refresh", accept=(0, 1))
            git.run("read-tree", "-m", "-u", old, new)
            git.run("update-ref", "-m", "tabilet: undo", ref, new, old)
    except GitFailed:
        # Git leaves its work half done when it cannot write, as on a full disk.
        touched = [change for change in changes if _last_write(repository.root / change.path) != before[change.path]]
        if touched and git.resolve("HEAD") == old and git.line("symbolic-ref", "HEAD", accept=(0, 128)) == ref:
            _take_back(repository, touched)
        raise


def _last_write(path: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        return path.lstat().st_ino, path.lstat().st_ctime_ns
    return None


def _take_back(repository: Repository, changes: list[Change]) -> None:
    """Undo Git's writes of these files, whole or torn. One that cannot be restored is missing, which stops nothing."""
    git = repository.git
    for change in (change for change in changes if not change.deleted):
        path = repository.root / change.path
        if path.is_file() and not path.is_symlink():
            whole = git.run("cat-file", "--filters", f"--path={change.path}", change.new_blob)
            if whole.startswith(path.read_bytes()):
                path.unlink()
    for change in (change for change in changes if not os.path.lexists(repository.root / change.path)):
        try:
            git.run("checkout-index", "--quiet", "--", change.path)
        except GitFailed:
            with contextlib.suppress(OSError):
                (repository.root / change.path).unlink()


def _refuse_to_cover(repository: Repository, changes: list[Change]) -> None:
    # Git's own check passes over ignored files on a branch's first commit.
    added = {PurePosixPath(change.path) for change in changes if change.added}
    for name in sorted({place for path in added for place in (path, *path.parents[:-1])}):
        path = repository.root / name
        needs_a_file = name in added
        if path.is_symlink() or path.is_file():
            in_the_way = not repository.git.run("ls-files", "--", str(name))
        else:
            in_the_way = needs_a_file and path.is_dir() and bool(repository.git.run("ls-files", "-o", "--", str(name)))
        if in_the_way:
            raise _in_the_way(f"it would overwrite your {name}.", "Move that away.")


def _git_at_work(root: Path) -> bool:
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            here = process.name().startswith("git") and Path(process.cwd()).is_relative_to(root)
            # A pager or a `cat-file --batch` of an editor's may live for hours, and holds no lock.
            if here and not {"cat-file", "log", "fsmonitor--daemon"} & set(process.cmdline()):
                return True
    return False


def _blob_on_disk(git: Git, path: Path) -> str:
    if path.is_symlink():
        return git.line("hash-object", "--stdin", stdin=os.fsencode(os.readlink(path)))
    return git.line("hash-object", "--", str(path)) if path.is_file() else ""


def keep_under_ref(repository: Repository, source: Git, commit: str, parent: str, ref: str) -> None:
    repository.reload()
    known = parent if repository.git.has(parent) else ""
    repository.git.receive(source, commit, known=known)
    repository.git.run("update-ref", ref, commit)
