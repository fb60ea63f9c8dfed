"""What a reviewer would look up first: the functions around a diff's changes, and their callers."""

import contextlib
import re
from collections.abc import Sequence

from ...errors import Refusal
from ..evidence.test_edits import HOLDS_TESTS
from ..text import bullets, joined, section
from ..tools.structure import SOURCE_BYTES, Definition, Source, has_grammar, look_up
from ..workspace.workspace import Workspace
from .excerpts import DEFINITION_LINES, numbered

MOST_FILES = 10
MOST_NAMES = 8
CALLERS_EACH = 5
MOST_CHARS = 8000
DIFF_CONTEXT = 3


def _changed_spans(workspace: Workspace, old: str, new: str, path: str) -> list[tuple[int, int]]:
    diff = workspace.git.diff(old, new, path, context=0)
    hunks = re.findall(r"(?m)^@@ -\S+ \+(\d+)(?:,(\d+))? @@", diff)
    return [(int(start), int(start) + max(int(count or 1), 1) - 1) for start, count in hunks]


def _innermost(definitions: Sequence[Definition], span: tuple[int, int]) -> Definition | None:
    around = [found for found in definitions if found.first_line <= span[0] and span[1] <= found.last_line]
    return around[-1] if around else None


def surroundings(workspace: Workspace, old: str, new: str, paths: Sequence[str]) -> str:
    """The working copy must hold `new`."""
    parts, names, budget = [], list[str](), MOST_CHARS
    for path in [path for path in paths if has_grammar(path) and not HOLDS_TESTS.search(path)][:MOST_FILES]:
        with contextlib.suppress(Refusal):
            source = Source(path, workspace.read(path, SOURCE_BYTES))
            definitions, spans = source.definitions(), []
            for first, last in _changed_spans(workspace, old, new, path):
                if found := _innermost(definitions, (first, last)):
                    names.append(found.name)
                    in_the_diff = found.first_line >= first - DIFF_CONTEXT and found.last_line <= last + DIFF_CONTEXT
                    if not in_the_diff and found.last_line - found.first_line <= DEFINITION_LINES:
                        spans.append((found.first_line, found.last_line))
            if 0 < len(text := numbered(source.lines, spans)) <= budget:
                budget -= len(text)
                parts.append(section(f"Around the changes in {path}", text))
    callers = []
    for name in [name for name in dict.fromkeys(names) if re.fullmatch(r"[A-Za-z_]\w*[^\W_]", name)][:MOST_NAMES]:
        uses = look_up(workspace, name, seconds=0.3).references
        callers += [str(place) for place in uses if not HOLDS_TESTS.search(place.path)][:CALLERS_EACH]
    return joined(*parts, section("Some callers of what changed", bullets(dict.fromkeys(callers))))
