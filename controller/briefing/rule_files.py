"""The project's rules for agents: AGENTS.md in each folder, or CLAUDE.md where a folder has none."""

import posixpath
from collections.abc import Iterable, Sequence

from ...sandbox.git import Git
from ..scope import covers

NAMES = ("AGENTS.md", "CLAUDE.md")
MOST_BYTES = 64 << 10
MOST_FOLDERS = 12


def _rules_in(git: Git, commit: str, folders: Iterable[str]) -> dict[str, str]:
    found = {}
    for folder in folders if commit else ():
        for path in (posixpath.join(folder, name) for name in NAMES):
            if data := git.read_through_links(commit, path, MOST_BYTES):
                found[path] = data.decode("utf-8-sig", errors="replace")
                break
    return found


def root_rules(git: Git, commit: str) -> dict[str, str]:
    return _rules_in(git, commit, [""])


def folder_rules(git: Git, commit: str, tracked: Sequence[str], globs: Sequence[str]) -> dict[str, str]:
    """The rules of the folders above these paths, the root's aside, outermost first."""
    folders = sorted({posixpath.dirname(path) for path in tracked if path.endswith(NAMES)} - {""})

    def is_reached(folder: str) -> bool:
        inside = (path for path in tracked if path.startswith(f"{folder}/"))
        return any(glob.startswith(f"{folder}/") for glob in globs) or any(covers(globs, path) for path in inside)

    return _rules_in(git, commit, list(filter(is_reached, folders))[:MOST_FOLDERS])
