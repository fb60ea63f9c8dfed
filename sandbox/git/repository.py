"""The user's repository: what Tabilet reads from it, and the shapes that it refuses."""

import hashlib
import os
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Literal

import psutil

from ...errors import not_ready
from .gateway import Git, GitFailed, git_version, nul_joined

OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
POINTER = re.compile(rb"version \S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")
LARGEST_POINTER_BYTES = 1024
SAYS_WHO = re.compile(r"EMAIL|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)|GIT_CONFIG_(PARAMETERS|COUNT|KEY_\d+|VALUE_\d+)")


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root
        # A linked worktree's own Git folder, and the one that it shares with the others.
        self.git_dir, self.common_dir = self._locate()
        self._identities: dict[str, str] = {}
        self.reload()

    def _locate(self) -> tuple[Path, Path]:
        is_marked = (self.root / ".git").exists()
        try:
            # Discovery, unlike an explicit --git-dir, also applies Git's ownership check.
            asked = ("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir")
            answer = Git(self.root, None, personal=True).line(*asked)
            top, own, common = (Path(line).resolve() for line in answer.split("\n"))
        except GitFailed as failure:
            if is_marked:
                raise
            fix = f"Run `git init {shlex.quote(str(self.root))}`."
            raise not_ready(f"{self.root} is not a Git repository.", fix) from failure
        if top != self.root:
            if is_marked:
                raise not_ready(f"core.worktree points to {top}.", "Run `git config --unset core.worktree`.")
            raise not_ready(f"{self.root} is not the top of its repository.", f"Run the command in {top}.")
        if common.is_relative_to(self.root) and not common.is_relative_to(self.root / ".git"):
            cause = f"The Git folder {common} lies among the project's files, where a commit could change its settings."
            raise not_ready(cause, "Move it out of the project, or work in a plain `git clone`.")
        return own, common

    def reload(self) -> None:
        """Read the settings again and switch off every filter and hook that they name."""
        fields = Git(self.root, self.git_dir, personal=True).fields("config", "--list", "--show-origin", "-z")
        self.config: dict[str, str] = {}
        for origin, entry in zip(fields[::2], fields[1::2], strict=True):
            key, separator, value = entry.partition("\n")
            self.config[key] = value if separator else "true"
            if re.fullmatch(r"include(if\..*)?\.path", key):
                self._check_include(self.root / origin.removeprefix("file:"), value)
        self.filters = self._sections("filter", "clean|smudge|process")
        keys = ("clean", "smudge", "process", "required")
        off = {f"filter.{name}.{key}": "" for name in self.filters for key in keys}
        off |= {f"hook.{name}.enabled": "false" for name in self._sections("hook", "command|event")}
        off |= {f"branch.{name}.mergeoptions": "" for name in self._sections("branch", "mergeoptions")}
        self.git = Git(self.root, self.git_dir, personal=True, settings=off)

    def _sections(self, section: str, keys: str) -> set[str]:
        matches = (re.fullmatch(rf"{section}\.(.+)\.({keys})", key) for key, value in self.config.items() if value)
        return {match[1] for match in matches if match}

    def _check_include(self, origin: Path, value: str) -> None:
        target = (origin.parent / os.path.expanduser(value)).resolve()
        if target.is_relative_to(self.root) and not target.is_relative_to(self.git_dir):
            raise not_ready(
                f"Git's settings include {target}, which a commit could change to launch a command.",
                f"Remove that include from {origin}.",
            )

    def branch(self) -> str:
        """The branch that is checked out, or "" on a detached HEAD."""
        return self.git.line("symbolic-ref", "--quiet", "HEAD", accept=(0, 1)).removeprefix("refs/heads/")

    def tip(self, branch: str) -> str:
        return self.git.resolve(f"refs/heads/{branch}")

    def operation(self) -> str:
        # With reftable, some markers are refs and no files.
        in_table = self.config.get("extensions.refstorage") == "reftable"
        for marker, name in OPERATIONS.items():
            if (self.git_dir / marker).exists() or (in_table and marker.isupper() and self.git.resolve(marker)):
                return name
        return ""

    def lock_files(self, ref: str) -> list[Path]:
        """Those that a killed move of this ref may have left."""
        shared = [self.common_dir / f"{ref}.lock", self.common_dir / "reftable/tables.list.lock"]
        own = [self.git_dir / f"{name}.lock" for name in ("index", "HEAD", "ORIG_HEAD", "reftable/tables.list")]
        return [lock for lock in shared + own if lock.is_file()]

    def identity(self, role: Literal["author", "committer"]) -> str:
        """As `Name <address>`: Git's own answer, by all the settings and variables that `git commit` would read."""
        if role not in self._identities:
            said = {name: value for name, value in os.environ.items() if SAYS_WHO.fullmatch(name)}
            try:
                git = Git(self.root, self.git_dir, personal=True).using(**said)
                answer = git.line("var", f"GIT_{role.upper()}_IDENT")
            except GitFailed as failure:
                raise not_ready(
                    "Git does not know who you are, and commits are made in your name.",
                    'Run `git config --global user.name "Your Name"` and `git config --global user.email ADDRESS`.',
                ) from failure
            self._identities[role] = answer.rsplit(" ", 2)[0]
        return self._identities[role]

    @property
    def user(self) -> str:
        return self.identity("author").partition(" <")[0]

    def check_shape(self) -> None:
        """Refuse what a private copy could not reproduce, or a landing could not write safely."""
        git_version()
        self.identity("committer")
        self._require_objects()
        entries = [entry.split("\t", 1) for entry in self.git.fields("ls-files", "--stage", "-z")]
        paths = os.fsencode("".join(f"{path}\0" for _, path in entries))
        for path, driver in self.git.filtered(paths, self.filters - {"lfs"}).items():
            raise not_ready(
                f"{path} uses the Git filter {driver!r}, a program that would run on the host.",
                f"Work in a clone where filter.{driver} is not configured, or remove it from .gitattributes.",
            )
        for mount in psutil.disk_partitions(all=True):
            if self.root in Path(mount.mountpoint).parents:
                raise not_ready(
                    f"{mount.mountpoint} is a separate mount inside the project.",
                    f"Run `umount {shlex.quote(mount.mountpoint)}`, or work in a fresh clone.",
                )

    def _require_objects(self) -> None:
        """A working copy never fetches. History may lack files, but no folder's listing, and HEAD nothing."""
        filters = {key.split(".")[1]: kind for key, kind in self.config.items() if key.endswith(".partialclonefilter")}
        for remote, kind in filters.items():
            scope = ("--filter=blob:none",) if "tree:" in kind else ()
            listings = [("--no-walk",), *([scope] if scope else [])] if self.git.resolve("HEAD") else []
            objects = (self.git.run("rev-list", "--objects", "--missing=print", *how, "HEAD") for how in listings)
            if any(b"\n?" in listed for listed in objects):
                fix = f"Run `git fetch --refetch --no-filter {shlex.quote(remote)}`."
                raise not_ready("This partial clone lacks objects that a working copy needs.", fix)

    def check_ready(self, *, allow_dirty: bool, own_files: Collection[str] = ()) -> None:
        """Refuse a start from anything but a settled branch."""
        if operation := self.operation():
            raise not_ready(f"A {operation} is under way.", f"Finish it, or run `git {operation} --abort`.")
        if not self.branch():
            raise not_ready("HEAD is detached, so commits have no branch to land on.", "Run `git switch -c NAME`.")
        if allow_dirty:
            return
        listed = self.git.fields("status", "--porcelain", "-z", "-uno", "--no-renames", "--ignore-submodules=all")
        changed = [entry[3:] for entry in listed if entry[3:] not in own_files]
        # With its filter off, Git takes a large file's content for a change to its pointer.
        unstaged = [entry[3:] for entry in listed if entry.startswith(" M")]
        pointers = read_pointers(self.git, "HEAD", unstaged) if "lfs" in self.filters else {}
        if dirty := [path for path in changed if path not in pointers or not holds(self.root / path, pointers[path])]:
            more = f" and {len(dirty) - 5} more" if len(dirty) > 5 else ""
            raise not_ready(
                f"The checkout has uncommitted changes: {', '.join(dirty[:5])}{more}.",
                "Commit or stash them, or pass `--allow-dirty` to plan from HEAD and leave them alone.",
            )

    def check_shares(self, given: Iterable[str]) -> list[str]:
        """The project-relative names of folders that may be shown to containers."""
        return list(dict.fromkeys(map(self._check_share, given)))

    def _check_share(self, given: str) -> str:
        folder = Path(os.path.normpath(self.root / given))
        if self.root not in folder.parents or folder.resolve() != folder or not folder.is_dir():
            raise not_ready(
                f"Cannot share {given}: it is not a real folder inside the project.",
                "Name an ignored folder such as node_modules, with no symbolic link on the way to it.",
            )
        path = folder.relative_to(self.root).as_posix()
        ignored = self.git.using(GIT_LITERAL_PATHSPECS="0").run("check-ignore", "--", f"./{path}/", accept=(0, 1))
        if ".git" in path.lower().split("/") or not ignored or self.git.run("ls-files", "--", path):
            raise not_ready(
                f"Cannot share {given}: only a folder that Git ignores, with no tracked file in it, can be shared.",
                "Tracked files are in the working copy already. Otherwise add the folder to .gitignore and commit.",
            )
        # A read-only mount does not stop a command from talking through a socket or pipe.
        for parent, _, names in os.walk(folder):
            for special in (Path(parent, name) for name in names):
                if not special.is_symlink() and not special.is_file():
                    raise not_ready(f"Cannot share {given}: {special} is a socket, pipe or device.", "Remove it.")
        return path


def read_pointers(git: Git, commit: str, paths: Sequence[str]) -> dict[str, str]:
    """For those of the paths that are committed as Git LFS pointers, the hash of their content."""
    tracked = git.filtered(nul_joined(paths), ["lfs"]) if paths else {}
    entries = [entry for entry in git.entries(commit) if entry.path in tracked] if tracked else []
    small = git.contents([entry for entry in entries if entry.is_file and entry.size < LARGEST_POINTER_BYTES])
    return {path: found[1].decode() for path, data in small.items() if (found := POINTER.match(data))}


def holds(file: Path, content_hash: str) -> bool:
    if file.is_symlink() or not file.is_file():
        return False
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest() == content_hash
