"""The parts of files that a task is about. Each excerpt says what it leaves out."""

import contextlib
import re
from collections.abc import Collection, Iterable, Sequence

from ....errors import Refusal
from ...evidence.judges import HOLDS_TESTS
from ...text import bullets, fenced, is_binary, is_utf8, joined, section, some_of
from ...workspace import Workspace
from ..tools.structure import SOURCE_BYTES, Definition, Source, has_grammar, look_up

WHOLE_CHARS = 2000
HEAD_CHARS = 240
OUTLINE_CHARS = 400
DEFINITION_LINES = 80
FILE_CHARS = 6000
MOST_FILES = 12
MOST_LOOKUPS = 8
LOG = re.compile(r"(?i)(^|/)(change|history|news|release)[^/]*$")
_CODE_WORD = re.compile(r"`([^`\n]+)`|\b([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+|\w*[a-z][A-Z]\w*|\w*[A-Za-z]_\w+|\w+(?=\())")
MOST_NAMES = 8
CALLERS_EACH = 5
MOST_CHARS = 8000
DIFF_CONTEXT = 3


def identifiers(text: str) -> list[str]:
    """The words of a request that look like code."""
    marked = (quoted or bare for quoted, bare in _CODE_WORD.findall(text))
    return list(dict.fromkeys(word for phrase in marked for word in re.findall(r"[A-Za-z_]\w{2,}", phrase)))


def numbered(lines: Sequence[str], spans: Iterable[tuple[int, int]]) -> str:
    """These spans of lines, each under its place. The lines themselves are bare, so that an edit can copy them."""
    wanted = sorted({number for first, last in spans for number in range(first, min(last, len(lines)) + 1)})
    runs: list[list[int]] = []
    for number in wanted:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return "\n".join(f"Lines {run[0]}-{run[-1]}:\n{fenced(chr(10).join(lines[run[0] - 1 : run[-1]]))}" for run in runs)


def span_of(definition: Definition) -> tuple[int, int]:
    """All of it, or the start of a long one."""
    is_long = definition.last_line - definition.first_line > DEFINITION_LINES
    return definition.first_line, definition.first_line + DEFINITION_LINES // 4 if is_long else definition.last_line


def _head(lines: Sequence[str], chars: int) -> tuple[int, int]:
    count = 0
    while count < len(lines) and (chars := chars - len(lines[count]) - 1) > 0:
        count += 1
    return 1, count


def excerpt(workspace: Workspace, path: str, names: Collection[str], *, is_test: bool = False) -> str:
    """Raises a Refusal where the file cannot be shown."""
    data = workspace.read(path, SOURCE_BYTES)
    if is_binary(data) or not is_utf8(data):
        raise Refusal("not UTF-8 text")
    text = data.decode("utf-8-sig").replace("\r\n", "\n")
    if len(text) <= WHOLE_CHARS:
        return section(f"{path}, as it is now", fenced(text))
    lines = text.removesuffix("\n").split("\n")
    definitions = Source(path, data).definitions() if has_grammar(path) else []
    spans = [_head(lines, HEAD_CHARS if definitions or LOG.search(path) else 3 * HEAD_CHARS)]
    if is_test and definitions:  # new tests mostly go at the end, in the manner of the last one
        spans.append((max(span_of(definitions[-1])[0] - 3, len(lines) - DEFINITION_LINES // 3), len(lines)))
    for definition in (definition for definition in definitions if definition.name in names):
        if len(numbered(lines, [*spans, span_of(definition)])) <= FILE_CHARS:
            spans.append(span_of(definition))
    others = [f"{one.name}:{one.first_line}" for one in definitions if one.name not in names and one.depth < 2]
    outline = some_of(others, OUTLINE_CHARS // 16)
    rest = f"The rest is left out. It defines, by line: {outline}" if outline else "The rest is left out."
    return section(f"{path}, in part ({len(lines):,} lines)", f"{numbered(lines, spans)}\n{rest}")


def files_brief(workspace: Workspace, paths: Sequence[str], names: Collection[str], tests: Collection[str]) -> str:
    parts, left_out = [], list(paths[MOST_FILES:])
    for path in paths[:MOST_FILES]:
        try:
            parts.append(excerpt(workspace, path, names, is_test=path in tests))
        except Refusal:
            left_out.append(path)
    return joined(*parts, (left_out and f"Also in your scope, and not shown: {some_of(left_out, 15)}") or "")


def lookups(workspace: Workspace, request: str) -> str:
    """Where the request's identifiers are defined and used, which the planner would ask first."""
    parts, budget = [], FILE_CHARS
    for name in identifiers(request)[:MOST_LOOKUPS]:
        symbol = look_up(workspace, name, seconds=0.3)
        if not 0 < len(symbol.definitions) <= 3:
            continue
        shown = []
        for path in dict.fromkeys(place.path for place in symbol.definitions):
            source = Source(path, workspace.read(path))
            text = numbered(source.lines, [span_of(found) for found in source.definitions() if found.name == name])
            if len(text) <= budget:
                budget -= len(text)
                shown.append(f"{path}, {text}")
        uses = list(dict.fromkeys(map(str, symbol.references)))
        more = [f"and {len(uses) - 6:,} more uses"] if uses[6:] else []
        lines = [*(shown or map(str, symbol.definitions)), bullets(uses[:6] + more)]
        parts.append(section(f"`{name}`", "\n".join(lines)))
    return joined(*parts)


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
