"""What the host must know of a test runner."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from ..outcomes import FAILED, MESSAGE_CHARS, PASSED, SKIPPED, UNLOADED, Selection, Test


@dataclass(frozen=True)
class Runner:
    # Turns one report into tests, or raises ValueError.
    read: Callable[[bytes], Iterable[Test]]
    # The suffix of the reports that its hook writes.
    suffix: str = ""
    # Where it leaves reports in the tree by itself, in a project with one of these files at its top.
    report_globs: tuple[str, ...] = ()
    project_files: tuple[str, ...] = ()
    # The programs that a script in `hooks/` stands in front of, and that script.
    programs: tuple[str, ...] = ()
    script: str = ""
    # Tells the hook what to run.
    variables: Callable[[Selection], Mapping[str, str]] = lambda _: {}
    # The tests in a source file, for a runner that selects by name. None if they cannot be known from its text.
    names_in: Callable[[str, str], Iterable[str] | None] = lambda _path, _text: ()
    # Output that means failed tests, where the hook has made the runner exit 0 despite them.
    failure_sign: bytes = b""


def read_rows(data: bytes) -> Iterator[Test]:
    """The report that Tabilet's own hooks write: a JSON list of [id, outcome, function, file, message]."""
    for name, outcome, function, file, message in json.loads(data):
        if outcome not in (PASSED, FAILED, SKIPPED, UNLOADED):
            raise ValueError(f"{outcome!r} is no outcome")
        yield Test(str(name), outcome, str(function or name), str(file), str(message)[-MESSAGE_CHARS:])
