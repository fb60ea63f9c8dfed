"""The files that a proposal writes. The host writes the Markdown of new rows, so that no model has to."""

import re
from collections.abc import Mapping, Sequence

from ...errors import Refusal
from ...receipts.plan import FileChange, PlannedMilestone, PlannedRow, Proposal
from ..editing import edited, rewritten
from ..scope import path_fault
from ..text import one_line
from .index import ID
from .markdown import TableLine, append_lines, prose, table_lines
from .memory_bank import DOCUMENT_FOLDERS, FILE_BYTES, HISTORY_FOLDERS, Bank, NotLoaded
from .status_file import StatusFile

INDEX_TABLE = "| Milestone | Status File | Summary |\n|---|---|---|\n"
ROW_TABLE = "| Item | State | Notes |\n|---|---|---|\n"


def _prose(text: str) -> str:
    """One line that can open no comment and hide no later text."""
    return one_line(text).replace("<!--", "&lt;!--")


def _cell(text: str) -> str:
    return re.sub(r"(\\*)\|", lambda match: match[1] * 2 + r"\|", _prose(text))


def _table_line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def _after(text: str, line: TableLine, more: str) -> str:
    at = line.line.next_start
    return append_lines(text[:at], more) + text[at:]


def _at_the_end(text: str, table: str, lines: str) -> str:
    """Into the empty table that ends the text, or else into a new one."""
    if text.replace("\r", "").rstrip().endswith(table.rstrip()):
        return append_lines(text.rstrip(), lines)
    return append_lines(text, f"\n{table}{lines}")


def _with_rows(file: StatusFile, rows: Sequence[PlannedRow]) -> str:
    lines = "".join(_table_line([_cell(row.item), "`[ ]`", _cell(row.task)]) for row in rows)
    numbers = {row.line for row in file.rows}
    last = [line for line in table_lines(file.lines) if line.line.number in numbers][-1:]
    if last and len(last[0].header) == 3 and last[0].column("state", "status") == 1 and not last[0].text_under("dep.*"):
        return _after(file.text, last[0], lines)
    return _at_the_end(file.text, ROW_TABLE, lines)


def _with_index_row(bank: Bank, text: str, planned: PlannedMilestone) -> str:
    if not all(entry.index_row for entry in bank.entries.values()):
        return text  # a row would put it ahead of the milestones that have only a section
    link = f"[status-{planned.id}.md](status-{planned.id}.md)"
    by_column = {"milestone|id": planned.id, ".*file|link": link, "summary|scope|title|goal|name": _cell(planned.title)}
    starts = {entry.index_row[0] for entry in bank.entries.values() if entry.index_row}
    if last := [line for line in table_lines(prose(text).lines) if line.line.start in starts and line.header][-1:]:
        cells = [next((v for key, v in by_column.items() if re.fullmatch(key, name)), "") for name in last[0].header]
        return _after(text, last[0], _table_line(cells if planned.id in cells else [planned.id, *cells[1:]]))
    return _at_the_end(text or "# Milestones\n", INDEX_TABLE, _table_line(list(by_column.values())))


def _new_milestone(bank: Bank, planned: PlannedMilestone) -> dict[str, bytes]:
    if not re.fullmatch(ID, planned.id):
        raise Refusal(f"{planned.id!r} is no milestone ID. Use a capital letter and two or more digits, such as M07.")
    heading = f"{planned.id} - {_prose(planned.title)}"
    files = {f"{bank.folder}/status-{planned.id}.md": f"# Status {heading}\n".encode()}
    if planned.id not in bank.entries:
        if not (planned.title and planned.acceptance):
            raise Refusal(f"The milestone {planned.id} is new, so it needs `title` and `acceptance`.")
        parts = [f"## {heading}", f"**Acceptance.** {_prose(planned.acceptance)}"]
        if planned.depends_on:
            parts.append(f"**Depends on.** {_prose(', '.join(planned.depends_on))}")
        index = _with_index_row(bank, bank.text(bank.index_path), planned)
        files[bank.index_path] = append_lines(index, "".join(f"\n{part}\n" for part in parts)).encode()
    return files


def with_planned_rows(bank: Bank, milestones: Sequence[PlannedMilestone]) -> dict[str, bytes]:
    """The files to write, so that the bank holds each row that has a `task`."""
    files: dict[str, bytes] = {}
    for planned in (planned for planned in milestones if any(row.task for row in planned.rows)):
        if bank.unreadable:
            raise Refusal(f"No row can be added while the bank has this fault: {bank.unreadable[0]}.")
        if planned.id not in bank.milestones:
            files |= _new_milestone(bank, planned)
            bank = bank.with_files(files)
        milestone = bank.milestones[planned.id]
        if rows := [row for row in planned.rows if row.task and not milestone.find(row.item)]:
            if milestone.file.problems:
                raise Refusal(f"No row can be added to a file with this fault: {milestone.file.problems[0]}.")
            files[milestone.file.path] = _with_rows(milestone.file, rows).encode()
            bank = bank.with_files(files)
    return files


def _refuse_foreign(path: str, folder: str, existing: Mapping[str, bytes]) -> None:
    folders = tuple(f"{root}/" for root in (folder, *DOCUMENT_FOLDERS))
    in_bank = path.startswith(folders) and path.endswith(".md")
    if path_fault(path) or not (path == "AGENTS.md" or in_bank) or not path.isprintable():
        raise Refusal(f"Planning cannot change {path}: only AGENTS.md, and Markdown files in {', '.join(folders)}.")
    frozen = path in existing and re.fullmatch(r"tabilet/docs/archive-.*\.md", path)
    if frozen or path.startswith(tuple(f"{history}/" for history in HISTORY_FOLDERS)):
        raise Refusal(f"Planning cannot change {path}: history and archives are frozen.")


def _applied(change: FileChange, current: bytes | None) -> bytes | None:
    path, replaces = change.path, change.old is not None and change.new is not None
    if [change.content is not None, replaces, change.delete].count(True) != 1:
        raise Refusal(f"The entry for {path} needs exactly one of: `content`; `old` and `new`; `delete`.")
    if isinstance(current, NotLoaded):
        raise Refusal(f"Planning cannot change {path}: it is {current.why}.")
    if change.content is not None:
        return rewritten(current or b"", change.content, path)
    if current is None:
        raise Refusal(f"{path} does not exist. Give a new file as `content`.")
    return None if change.delete else edited(current, change.old or "", change.new or "", path)


def planned_files(proposal: Proposal, bank: Bank) -> dict[str, bytes | None]:
    """Each changed path with its new bytes, or None where it is deleted."""
    existing, folder, files = bank.files, bank.folder, dict[str, bytes | None]()
    for change in proposal.files:
        _refuse_foreign(change.path, folder, existing)
        content = files[change.path] = _applied(change, files.get(change.path, existing.get(change.path)))
        if content and (b"\0" in content or len(content) > FILE_BYTES):
            raise Refusal(f"{change.path} must be text of at most {FILE_BYTES >> 20} MiB.")
    files |= with_planned_rows(bank.with_files(files), proposal.milestones)
    return {path: content for path, content in files.items() if content != existing.get(path)}
