"""`milestone.md`: the order of milestones, their specifications, and what each depends on."""

import re
from dataclasses import dataclass, field

from .markdown import Line, TableLine, prose, table_lines

ID = r"[A-Z]\d{2,}"
# Not `M01.2`, `M01/T1`, `M01-a` or `M01-M05`: those name rows and ranges.
_LEADING_ID = re.compile(rf"[\W_]*(?:Milestone\s+|status-)?({ID})(?!\d|\.\d|/\w|-[A-Z]?\d|-\w\b)")
_DEPENDS = re.compile(r"(?:^[\s>#*_-]*|\*\*|\.\s+)(?:Depends\s+on|Dependencies)\b(.*)", re.IGNORECASE)
_DEPENDS_COLUMN = r"depend.*|requires|prerequisites?|blocked by"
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
    if re.match(r"[\W_]*(no|none|nothing)\b", text, re.IGNORECASE):
        return []
    text = re.sub(r"\([^)]*\)", "", text)  # an aside, or a link's target
    return [(lane + first, lane + (last or first)) for lane, first, last in _ID_OR_RANGE.findall(text)]


def read_index(text: str) -> dict[str, Entry]:
    """Entries in order of priority: the index table's, then those that only have a section."""
    lines = prose(text).lines
    sections, in_sections = dict[str, Entry](), set[int]()
    headings = [(at, *line.heading) for at, line in enumerate(lines) if line.heading]
    for position, (at, level, title) in enumerate(headings):
        if level > 1 and (match := _LEADING_ID.match(title)) and match[1] not in sections:
            end = _section_end(headings, position, match[1], len(lines))
            entry = sections[match[1]] = Entry(match[1], lines[at].number, title[match.end() :].strip(" -–—:.*`"))
            entry.section = (lines[at].start, lines[end].start if end < len(lines) else len(text))
            entry.ranges = _section_ranges(lines[at + 1 : end])
            in_sections.update(range(at, end))
    indexed: dict[str, Entry] = {}
    for row in table_lines([line for at, line in enumerate(lines) if at not in in_sections]):
        if name := _named_by(row):
            entry = indexed.setdefault(name, sections.get(name) or Entry(name, row.line.number))
            entry.index_row = entry.index_row or (row.line.start, row.line.next_start)
            entry.summary = entry.summary or row.text_under("summary|scope|title|goal|name")
            entry.ranges += _ranges(row.text_under(_DEPENDS_COLUMN))
            entry.cancelled |= bool(re.match(r"\W*(\[X\]|(?i:cancell?ed))", row.text_under("state|status|outcome")))
    return indexed | sections


def _named_by(row: TableLine) -> str:
    headed = [cell for name, cell in zip(row.header, row.cells, strict=False) if re.search(r"\b(milestone|id)\b", name)]
    return next((match[1] for cell in (*headed, row.cells[0]) if (match := _LEADING_ID.match(cell.text))), "")


def _section_end(headings: list[tuple[int, int, str]], position: int, own_id: str, last: int) -> int:
    for later in range(position + 1, len(headings)):
        at, level, title = headings[later]
        other = _LEADING_ID.match(title)
        if level <= headings[position][1] or (other and other[1] != own_id):
            return at
    return last


def _section_ranges(lines: list[Line]) -> list[tuple[str, str]]:
    """What follows each `Depends on`: one sentence, which may be wrapped, or a list."""
    ranges = []
    for at, line in enumerate(lines):
        if not (match := _DEPENDS.search(line.text)):
            continue
        said = match[1].strip(" *_.:") and match[1].lstrip(" *_.:")
        listing = not said
        for more in (later.text for later in lines[at + 1 :]):
            item = re.match(r"\s*[-*+]\s", more)
            if listing and item:
                ranges += _ranges(more)
            elif not more.strip() and listing and not (said or ranges):
                continue
            elif not more.strip() or item or re.match(r"\s*(#|\*\*|\|)", more):
                break
            else:
                said += f" {more}"
        ranges += _ranges(re.split(r"\.(?:\s|\*)", said)[0])
    return ranges
