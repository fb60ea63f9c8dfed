"""A whole memory bank: milestones in order of priority, their rows, history, and problems."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ...sandbox.git.gateway import Git
from .index import ID, Entry, id_order, read_index
from .markdown import prose, table_lines
from .status_file import Problem, ReviewGate, Row, StatusFile, item_key

# Files to write, or to delete where None.
Files = Mapping[str, bytes | None]
FOLDERS = ("tabilet/memory-bank", "memory-bank")
HISTORY = "tabilet/docs/history"
HISTORY_FOLDERS = (HISTORY, "docs/history", *(f"{folder}/history" for folder in FOLDERS))
DOCUMENT_FOLDERS = ("tabilet/docs", "tabilet/evolution")
ROOTS = ("AGENTS.md", *FOLDERS, *DOCUMENT_FOLDERS, "docs/history")
FACT_FILES = ("product.md", "architecture.md", "tech-stack.md", "lessons.md")
FILE_BYTES = 4 << 20
UNKNOWN_OUTCOME = "unknown"


class NotLoaded(bytes):
    """Stands in for a file that is there but was not read, so that it never passes for an empty one."""

    why = ""


def not_loaded(why: str) -> NotLoaded:
    placeholder = NotLoaded(b"\0")
    placeholder.why = why
    return placeholder


TOO_LARGE = not_loaded(f"over the limit of {FILE_BYTES >> 20} MiB; split it")
LINK = not_loaded("a symbolic link, which is never followed; put the file itself here")


def _marks_a_bank(folder: str, path: str) -> bool:
    """Other tools keep a `memory-bank` folder too, with files of other names."""
    return bool(re.fullmatch(rf"{folder}/(milestone|status|status-{ID})\.md", path))


@dataclass
class Milestone:
    id: str
    file: StatusFile
    entry: Entry
    children: list[StatusFile] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def rows(self) -> list[Row]:
        return [row for file in (self.file, *self.children) for row in file.rows]

    @property
    def gate(self) -> ReviewGate:
        return self.file.gate

    @property
    def open_rows(self) -> list[Row]:
        """The rows that keep it open. An `option` file's never do."""
        return [row for row in self.rows if row.open and not row.file.rpartition("/")[2].startswith("option-")]

    @property
    def closable(self) -> bool:
        """Nothing is open, and nothing is so ambiguous that it might be."""
        return not (self.open_rows or self.problems or self.cancelled)

    @property
    def cancelled(self) -> bool:
        states = {row.state for row in self.rows}
        return self.entry.cancelled or ("cancelled" in states and states <= {"cancelled", "historical"})

    @property
    def finished(self) -> bool:
        return self.closable and bool(self.rows) and self.gate.state != "active"

    def find(self, item: str) -> list[Row]:
        return self._by_item.get(item_key(item), [])

    @cached_property
    def _by_item(self) -> dict[str, list[Row]]:
        found: dict[str, list[Row]] = {}
        for row in self.rows:
            found.setdefault(item_key(row.item), []).append(row)
        return found

    def file_of(self, row: Row) -> StatusFile:
        return next(file for file in (self.file, *self.children) if file.path == row.file)


class Bank:
    """Built from the bytes of files, so that a checkout, a commit and a proposal are all read alike."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = files
        self.problems: list[Problem] = []
        present = [folder for folder in FOLDERS if any(_marks_a_bank(folder, path) for path in files)]
        self.exists = bool(present)
        self.folder = present[0] if present else FOLDERS[0]
        self.index_path = f"{self.folder}/milestone.md"
        if len(present) > 1:
            self.problems.append(Problem(f"{FOLDERS[1]}/", 1, f"a second bank, unread; move it into {FOLDERS[0]}/"))
        # Files that could hold any dependency. While one cannot be read, no row is ready.
        self.unreadable: list[Problem] = []
        self.entries = read_index(self._whole_text(self.index_path))
        self.retired = self._read_history()
        self.milestones = self._read_milestones()
        self.lone_status = f"{self.folder}/status.md" in files and not self.milestones
        self.problems += self.unreadable
        for milestone in self.milestones.values():
            self.problems += milestone.problems

    def with_files(self, changes: Files) -> "Bank":
        """The bank with these files written, or deleted where None."""
        return Bank({path: data for path, data in {**self.files, **changes}.items() if data is not None})

    def _whole_text(self, path: str) -> str:
        text = self.text(path, self.unreadable)
        if line := prose(text).unclosed:
            self.unreadable.append(Problem(path, line, "this code fence or comment never closes; close it"))
        return text

    def text(self, path: str, problems: list[Problem] | None = None) -> str:
        data, line, text = self.files.get(path, b""), 1, ""
        try:
            if isinstance(data, NotLoaded):
                fault = data.why
            elif len(data) > FILE_BYTES:
                fault = TOO_LARGE.why
            elif b"\0" in data:
                line, fault = data[: data.index(b"\0")].count(b"\n") + 1, "holds NUL bytes; save it as UTF-8 text"
            elif (text := data.decode()).removeprefix("\ufeff").strip() or path not in self.files:
                return text
            else:
                fault = "the file is empty; restore it from Git, or write its heading and table"
        except UnicodeDecodeError as error:
            line, fault = data[: error.start].count(b"\n") + 1, "not UTF-8; save the file as UTF-8"
        if problems is not None:
            problems.append(Problem(path, line, fault))
        return text

    def _status_file(self, path: str) -> StatusFile:
        unreadable: list[Problem] = []
        file = StatusFile(path, self.text(path, unreadable))
        file.problems += unreadable
        return file

    def _read_milestones(self) -> dict[str, Milestone]:
        found: dict[str, Milestone] = {}
        children = []
        for path in sorted(self.files):
            folder, _, name = path.rpartition("/")
            if folder != self.folder:
                continue
            if match := re.fullmatch(rf"status-({ID})\.md", name):
                entry = self.entries.get(match[1]) or Entry(match[1], 1)
                found[match[1]] = Milestone(match[1], self._status_file(path), entry)
            elif re.fullmatch(r"(amend|option)-.+\.md", name):
                children.append(self._status_file(path))
            elif re.match(r"status[-_. ]", name, re.IGNORECASE):
                advice = "unread; rows belong in tables, in files named like status-M01.md"
                self.problems.append(Problem(path, 1, advice))
        for child in children:
            self._adopt(child, found)
        for milestone in found.values():
            self._check(milestone)
        for entry in self.entries.values():
            if entry.id not in found and entry.id not in self.retired and not entry.cancelled:
                self.problems.append(Problem(self.index_path, entry.line, f"{entry.id} has no status file"))
        order = [*(name for name in self.entries if name in found), *sorted(found, key=id_order)]
        return {name: found[name] for name in order}

    def _adopt(self, child: StatusFile, found: dict[str, Milestone]) -> None:
        said = (re.match(rf"[\s>*_-]*Parent\W+({ID})", line.text) for line in child.lines)
        parent = next(filter(None, said), None) or re.search(rf"-({ID})\b", child.path.rpartition("/")[2])
        if parent and parent[1] in found:
            found[parent[1]].children.append(child)
        elif not parent and child.problems:
            self.unreadable += child.problems
        elif not (parent and parent[1] in self.retired) or any(row.open for row in child.rows):
            self.problems.append(Problem(child.path, 1, "its `Parent:` line names no active milestone"))

    def _check(self, milestone: Milestone) -> None:
        milestone.problems = [problem for file in (milestone.file, *milestone.children) for problem in file.problems]
        for row in milestone.rows:
            if row.open and len(milestone.find(row.item)) > 1:
                advice = f"the item {row.item!r} is used twice; rename one"
                milestone.problems.append(Problem(row.file, row.line, advice))
        if milestone.id in self.retired:
            advice = f"{milestone.id} is retired; IDs are never reused"
            milestone.problems.append(Problem(milestone.file.path, 1, advice))

    def _read_history(self) -> dict[str, str]:
        """Each retired ID with its outcome: `completed`, another word, or "" where the record does not say."""
        outcomes: dict[str, str] = {}
        for path in self.files:
            folder, _, name = path.rpartition("/")
            if folder in HISTORY_FOLDERS and (match := re.fullmatch(rf"(?:\w+-)?({ID})\.md", name)):
                faults: list[Problem] = []
                said = re.search(r"^\W*Outcome\W+(\w+)", self.text(path, faults)[:4000], re.MULTILINE | re.IGNORECASE)
                outcomes[match[1]] = UNKNOWN_OUTCOME if faults else said[1].lower() if said else ""
                self.problems += faults
        for index in (f"{folder}/index.md" for folder in HISTORY_FOLDERS):
            # A blank one hides nothing, and `docs/history` may be the project's own, with no milestone in it.
            matters = self.files.get(index, b"").strip() and (outcomes or not index.startswith("docs/"))
            for row in table_lines(prose(self._whole_text(index) if matters else self.text(index)).lines):
                if (match := re.match(rf"\W*({ID})\b", row.cells[0].text)) and not outcomes.get(match[1]):
                    word = re.search(r"\w+", row.text_under("outcome|state|status"))
                    outcomes[match[1]] = word[0].lower() if word else ""
        return outcomes

    @property
    def used_ids(self) -> set[str]:
        archived = (re.fullmatch(rf"tabilet/docs/archive-({ID})\.md", path) for path in self.files)
        return {*self.milestones, *self.entries, *self.retired, *(match[1] for match in archived if match)}

    @property
    def fact_files(self) -> list[str]:
        return [f"{self.folder}/{name}" for name in FACT_FILES]

    def specification(self, milestone_id: str) -> str:
        entry = self.entries.get(milestone_id)
        span = entry and (entry.section or entry.index_row)
        return self.text(self.index_path)[slice(*span)] if span else ""

    def belongs_to_host(self, path: str) -> bool:
        """Whether only planning and the host may write this file, whatever a row's paths say."""
        lower = path.lower()
        in_bank = lower.startswith(tuple(f"{folder}/" for folder in (FOLDERS[0], self.folder, HISTORY)))
        return (in_bank and path not in self.fact_files) or lower.startswith("tabilet/audit.sqlite3")


def _may_belong(path: str) -> bool:
    if path.startswith("docs/history/"):  # often the project's own
        return bool(re.fullmatch(rf"docs/history/(index|(\w+-)?{ID})\.md", path))
    return path.lower().endswith(".md")


def read_commit(git: Git, commit: str) -> Bank:
    entries = [entry for entry in git.entries(commit, *ROOTS) if _may_belong(entry.path)]
    files: dict[str, bytes] = {entry.path: TOO_LARGE if entry.is_file else LINK for entry in entries}
    return Bank(files | git.contents([entry for entry in entries if entry.is_file and entry.size <= FILE_BYTES]))


def read_checkout(project: Path) -> Bank:
    files: dict[str, bytes] = {}
    for root in ROOTS[1:]:
        for folder, _, names in os.walk(project / root):
            for path in (Path(folder, name) for name in names):
                if not _may_belong(name := path.relative_to(project).as_posix()):
                    continue
                if path.is_symlink():
                    files[name] = LINK
                elif path.is_file():
                    files[name] = TOO_LARGE if path.stat().st_size > FILE_BYTES else path.read_bytes()
    return Bank(files)


def code_differs(git: Git, bank: Bank, old: str, new: str) -> bool:
    """Whether two commits differ in more than the bank's bookkeeping."""
    if old == new:
        return False
    if old and not git.has(old):
        return True
    return not all(bank.belongs_to_host(change.path) for change in git.changes(old, new))
