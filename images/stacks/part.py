"""What a stack says about one folder of a project. Scripts are for `sh`, and run in that folder."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from ...receipts.plan import Dependency
from ...sandbox.installed import INSTALLED
from ..credentials import Credentials, users_settings
from .committed import Folder

__all__ = ["DOWNLOADS", "INSTALLED", "Part", "Stack", "commands", "shell"]
# Kept between a project's installs, and seen by nothing else.
DOWNLOADS = "/tabilet/downloads"


@dataclass
class Part:
    stack: str
    _: KW_ONLY
    manager: str
    folder: str
    base: str
    has_tests: bool
    # All that `fetch` sees, unless it `needs_tree`. A change to one of them outdates the image.
    manifests: dict[str, bytes] = field(default_factory=dict)
    # What `fetch` sees in place of these files.
    stand_ins: dict[str, bytes] = field(default_factory=dict)
    # Why `fetch` must see the committed tree, if it must.
    needs_tree: str = ""
    # As root, with a network, into the image. `images/prepare.sh` has the helpers.
    tools: list[str] = field(default_factory=list)
    # With a network.
    fetch: list[str] = field(default_factory=list)
    # With none, on the whole tree.
    build: list[str] = field(default_factory=list)
    # Git pathspecs. When their files change, `build` runs again before a check.
    build_inputs: list[str] = field(default_factory=list)
    # False where what the steps leave in the tree could be stale when a check runs.
    keeps_leftovers: bool = True
    environment: dict[str, str] = field(default_factory=dict)
    programs: list[str] = field(default_factory=list)
    # For each check, the commands to try, best first.
    checks: dict[str, list[list[str]]] = field(default_factory=dict)
    # The script that adds a dependency to the manifests.
    add: Callable[[Dependency], str] | None = None
    # From the folder of what is installed and a package's name: its version there, or "".
    version_of: Callable[[Path, str], str] = lambda _folder, _name: ""

    # Whether a folder below it, given from the top, is part of it and so no project of its own.
    covers: Callable[[str], bool] = lambda _: True
    # Shell lines that every script needs first, and those that only `fetch` and `add` need.
    prelude: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    package_name: str = r"[^/@]+"
    # Files that `add` may create.
    creates: list[str] = field(default_factory=list)

    @property
    def key(self) -> str:
        return self.folder or self.stack

    def __str__(self) -> str:
        return f"{self.stack} with {self.manager}" + (f" in {self.folder}" if self.folder else "")


@dataclass(frozen=True)
class Stack:
    name: str
    marks: Sequence[str]
    read: Callable[[Folder], Part | None]
    # The user's settings that its step with a network gets. The path is the project's.
    credentials: Callable[[Part, Path], Credentials] = lambda _part, _project: users_settings()


def shell(*steps: str) -> list[str]:
    return ["sh", "-c", " && ".join(steps)]


def commands(*lines: str) -> list[list[str]]:
    return [shlex.split(line) for line in dict.fromkeys(lines) if line]
