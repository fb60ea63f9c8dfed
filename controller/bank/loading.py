"""Reads a bank's files from a commit or from the disk. What is too large, or a link, is never loaded."""

import os
import re
from pathlib import Path

from ...sandbox.git import Git
from .index import ID
from .memory_bank import FILE_BYTES, LINK, ROOTS, TOO_LARGE, Bank


def _may_belong(path: str) -> bool:
    if path.startswith("docs/history/"):  # often the project's own
        return bool(re.fullmatch(rf"docs/history/(index|(\w+-)?{ID})\.md", path))
    return path.lower().endswith(".md")


def read_commit(git: Git, commit: str) -> Bank:
    entries = [entry for entry in git.entries(commit, *ROOTS) if _may_belong(entry.path)]
    files: dict[str, bytes] = {entry.path: TOO_LARGE if entry.is_file else LINK for entry in entries}
    return Bank(files | git.contents([entry for entry in entries if entry.is_file and entry.size <= FILE_BYTES]))


def read_checkout(project: Path) -> Bank:
    files: dict[str, bytes] = {}
    for root in ROOTS[1:]:
        for folder, _, names in os.walk(project / root):
            for path in (Path(folder, name) for name in names):
                if not _may_belong(name := path.relative_to(project).as_posix()):
                    continue
                if path.is_symlink():
                    files[name] = LINK
                elif path.is_file():
                    files[name] = TOO_LARGE if path.stat().st_size > FILE_BYTES else path.read_bytes()
    return Bank(files)
