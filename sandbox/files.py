"""File access for tools, confined to the working copy. Callers first wait until no command is running."""

import os
import stat
import tempfile
from pathlib import Path

from ..errors import DISK_FULL, Refusal
from .hazards import DEEPEST_PATH

WORKSPACE = "/workspace"
NAME_BYTES = 255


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
        raise Refusal(
            f"{given} leads outside the project. Use a path relative to its root.", "path", "left the project"
        )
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
