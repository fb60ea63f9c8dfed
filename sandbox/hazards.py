"""Looks at a tree that commands have written, on the file system, before Git may read it."""

import contextlib
import os
import shutil
import stat
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from .git import Change

LARGEST_FILE_BYTES = 50 << 20
DEEPEST_PATH = 1024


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


def probe_marker(tree: Path) -> Path:
    """The one file that the host has a container write. It is named after the horizon, so it is never the user's."""
    return tree / f".tabilet-probe-{tree.parent.name}"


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


def holds_at_least(path: Path, count: int) -> bool:
    """Whether it is a folder with this many entries, at any depth. It looks at no more."""
    inside = (name for _, folders, files in os.walk(path) for name in folders + files)
    try:
        return not path.is_symlink() and len(list(islice(inside, count))) == count
    except RecursionError:
        return False


def remove(path: Path) -> None:
    """Delete a file or a whole folder, whatever permissions a command left on it."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        _flatten(path)
        shutil.rmtree(path)


def _flatten(top: Path) -> None:
    """Unlock every folder below `top` and move it up, so that neither modes nor depth stop its removal."""
    top.chmod(0o700)
    folders = [top]
    while folders:
        with os.scandir(folders.pop()) as listing:
            inner = [Path(entry.path) for entry in listing if entry.is_dir(follow_symlinks=False)]
        for folder in inner:
            try:
                folder.chmod(0o700)
            except PermissionError:  # the engine or the kernel made it, as root
                folder.rmdir()
            else:
                folders.append(folder.rename(top / os.urandom(12).hex()))
