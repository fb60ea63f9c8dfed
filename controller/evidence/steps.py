"""The files that say what the checks run: their scripts, and the lists of `make` and its like."""

import contextlib
import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from ...receipts.plan import Check
from ...sandbox.git.gateway import Git

_LAUNCHER = re.compile(
    r"\w+=.*|\$[({]?\w+[)}]?|\d+\w?|[!.]|run|(.*/)?(env|exec|source|if|then|else|do|time|timeout|sh|bash|python[\d.]*"
    r"|node|bun|tsx|ruby|perl|make|uv|poetry|pdm|pipenv|coverage|npx|cross-env)"
)
_MAKE_RULE = re.compile(r"(?m)^([\w./-]+) *:(?!=)(.*(?:\n\t.*)*)")
_LISTS_OF_PROGRAMS = {
    "make": r"(GNU)?[Mm]akefile(\.am|\.in)?|.*\.mk",
    "cmake": r"CMakeLists\.txt|.*\.cmake",
    "meson": r"meson\.build",
    "npm|pnpm|yarn|bun|turbo|nx": r"package\.json",
    "tox": r"tox\.ini",
    "nox": r"noxfile\.py",
    "just": r"\.?[Jj]ustfile",
}
# What can be read as commands for a shell.
_IS_A_SCRIPT = re.compile(r"(^|/)([^./]+|.*\.(ba)?sh)$")
MOST_SCRIPTS = 200


def programs_in(script: str, folder: str) -> Iterator[str]:
    """The project's files that a script may run as programs, unlike those that it only names."""
    for command in re.split(r"[;&|\n]+", script):
        words = [word.strip("@\"'") for word in command.split() if not word.startswith("-")]
        program, *rest = [*dropwhile(_LAUNCHER.fullmatch, words), ""]
        if program == "cd":
            folder = posixpath.join(folder, rest[0])
            continue
        path = posixpath.normpath(posixpath.join(folder, program))
        if re.fullmatch(r"[\w./-]*\w", program) and not path.startswith(("/", "..")):
            yield path


def _named_scripts(path: str, text: str) -> dict[str, str]:
    if path.endswith("Makefile"):
        return dict(_MAKE_RULE.findall(text))
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):  # the check will say what is wrong
        return {name: str(script) for name, script in json.loads(text.removeprefix("\ufeff"))["scripts"].items()}
    return {}


def _reached(scripts: dict[str, str], command: str) -> Iterator[str]:
    """Only those that a command leads to: another may start the product itself."""
    unread = [command]
    while unread:
        words = re.findall(r"[\w:./-]+", unread.pop())
        for name in (f"{when}{word}" for word in words for when in ("", "pre", "post")):
            if name in scripts:
                unread.append(scripts.pop(name))
                yield unread[-1]


class Steps:
    """Use `in` to ask whether a file is one of them, in any of the trees."""

    def __init__(self, git: Git, trees: Sequence[str], checks: Sequence[Check]) -> None:
        self._git = git
        self._scripts: set[str] = set()
        self._lists: set[str] = set()
        for tree in trees:
            unread, seen = [(" ".join(check.argv), check.cwd) for check in checks], set[tuple[str, str]]()
            while unread and len(seen) < MOST_SCRIPTS:
                seen.add(script := unread.pop())
                unread += [(text, script[1]) for text in self._read(tree, *script) if (text, script[1]) not in seen]

    def _read(self, tree: str, text: str, folder: str) -> Iterator[str]:
        """Note the files that a script runs, and give the scripts among them."""
        programs = [program for program in _LISTS_OF_PROGRAMS if re.search(rf"\b({program})\b", text)]
        self._lists.update(_LISTS_OF_PROGRAMS[program] for program in programs)
        places = (posixpath.normpath(posixpath.join(folder, name)) for name in ("Makefile", "package.json"))
        lists = [path for path in places if programs and path in self]
        named = sorted(set(programs_in(text, folder)))[:MOST_SCRIPTS]
        files = [path for path, kind in self._git.children(tree, *named).items() if " blob " in kind] if named else []
        self._scripts.update(files)
        for path, data in self._git.read(tree, *lists, *filter(_IS_A_SCRIPT.search, files), most_bytes=200_000).items():
            content = data.decode(errors="replace")
            yield from _reached(_named_scripts(path, content), text) if path in lists else (content,)

    def __contains__(self, path: str) -> bool:
        return path in self._scripts or any(re.fullmatch(names, posixpath.basename(path)) for names in self._lists)
