"""Just enough Markdown to find prose, headings and table cells, each with its exact place in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..text import line_end

_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|$)")
_FENCE = re.compile(r"[\s>]*(?:[-*+] +|\d+[.)] +)?(`{3,}(?=[^`]*$)|~{3,})(.*)")
_CODE_OR_COMMENT = re.compile(r"`[^`]*`|<!--")
_CELL = re.compile(r"(?:\\.|[^|\\])*\\?")
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")


@dataclass(frozen=True)
class Line:
    """A line outside code blocks, with its comments blanked so that offsets still hold."""

    number: int
    start: int
    text: str
    next_start: int

    @property
    def heading(self) -> tuple[int, str] | None:
        match = _HEADING.match(self.text)
        return (len(match[1]), match[2].strip().rstrip("#").rstrip()) if match else None


@dataclass(frozen=True)
class Cell:
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def plain(self) -> str:
        return self.text.strip("*_` ").casefold()


@dataclass(frozen=True)
class Prose:
    lines: list[Line]
    # Where a fence or comment that never closes begins: all after it is unread.
    unclosed: int | None


def prose(text: str) -> Prose:
    lines: list[Line] = []
    fence, in_comment, opened = "", False, 0
    for number, match in enumerate(_LINE.finditer(text), 1):
        line = match[1].replace("\ufeff", " ")
        marks = None if in_comment else _FENCE.match(line)
        if fence:
            if marks and marks[1].startswith(fence) and not marks[2].strip():
                fence = ""
        elif marks:
            fence, opened = marks[1], number
        elif match[0]:
            if in_comment or "<!--" in line:
                opened = opened if in_comment else number
                line, in_comment = _blank_comments(line, in_comment)
            lines.append(Line(number, match.start(), line, match.end()))
    return Prose(lines, opened if fence or in_comment else None)


def _blank_comments(line: str, in_comment: bool) -> tuple[str, bool]:
    at = 0
    while True:
        if not in_comment:
            opening = next((m for m in _CODE_OR_COMMENT.finditer(line, at) if m[0] == "<!--"), None)
            # Within a table row an unclosed `<!--` is only text.
            if not opening or ("|" in line[: opening.start()] and "-->" not in line[opening.start() :]):
                return line, False
            at = opening.start()
        closing = line.find("-->", at)
        end = len(line) if closing < 0 else closing + 3
        line = line[:at] + " " * (end - at) + line[end:]
        if closing < 0:
            return line, True
        at, in_comment = end, False


def cells(line: Line) -> list[Cell]:
    """The cells of a table line, with or without outer pipes; none if it has no pipe."""
    found, at = [], len(line.text) - len(line.text.lstrip(" \t>"))
    while at <= len(line.text) and (match := _CELL.match(line.text, at)):
        found.append(Cell(line.start + at + len(match[0]) - len(match[0].lstrip()), match[0].strip()))
        at = match.end() + 1
    if len(found) < 2:
        return []
    return found[not found[0].text : len(found) - (not found[-1].text)]


@dataclass(frozen=True)
class TableLine:
    line: Line
    cells: list[Cell]
    header: list[str]

    def column(self, *names: str) -> int | None:
        return next((index for index, name in enumerate(self.header) if name in names), None)

    def text_under(self, pattern: str) -> str:
        pairs = zip(self.header, self.cells, strict=False)
        return ", ".join(cell.text for name, cell in pairs if re.fullmatch(pattern, name))


def table_lines(lines: list[Line]) -> Iterator[TableLine]:
    """Each body line with its header. A blank line does not end a table: people leave them between rows."""
    split = [cells(line) if "|" in line.text else [] for line in lines]
    rules = [bool(found) and all(re.fullmatch(r":?[-–—]+:?", cell.text) for cell in found) for found in split]
    header: list[str] = []
    for index, (line, found) in enumerate(zip(lines, split, strict=True)):
        if not found:
            header = [] if line.text.strip() else header
        elif index + 1 < len(lines) and rules[index + 1] and not any(re.fullmatch(r"`?\[.\]`?", c.text) for c in found):
            header = [cell.plain for cell in found]
        elif not rules[index]:
            yield TableLine(line, found, header)


def append_lines(text: str, more: str) -> str:
    end = line_end(text)
    return text + (end if text and not text.endswith(("\n", "\r")) else "") + more.replace("\n", end)
