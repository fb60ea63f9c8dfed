"""TAP, as tap and tape write it. A test is a subtest or, in tape, the assertions under one comment."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..outcomes import FAILED, MESSAGE_CHARS, PASSED, SKIPPED, UNLOADED, Test
from .runner import Runner

_POINT = re.compile(r"( *)(not )?ok\b *\d* *(?:- )?(.*?)(?: *(?<!\\)# *((?i:skip|todo|time=).*?))?( \{)?$")
_SCRIPT = re.compile(r"\S+\.[cm]?[jt]sx?$")
INDENT = 4


@dataclass
class _Point:
    name: str
    outcome: str = PASSED
    details: list[str] = field(default_factory=list)
    inner: list["_Point"] = field(default_factory=list)


def _points(lines: list[str]) -> list[_Point]:
    """A subtest's points come before its own, unless that ends in a brace."""
    waiting: dict[int, list[_Point]] = {0: []}
    last, end_of_details, group = _Point(""), "", None
    for line in lines:
        depth = (len(line) - len(line.lstrip(" "))) // INDENT
        if end_of_details:
            last.details.append(line.strip())
            end_of_details = "" if line == end_of_details else end_of_details
        elif line.strip() == "---":
            end_of_details = line.replace("---", "...")
        elif line.strip() == "}" and waiting.get(depth):
            waiting[depth][-1].inner = waiting.pop(depth + 1, [])
        elif found := _POINT.match(line):
            is_off = (found[4] or "").lower().startswith(("skip", "todo"))
            last = _Point(found[3], SKIPPED if is_off else FAILED if found[2] else PASSED)
            last.inner = waiting.pop(depth + 1, [])
            (group.inner if group and not depth else waiting.setdefault(depth, [])).append(last)
            if group and last.outcome == FAILED:
                group.outcome = FAILED
        elif line.startswith("# ") and not line.startswith("# Subtest") and not lines[0].startswith("# Folder"):
            group = _Point(line.removeprefix("# ").removeprefix("SKIP "), SKIPPED if line[2:7] == "SKIP " else PASSED)
            waiting[0].append(group)
    if group and not any(line.startswith("1..") for line in lines):
        group.outcome = FAILED
        group.inner.append(_Point("the process ended within this test", FAILED))
    return waiting[0]


def _tests(point: _Point, prefix: str, file: str) -> Iterator[Test]:
    name = f"{prefix}{point.name}"
    for inner in point.inner:
        if inner.inner or inner.outcome == SKIPPED:
            yield from _tests(inner, f"{name} > ", file)
    assertions = [inner for inner in point.inner if not inner.inner and inner.outcome != SKIPPED]
    failed = [f"not ok {one.name}\n" + "\n".join(one.details) for one in assertions if one.outcome == FAILED]
    is_explained = any(inner.outcome == FAILED for inner in point.inner)
    if point.outcome == FAILED and not is_explained:
        yield Test(name, FAILED if prefix else UNLOADED, name, file, "\n".join(point.details)[:MESSAGE_CHARS])
    elif point.outcome == SKIPPED:
        yield Test(name, SKIPPED, name, file)
    elif assertions:
        yield Test(name, FAILED if failed else PASSED, name, file, "\n".join(failed)[:MESSAGE_CHARS])


def _read(data: bytes) -> Iterator[Test]:
    lines = data.decode(errors="replace").splitlines()
    folder = lines[0].removeprefix("# Folder: ") if lines[0].startswith("# Folder: ") else None
    for point in _points(lines):
        if folder is not None and _SCRIPT.match(point.name):
            point.name = posixpath.normpath(posixpath.join(folder, point.name))
            yield from _tests(point, "", point.name)
        else:
            yield from _tests(point, "", "")


RUNNER = Runner(_read, "tap")
