"""`milestone.md`: the order of milestones, their specifications, and what each depends on."""

import re
from dataclasses import dataclass, field

from .markdown import Line, prose, table_lines

ID = r"[A-Z]\d{2,}"
_LEADING_ID = re.compile(rf"[\W_]*(?:Milestone\s+|status-)?({ID})(?![\w.]\d|\d)")
_DEPENDS = re.compile(r"[\s>*_-]*(?:Depends\s+on|Dependencies)\b(.*)", re.IGNORECASE)
_ID_OR_RANGE = re.compile(r"\b([A-Z])(\d{2,})(?:\s*(?:[-–—]|\.\.|to|through)\s*(?:\1|(?=\d{2,}\b))(\d{2,}))?\b")


@dataclass
class Entry:
    id: str
    line: int
    title: str = ""
    summary: str = ""
    cancelled: bool = False
    # Each dependency as the first and last ID of a range.
    ranges: list[tuple[str, str]] = field(default_factory=list)
    index_row: tuple[int, int] | None = None
    section: tuple[int, int] | None = None


def id_order(milestone_id: str) -> tuple[str, int]:
    return milestone_id[0], int(milestone_id[1:])


def _ranges(text: str) -> list[tuple[str, str]]:
    if re.match(r"[\W_]*(none|nothing)\b", text, re.IGNORECASE):
        return []
    return [(lane + first, lane + (last or first)) for lane, first, last in _ID_OR_RANGE.findall(text)]


def read_index(text: str) -> dict[str, Entry]:
    """Entries in order of priority: the index table's, then those that only have a section."""
    lines = prose(text).lines
    entries: dict[str, Entry] = {}
    for row in table_lines(lines):
        named = row.column("milestone", "id")
        cell = row.cells[named] if named is not None and named < len(row.cells) else row.cells[0]
        if match := _LEADING_ID.match(cell.text):
            entry = entries.setdefault(match[1], Entry(match[1], row.line.number))
            entry.index_row = entry.index_row or (row.line.start, row.line.next_start)
            entry.summary = entry.summary or row.text_under("summary|scope|title|goal|name")
            entry.ranges += _ranges(row.text_under(r"depend.*|requires|prerequisites?|blocked by"))
            entry.cancelled |= bool(re.match(r"\W*(\[X\]|(?i:cancell?ed))", row.text_under("state|status|outcome")))
    headings = [(at, *line.heading) for at, line in enumerate(lines) if line.heading]
    for position, (at, level, title) in enumerate(headings):
        if level > 1 and (match := _LEADING_ID.match(title)):
            entry = entries.setdefault(match[1], Entry(match[1], lines[at].number))
            if not entry.section:
                end = _section_end(headings, position, match[1], len(lines))
                entry.title = title[match.end() :].strip(" -–—:.*`")
                entry.section = (lines[at].start, lines[end].start if end < len(lines) else len(text))
                entry.ranges += _section_ranges(lines[at + 1 : end])
    return entries


def _section_end(headings: list[tuple[int, int, str]], position: int, own_id: str, last: int) -> int:
    for later in range(position + 1, len(headings)):
        at, level, title = headings[later]
        other = _LEADING_ID.match(title)
        if level <= headings[position][1] or (other and other[1] != own_id):
            return at
    return last


def _section_ranges(lines: list[Line]) -> list[tuple[str, str]]:
    ranges, listing = [], False
    for line in lines:
        if match := _DEPENDS.match(line.text):
            said = match[1].strip(" *_.:")
            ranges += _ranges(re.split(r"\.\s", said)[0])
            listing = not said
        elif listing and re.match(r"\s*[-*+]\s", line.text):
            ranges += _ranges(line.text)
        elif line.text.strip():
            listing = False
    return ranges
