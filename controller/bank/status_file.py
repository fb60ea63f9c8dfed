"""One status file: its rows, its review gate, and the edits that the host makes to them."""

import json
import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any, Literal

from ..text import line_end, markdown_cell, visible
from .markdown import Cell, Line, TableLine, prose, table_lines

RowState = Literal["pending", "in_progress", "completed", "blocked", "cancelled", "historical"]
STATES: dict[str, RowState] = {
    " ": "pending",
    "~": "in_progress",
    "+": "completed",
    "!": "blocked",
    "X": "cancelled",
    "-": "historical",
}
_MARKER = re.compile(r"[*_`\s]*\\?\[(\s*|[^\]\s])\\?\](?![(\[])")
_ANY_MARKER = re.compile(r"[*_`\s]*\[[\s~+!Xx-]\][*_`\s]*")
_GATE_LINE = re.compile(r"\s*\*\*Review (gate|iterations|findings)[.:]?\*\*[.:]?\s*(.*?)\s*", re.IGNORECASE)
_GATE_VALUE = {"gate": r"`?(active|passed)`?\.?", "iterations": r"`?(\d{1,9})`?\.?", "findings": r"`?(\[.*\])`?"}
_NEEDS = re.compile(r"\b(?:depends\s+on|blocked\s+by)[*_]*\s*:[*_]*\s*", re.IGNORECASE)
_DEPENDS_COLUMN = r"depends( on)?|dependencies|blocked by"
_HOSTS_NOTE = re.compile(r"\(Blocked: .*\)$")
_EARLIER_REASON = re.compile(r"[^\r\n]*?( \(Blocked: (?:\\.|[^\\|\r\n])*\))(?= *(?:[|\r\n]|$))")
_MEANINGS = re.compile(
    r"\W*(pending|not (yet )?(started|begun)|to ?do|in progress|completed?|done|blocked|cancell?ed"
    r"|historical|superseded)\b",
    re.IGNORECASE,
)


def item_key(item: str) -> str:
    """What makes two spellings the same item."""
    return " ".join(re.sub(r"[`*\\]", "", unicodedata.normalize("NFKC", item)).split())


@dataclass(frozen=True)
class Problem:
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


@dataclass(frozen=True)
class Row:
    file: str
    line: int
    item: str
    state: RowState
    text: str
    # The text after each "depends on:", still to be matched with rows.
    needs: tuple[str, ...]
    marker: tuple[int, int]
    note_at: int | None

    @property
    def open(self) -> bool:
        return self.state in ("pending", "in_progress", "blocked")


@dataclass
class ReviewGate:
    state: str = ""
    iterations: int = 0
    findings: str = "[]"
    lines: dict[str, Line] = field(default_factory=dict, compare=False)


class StatusFile:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self.rows: list[Row] = []
        self.problems: list[Problem] = []
        self.gate = ReviewGate()
        read = prose(text)
        self.lines = read.lines
        self.heading = next((line for line in self.lines if line.heading), None)
        if read.unclosed:
            self._report(read.unclosed, "this code fence or comment never closes, so rows after it are unread")
        for table_line in table_lines(self.lines):
            self._read_row(table_line)
        for line in self.lines:
            if "**" in line.text and (match := _GATE_LINE.fullmatch(line.text)):
                self._read_gate(line, match[1].lower(), match[2])
        if not self.rows and not self.problems:
            self._report_rows_in_disguise()

    def _report(self, line: int, message: str) -> None:
        self.problems.append(Problem(self.path, line, message))

    def _read_row(self, entry: TableLine) -> None:
        found, number = entry.cells, entry.line.number
        if _holds_no_rows(entry):
            return
        headed = entry.column("state", "status")
        column = 1 if headed is None else headed
        marked = [index for index, cell in enumerate(found) if _ANY_MARKER.fullmatch(cell.text)]
        if marked == [1] and len(found) <= len(entry.header):
            column = 1
        marker = _MARKER.match(found[column].text) if column < len(found) else None
        if not marker:
            if marked:
                self._report(number, "the marker is not in the state column; write a `|` inside a cell as `\\|`")
            elif headed is not None and _names_work(entry, r"|\bid\b") and any(cell.text for cell in found):
                self._report(number, "this row has no marker; write one of `[ ]` `[~]` `[+]` `[!]` `[X]` `[-]`")
        elif not (state := STATES.get(marker[1].strip() or " ")):
            advice = "could mean done or cancelled" if marker[1] == "x" else "is not a marker"
            self._report(number, f"`[{marker[1]}]` {advice}; write `[+]` for done or `[X]` for cancelled")
        elif not (item := next((cell.text for index, cell in enumerate(found[:2]) if index != column), "")):
            self._report(number, "this row has no item in its first cell")
        else:
            at = found[column].start
            self.rows.append(
                Row(
                    self.path,
                    number,
                    item,
                    state,
                    entry.line.text.strip(),
                    _needs(entry),
                    (at + marker.start(1), at + marker.end(1)),
                    next((cell.end for cell in reversed(_notes(entry)[column + 1 :]) if cell), None),
                )
            )

    def _read_gate(self, line: Line, name: str, value: str) -> None:
        # Free prose after the label is not a gate.
        if not (match := re.fullmatch(_GATE_VALUE[name], value, re.IGNORECASE)):
            return
        if name in self.gate.lines:
            self._report(line.number, f"a second `Review {name}` line; keep one")
            return
        self.gate.lines[name] = line
        if name == "gate":
            self.gate.state = match[1].lower()
        elif name == "iterations":
            self.gate.iterations = int(match[1])
        else:
            self.gate.findings = match[1]

    def _report_rows_in_disguise(self) -> None:
        for line in self.lines:
            if re.match(r"\s*([-*+]|\d+\.)\s+`?\[[ ~+!Xx-]\]", line.text):
                self._report(line.number, "tasks in a list are not rows; use a table `| Item | State | Notes |`")
                return
        first = self.text.lstrip("\ufeff \r\n")[:3]
        if first in ("```", "~~~") and not any(line.text.strip() for line in self.lines):
            self._report(1, "the whole file is inside a code fence; remove the fence")

    def with_state(self, row: Row, state: RowState, reason: str = "") -> str:
        marker = next(marker for marker, named in STATES.items() if named == state)
        text = self.text
        # Without a notes column, the reason stands beside the marker.
        start = end = row.note_at or re.compile(r"\\?\][*_`]*").match(text, row.marker[1]).end()  # type: ignore[union-attr]
        if row.state == "blocked" and (earlier := _EARLIER_REASON.match(text, row.marker[1])):
            start, end = earlier.span(1)
        text = text[:start] + (reason and f" (Blocked: {markdown_cell(reason)})") + text[end:]
        return text[: row.marker[0]] + marker + text[row.marker[1] :]

    def with_gate(self, state: str, iterations: int, findings: list[dict[str, Any]]) -> str:
        end, text, known = line_end(self.text), self.text, self.gate.lines
        encoded = json.dumps(findings, ensure_ascii=False)
        # As JSON escapes, characters that Markdown would act on stay plain and read back unchanged.
        encoded = re.sub(r"[<`|]|[^\x20-\x7e]", _escape_if_active, encoded).replace("](", "]\\u0028")
        values = {"gate": state, "iterations": str(iterations), "findings": encoded}
        written = {name: f"**Review {name}.** {value}" for name, value in values.items()}
        missing = [line for name, line in written.items() if name not in known]
        for name, line in sorted(known.items(), key=lambda entry: -entry[1].start):
            start = line.start + text.startswith("\ufeff", line.start)
            text = text[:start] + end.join([written[name], *missing]) + text[line.start + len(line.text) :]
            missing = []
        if not missing:
            return text
        if not self.heading:
            at = int(text.startswith("\ufeff"))
            return text[:at] + end.join([*missing, "", ""]) + text[at:]
        at = self.heading.start + len(self.heading.text)
        following = next((line for line in self.lines if line.start == self.heading.next_start), None)
        gap = [""] if following and following.text.strip() else []
        return text[:at] + end.join(["", "", *missing, *gap]) + text[at:]


def _escape_if_active(match: re.Match[str]) -> str:
    character = match[0]
    if character.isascii():
        return f"\\u{ord(character):04x}"
    return character if visible(character) == character else json.dumps(character)[1:-1]


def _names_work(entry: TableLine, also: str = "") -> bool:
    return any(re.search(rf"\b(item|task|step|work)\b{also}", name) for name in entry.header)


def _holds_no_rows(entry: TableLine) -> bool:
    """Legends and findings tables. In doubt a line is a row, so that none is dropped in silence."""
    if _names_work(entry):
        return False
    header, state = set(entry.header), entry.column("state", "status")
    finding = entry.column("finding", "findings")
    if {"severity", "disposition"} <= header or (finding is not None and (state is None or finding < state)):
        return True
    gives_a_meaning = state is None or any(_MEANINGS.match(cell.text) for cell in entry.cells[1:2])
    explains = _ANY_MARKER.fullmatch(entry.cells[0].text) and gives_a_meaning
    return bool(explains or header & {"symbol", "meaning", "legend"})


def _notes(entry: TableLine) -> list[Cell | None]:
    """Each cell that may hold prose, in its place; None for a column of dependencies."""
    names = [*entry.header, *[""] * len(entry.cells)]
    return [
        None if re.fullmatch(_DEPENDS_COLUMN, name) else cell for cell, name in zip(entry.cells, names, strict=False)
    ]


def _needs(entry: TableLine) -> tuple[str, ...]:
    # The reason that the host wrote for a block is a model's prose, and declares nothing.
    notes = (_HOSTS_NOTE.sub("", cell.text).replace("<br>", ". ") for cell in _notes(entry)[1:] if cell)
    in_notes = [said.strip() for note in notes for said in _NEEDS.split(note)[1:]]
    return (*in_notes, *filter(None, [entry.text_under(_DEPENDS_COLUMN)]))
