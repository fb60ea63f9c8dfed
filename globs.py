"""Globs for paths: anchored at the root, where only `**` crosses folders."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache


def matches(glob: str, path: str) -> bool:
    """A glob that ends in a slash stands for everything below that folder."""
    globs, names = (f"{glob}**" if glob.endswith("/") else glob).split("/"), path.split("/")
    if "**" not in globs:
        return len(globs) == len(names) and all(map(_name_matches, globs, names))
    if globs[-1] != "**" and not _name_matches(globs[-1], names[-1]):
        return False

    @cache
    def match(g: int, n: int) -> bool:
        if g == len(globs) or n == len(names):
            return g == len(globs) and n == len(names)
        if globs[g] == "**":
            return match(g + 1, n) or match(g + 1, n + 1) or match(g, n + 1)
        return _name_matches(globs[g], names[n]) and match(g + 1, n + 1)

    return match(0, 0)


def _name_matches(glob: str, name: str) -> bool:
    # Equality first: `[id].tsx` is a real file name in some frameworks.
    return glob == name or fnmatchcase(name, glob)


def covers(globs: Iterable[str], path: str) -> bool:
    return any(matches(glob, path) for glob in globs)


def matching(globs: Iterable[str], paths: Iterable[str]) -> list[str]:
    """Quick on a large tree: only a path that holds a glob's longest plain part is looked at."""
    globs = list(globs)
    hint = re.compile("|".join(re.escape(max(re.split(r"[*?/]|\[.*\]", glob), key=len)) for glob in globs))
    return [path for path in filter(hint.search, paths) if covers(globs, path)]
