"""Git LFS without its filter. The host sees only pointers; containers get the content mounted over them."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import Exit, Stop
from .git import Git, nul_joined

POINTER = re.compile(rb"version \S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")
LARGEST_POINTER_BYTES = 1024


def read_pointers(git: Git, commit: str, paths: Sequence[str]) -> dict[str, str]:
    """For those of the paths that are committed as pointers, the hash of their content."""
    tracked = git.filtered(nul_joined(paths), ["lfs"]) if paths else {}
    entries = [entry for entry in git.entries(commit) if entry.path in tracked] if tracked else []
    small = git.contents([entry for entry in entries if entry.is_file and entry.size < LARGEST_POINTER_BYTES])
    return {path: found[1].decode() for path, data in small.items() if (found := POINTER.match(data))}


def holds(file: Path, content_hash: str) -> bool:
    if file.is_symlink() or not file.is_file():
        return False
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest() == content_hash


def stored_content(git: Git, commit: str, store: Path) -> dict[str, Path]:
    found = {
        path: store / "objects" / name[:2] / name[2:4] / name
        for path, name in read_pointers(git, commit, git.files(commit)).items()
    }
    if missing := [path for path, content in found.items() if not content.is_file()]:
        raise Stop(
            Exit.SETUP, f"The content of the Git LFS file {missing[0]} is not on this machine.", "Run `git lfs fetch`."
        )
    return found
