"""Reading, writing and removing files that commands have had their hands on. Callers wait until none is running."""

import os
import shutil
import stat
import tempfile
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from ..errors import DISK_FULL, Refusal

WORKSPACE = "/workspace"
NAME_BYTES = 255
DEEPEST_PATH = 1024
Signature = tuple[int, int, int]


def too_long(path: str) -> bool:
    encoded = path.encode(errors="replace")
    return len(encoded) > DEEPEST_PATH or any(len(name) > NAME_BYTES for name in encoded.split(b"/"))


def require_possible(path: str) -> None:
    if "\0" in path:
        raise Refusal("A path cannot hold a NUL character.")
    if too_long(path):
        raise Refusal(f"A path can have at most {DEEPEST_PATH} bytes, and each name in it {NAME_BYTES}.")


def locate(root: Path, given: str) -> str:
    """The root-relative name of the file that `given` really leads to, links resolved."""
    require_possible(given)
    relative = given.removeprefix(f"{WORKSPACE}/") if given != WORKSPACE else "."
    real = Path(os.path.realpath(root / relative))
    if os.path.isabs(relative) or not real.is_relative_to(root):
        text = f"{given} leads outside the project. Use a path relative to its root."
        raise Refusal(text, "path", "left the project")
    name = real.relative_to(root).as_posix()
    if ".git" in name.lower().split("/"):
        raise Refusal(f"{given} is inside .git, which file tools do not touch.", "path", "reached into .git")
    return name


def read_bytes(root: Path, name: str, most_bytes: int) -> bytes:
    try:
        found = (root / name).lstat()
        if stat.S_ISDIR(found.st_mode):
            raise Refusal(f"{name} is a folder. Use list_files.")
        if not stat.S_ISREG(found.st_mode):
            raise Refusal(f"{name} is not a regular file.")
        if found.st_size > most_bytes:
            raise Refusal(f"{name} has {found.st_size:,} bytes, and at most {most_bytes:,} are read this way.")
        return (root / name).read_bytes()
    except OSError as error:
        raise Refusal(f"Cannot read {name}: {error.strerror}.") from error


def write_bytes(root: Path, name: str, data: bytes) -> None:
    """Replace a file whole or not at all, keeping its mode."""
    path = root / name
    try:
        if os.path.lexists(path) and not stat.S_ISREG(path.lstat().st_mode):
            raise Refusal(f"{name} exists and is not a regular file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        # Made beside the tree, not in it, so that a crash leaves nothing there.
        with tempfile.NamedTemporaryFile(dir=root.parent, delete=False) as draft:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
        os.chmod(draft.name, stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644)
        os.replace(draft.name, path)
    except OSError as error:
        if error.errno in DISK_FULL:  # for the user to fix, not the model
            raise
        raise Refusal(f"Cannot write {name}: {error.strerror}.") from error


def write_files(root: Path, files: Mapping[str, bytes]) -> None:
    """Into a folder that no command has touched."""
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


def probe_marker(tree: Path) -> Path:
    """The one file that the host has a container write. It is named after the horizon, so it is never the user's."""
    return tree / f".tabilet-probe-{tree.parent.name}"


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


def _signature(found: os.stat_result) -> Signature:
    # No command can set a file's change time, so none can disguise a write.
    return found.st_ino, found.st_ctime_ns, found.st_size


class Mirror:
    """Keeps a folder that commands write equal to a pristine one, copying only what they changed."""

    def __init__(self, target: Path) -> None:
        self._target = target
        self._source: Path | None = None
        self._copied: dict[str, Signature] = {}

    def restore(self, source: Path | None) -> None:
        """Make the target's content that of `source`, or nothing. Neither may be in use. No link is followed."""
        known = self._copied if source == self._source else {}
        self._source = source
        self._copied = {}
        folders = [""]
        while folders:
            folder = folders.pop()
            place = f"{self._target}/{folder}"
            if os.lstat(place).st_mode & stat.S_IRWXU != stat.S_IRWXU:
                os.chmod(place, 0o755)
            wanted = {entry.name: entry for entry in os.scandir(f"{source}/{folder}")} if source else {}
            intact = self._prune(folder, wanted, known)
            for name, entry in wanted.items():
                if entry.is_dir(follow_symlinks=False):
                    if name not in intact:
                        os.mkdir(place + name)
                    folders.append(f"{folder}{name}/")
                elif name not in intact and (entry.is_symlink() or entry.is_file()):
                    shutil.copy2(entry.path, place + name, follow_symlinks=False)
                    self._copied[folder + name] = _signature(os.lstat(place + name))

    def _prune(self, folder: str, wanted: dict[str, os.DirEntry[str]], known: dict[str, Signature]) -> set[str]:
        """Remove all that is new or changed in one folder, and return the names that stay."""
        intact = set()
        for entry in list(os.scandir(f"{self._target}/{folder}")):
            path = folder + entry.name
            if entry.is_dir(follow_symlinks=False):
                stays = entry.name in wanted and wanted[entry.name].is_dir(follow_symlinks=False)
            elif stays := known.get(path) == _signature(entry.stat(follow_symlinks=False)):
                self._copied[path] = known[path]
            if stays:
                intact.add(entry.name)
            else:
                remove(Path(entry.path))
        return intact
