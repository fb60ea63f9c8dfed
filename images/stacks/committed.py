"""A commit's files as the stacks read them. Uncommitted files and links are never seen, so none can reach a build."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...errors import bad_usage
from ...globs import matching
from ...sandbox.git.gateway import Git
from ...sandbox.git.repository import Repository


def _yaml(data: bytes) -> Any:
    import yaml  # most launches read none

    try:
        return yaml.safe_load(data)
    except yaml.YAMLError as error:
        raise ValueError(error) from error


PARSERS: dict[str, Callable[[bytes], Any]] = {
    "json": json.loads,
    "toml": lambda data: tomllib.loads(data.decode("utf-8-sig")),
    "yaml": _yaml,
}


class Committed:
    def __init__(self, git: Git, commit: str) -> None:
        self.commit = commit
        self._git = git
        self.entries = {entry.path: entry for entry in git.entries(commit) if entry.is_file}
        self._loaded: dict[str, bytes] = {}

    def load(self, paths: Iterable[str]) -> dict[str, bytes]:
        wanted = [path for path in paths if path in self.entries]
        self._loaded |= self._git.contents([self.entries[path] for path in wanted if path not in self._loaded])
        return {path: self._loaded[path] for path in wanted}


def dig(document: object, *keys: str) -> Any:
    """The value under these keys, or an empty mapping."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return {} if document is None else document


def listed(document: object, *keys: str) -> list[Any]:
    return found if isinstance(found := dig(document, *keys), list) else []


@dataclass(frozen=True)
class Folder:
    """Names are relative to this folder, which is "" at the top."""

    tree: Committed
    path: str

    def whole(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.path, name))

    @cached_property
    def names(self) -> list[str]:
        prefix = self.path and f"{self.path}/"
        return [path.removeprefix(prefix) for path in self.tree.entries if path.startswith(prefix)]

    def matching(self, *globs: str) -> list[str]:
        return matching(globs, self.names)

    def has(self, name: str) -> bool:
        return self.whole(name) in self.tree.entries

    def has_folder(self, name: str) -> bool:
        return bool(self.matching(f"{posixpath.normpath(name)}/**"))

    def files(self, *globs: str) -> dict[str, bytes]:
        """By their whole paths."""
        return self.tree.load(map(self.whole, self.matching(*globs)))

    def data(self, name: str) -> bytes:
        return self.tree.load([self.whole(name)]).get(self.whole(name), b"")

    def text(self, name: str) -> str:
        try:
            return self.data(name).decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            raise bad_usage(f"{self.whole(name)} is not UTF-8.", "Save it as UTF-8, and commit.") from error

    def mentions(self, pattern: bytes, *globs: str) -> bool:
        paths = map(self.whole, self.matching(*globs)[:50])
        return any(re.search(pattern, data, re.MULTILINE) for data in self.tree.load(paths).values())

    def parsed(self, name: str, syntax: str) -> dict[str, Any]:
        try:
            return dict(PARSERS[syntax](self.data(name)) or {}) if self.has(name) else {}
        except (ValueError, TypeError) as error:
            raise bad_usage(f"{self.whole(name)} cannot be read: {error}.", "Fix it, and commit.") from error

    def pinned(self, tool: str, *version_files: str) -> str:
        """The version that the project pins for a language, here or at the top."""
        for folder in (self, Folder(self.tree, "")):
            said = [folder.text(name) for name in version_files]
            for name in (".tool-versions", "mise.toml", ".mise.toml"):
                said += re.findall(rf"(?m)^{tool}\b(.*)", folder.text(name))
            if found := re.search(r"(?m)^[ =\"'v]*(\d+(?:\.\d+)*)", "\n".join(said)):
                return found[1]
        return ""


def last_commit(repository: Repository) -> Committed:
    return Committed(repository.git, repository.git.resolve("HEAD"))
