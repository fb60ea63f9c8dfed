"""A folder of checked-out files that commands may have changed: surveying, cleaning, staging, resetting."""

import contextlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import Refusal
from ..files import DEEPEST_PATH, remove
from ..installed import Installed
from .gateway import Change, Git, nul_joined

LARGEST_FILE_BYTES = 50 << 20


@dataclass
class Scan:
    hazards: dict[str, str] = field(default_factory=dict)
    ignore_files: list[str] = field(default_factory=list)
    empty_folders: list[str] = field(default_factory=list)


def scan(root: Path) -> Scan:
    """Walk the tree without following a link or opening a file."""
    found, folders = Scan(), [""]
    root.chmod(0o700)
    while folders:
        folder = folders.pop()
        place = f"{root}/{folder}"
        if len(folder) > DEEPEST_PATH or os.lstat(place).st_mode & stat.S_IRWXU != stat.S_IRWXU:
            what = "nested too deeply" if len(folder) > DEEPEST_PATH else "that its owner cannot read or write"
            found.hazards[folder[:-1]] = f"a folder {what}"
            continue
        with os.scandir(place) as listing:
            entries = list(listing)
        if not entries and folder:
            found.empty_folders.append(folder[:-1])
        for entry in entries:
            name = entry.name
            if name[0] == "." and name.lower() == ".git":
                if folder or name != ".git":
                    found.hazards[folder + name] = "a nested Git repository"
            elif entry.is_file(follow_symlinks=False):
                if name == ".gitignore":
                    found.ignore_files.append(folder + name)
            elif entry.is_dir(follow_symlinks=False):
                folders.append(f"{folder}{name}/")
            elif not entry.is_symlink():
                found.hazards[folder + name] = "a pipe, socket or device"
    return found


def unfit_to_stage(path: Path) -> str:
    """Why Git must not be asked to read this changed file, if there is a reason."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        found = path.lstat()
        if stat.S_ISREG(found.st_mode) and found.st_size > LARGEST_FILE_BYTES:
            return f"a file over {LARGEST_FILE_BYTES >> 20} MiB"
        if stat.S_ISREG(found.st_mode) and not found.st_mode & stat.S_IRUSR:
            return "a file that its owner cannot read"
    return ""


def unfit_to_land(root: Path, change: Change) -> str:
    """Why this staged change would endanger the user's checkout, if it would."""
    path = root / change.path
    if change.new_mode == "120000":
        target = Path(os.path.realpath(path))
        if os.path.isabs(os.readlink(path)) or not target.is_relative_to(root) or target.is_relative_to(root / ".git"):
            return "a symbolic link that leads out of the project's files"
    if not change.deleted and path.name in ("HEAD", "config", "commondir") and os.path.lexists(path.parent / "HEAD"):
        beside = set(os.listdir(path.parent))
        if {"objects", "refs"} <= beside or "commondir" in beside:
            return "part of an embedded bare Git repository"
    return ""


@dataclass(frozen=True)
class Survey:
    """How the files differ from the index. A folder's name ends in a slash."""

    modified: list[str]
    untracked: list[str]
    ignored: list[str]
    # Each `.gitignore` that ignores itself in a plain folder. Tools' dot-folders do that as a matter of course.
    self_ignoring: list[str]
    empty_folders: list[str]

    @property
    def changed(self) -> list[str]:
        return self.modified + self.untracked


class Hazardous(Refusal):
    def __init__(self, hazards: dict[str, str]) -> None:
        listed = "\n".join(f"- {path[:200]}: {what}" for path, what in list(hazards.items())[:20])
        text = f"The working copy holds things that the host will not accept. Remove or undo them:\n{listed}"
        super().__init__(text, "hazard", f"left {next(iter(hazards.values()))}")
        self.hazards = hazards


class Checkout:
    """Its index holds file times only for files that Git wrote, so a command cannot disguise a change."""

    def __init__(self, root: Path, git_dir: Path, index: Path) -> None:
        self.root = root
        self.index = index
        self.git = Git(root, git_dir, settings={"checkout.workers": "0"}).using(GIT_INDEX_FILE=str(index))
        self.staged = self.git.using(GIT_INDEX_FILE=f"{index}.staged")
        self.mount_points: Sequence[str] = ()
        self.installed: Installed | None = None
        self._mount_inodes: dict[str, int] = {}

    def furnish(self, mount_points: Sequence[str], installed: Installed | None) -> None:
        """Say what besides the tree belongs here. `restore_mount_points` puts it in place."""
        self.mount_points = mount_points
        self.installed = installed
        rules = self.index.parent / "info/exclude"
        names = [*installed.mounted, *installed.copied] if installed else []
        known = os.fsdecode(rules.read_bytes()).splitlines() if rules.exists() else []
        if new := [rule for name in names if (rule := "/" + re.sub(r"([\\*?\[ ])", r"\\\1", name)) not in known]:
            rules.write_bytes(os.fsencode("\n".join([*known, *new, ""])))

    def strays(self) -> list[str]:
        """The outermost files and folders that the index lacks, ignored or not."""
        self.survey_by_force()
        names = self.git.fields("ls-files", "-z", "-o", "--directory", "--no-empty-directory")
        return [name.removesuffix("/") for name in names]

    def survey(self) -> Survey:
        found = scan(self.root)
        if found.hazards:
            self._remove_ignored_hazards(found)
        options = ("--porcelain", "-z", "-uall", "--ignored=matching", "--no-renames", "--ignore-submodules=all")
        modified, untracked, ignored = list[str](), list[str](), list[str]()
        for entry in self.git.fields("status", *options):
            if entry[1] != " ":
                {"?": untracked, "!": ignored}.get(entry[1], modified).append(entry[3:])
        if unfit := {path: why for path in modified + untracked if (why := unfit_to_stage(self.root / path))}:
            raise Hazardous(unfit)
        if renormalised := self._as_checked_out(modified):
            modified = [path for path in modified if path not in renormalised]
        rule_files = sorted(set(found.ignore_files) & set(ignored))
        hidden = [path for path in rule_files if "/." not in f"/{path}".removesuffix("/.gitignore")]
        self_ignoring = [path for path, source in self.git.ignore_sources(hidden).items() if path == source]
        return Survey(modified, untracked, ignored, self_ignoring, found.empty_folders)

    def _as_checked_out(self, paths: Sequence[str]) -> set[str]:
        """Untouched files, which Git calls modified because they were committed with CRLF against a rule."""
        plain = (path for path in paths if self._is_plain_file(path))
        if not (suspects := [path for path in plain if b"\r\n" in (self.root / path).read_bytes()]):
            return set()
        with tempfile.TemporaryDirectory(dir=self.root.parent) as fresh:
            self.git.run("checkout-index", f"--prefix={fresh}/", "-z", "--stdin", stdin=nul_joined(suspects))
            return {path for path in suspects if _content(Path(fresh, path)) == _content(self.root / path)}

    def _is_plain_file(self, name: str) -> bool:
        return os.path.realpath(self.root / name) == str(self.root / name) and (self.root / name).is_file()

    def _remove_ignored_hazards(self, found: Scan) -> None:
        """Tests leave sockets and repositories in ignored folders. Those go, as they would before any gate."""
        # Git would hang on a pipe in place of a rules file, so then it cannot even be asked.
        if not any(path.endswith((".gitignore", ".gitattributes")) for path in found.hazards):
            holders = {path: re.sub(r"(?i)(?<=/)\.git$", "", path) for path in found.hazards}
            ignored = self.git.ignore_sources(holders.values())
            for path in [path for path, holder in holders.items() if holder in ignored]:
                remove(self.root / path)
                del found.hazards[path]
        if found.hazards:
            raise Hazardous(found.hazards)

    def survey_by_force(self, quarantine: Path | None = None) -> Survey:
        """Survey after clearing hazards away: into `quarantine` where they may hold work, else for good."""
        while True:
            try:
                return self.survey()
            except Hazardous as refusal:
                for path in (self.root / name for name in refusal.hazards):
                    if not path.is_symlink() and path.lstat().st_mode & 0o600 != 0o600:
                        path.chmod(0o700 if path.is_dir() else 0o600)
                    elif path.is_dir() and not path.lstat().st_mode & 0o100:
                        path.chmod(0o700)
                    elif quarantine:
                        quarantine.mkdir(exist_ok=True)
                        path.rename(quarantine / f"{os.urandom(4).hex()}-{path.name[:200]}")
                    else:
                        remove(path)

    def discard(self, paths: Iterable[str]) -> None:
        """Delete paths and the folders that this leaves empty. Mount points stay, or containers would lose them."""
        for name in (path.removesuffix("/") for path in paths):
            path = self.root / name
            holds_mount = any(f"{point}/".startswith(f"{name}/") for point in self.mount_points)
            if holds_mount and path.is_dir() and not path.is_symlink():
                self.discard(f"{name}/{child}" for child in os.listdir(path))
                continue
            remove(path)
            for parent in Path(name).parents[:-1]:
                if parent.as_posix() in self.mount_points or not _remove_if_empty(self.root / parent):
                    break

    def restore(self, names: Sequence[str]) -> None:
        """Put files or folders back as the index has them. No link may lie on the way to them."""
        self.discard(name for name in names if os.path.lexists(self.root / name))
        if names and (tracked := self.git.run("ls-files", "-z", "--", *names)):
            self.require_readable_rules(os.fsdecode(tracked).split("\0"), ".gitattributes")
            self.git.run("checkout-index", "--force", "-z", "--stdin", stdin=tracked)

    def require_readable_rules(self, paths: Iterable[str], rules_name: str) -> None:
        for rules in {parent / rules_name for path in paths for parent in Path(path).parents}:
            if (self.root / rules).is_fifo():  # Git would wait on it for ever
                raise Hazardous({str(rules): "a pipe, socket or device"})

    def stage(self, paths: Iterable[str]) -> str:
        """The tree of the index with these paths as they are on disk. It stays readable through `staged`."""
        staged_index = Path(self.staged.variables["GIT_INDEX_FILE"])
        staged_index.unlink(missing_ok=True)
        if self.index.exists():
            shutil.copy2(self.index, staged_index)
        present, gone = list[str](), list[str]()
        for name in paths:
            path = self.root / name
            real = os.path.realpath(path.parent) == str(path.parent) and (path.is_symlink() or path.is_file())
            (present if real else gone).append(name)
        for names, options in ((gone, ["--force-remove"]), (present, ["--add", "--replace"])):
            if names:
                self.staged.run("update-index", *options, "-z", "--stdin", stdin=nul_joined(names))
        return self.staged.line("write-tree")

    def force_to(self, tree: str) -> None:
        """Make the files exactly `tree`, discarding all else."""
        survey = self.survey_by_force()
        self.discard(survey.untracked + survey.ignored + survey.empty_folders)
        self.git.run("read-tree", "--reset", "-u", tree)

    def refresh_index(self) -> None:
        """For a tree that no command has touched. Until then, Git keeps rereading the files of its last second."""
        self.git.run("update-index", "-q", "--refresh")

    def restore_mount_points(self) -> bool:
        """Create missing mount points. True if one was moved, which detaches it in containers already started."""
        moved = False
        for name in self.mount_points:
            path = self.root / name
            if os.path.realpath(path) != str(path) or any(part.is_file() for part in (path, *path.parents)):
                raise Hazardous({name: "a mount point that a file or a symbolic link has displaced"})
            moved |= not path.is_dir() or self._mount_inodes.get(name) != path.stat().st_ino
            path.mkdir(parents=True, exist_ok=True)
            self._mount_inodes[name] = path.stat().st_ino
        if self.installed:
            self.installed.copy_into(self.root)
        return moved


def _content(path: Path) -> tuple[bytes, int] | None:
    return None if path.is_symlink() else (path.read_bytes(), path.stat().st_mode & stat.S_IXUSR)


def _remove_if_empty(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.rmdir()
        return True
    return False
