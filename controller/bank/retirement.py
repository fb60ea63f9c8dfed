"""Moves a closed milestone's specification and status into the history."""

import posixpath
import re

from ...errors import Exit, Stop
from ..text import fenced, line_end, markdown_cell, one_line
from .markdown import append_lines, prose, table_lines
from .memory_bank import HISTORY, Bank

INDEX = f"{HISTORY}/index.md"
INDEX_TABLE = "| Milestone | Outcome | Retired | Record | Summary |\n|---|---|---|---|---|\n"


def retire(
    bank: Bank, milestone_id: str, *, date: str, evidence: str, verification: str, consolidated: list[str]
) -> dict[str, bytes | None]:
    """The files to write, or to delete where None. The result is read back before it is returned."""
    milestone = bank.milestones[milestone_id]
    entry, specification = milestone.entry, bank.specification(milestone_id)
    title = one_line(entry.title or entry.summary or milestone_id)
    fields = {
        "Milestone": milestone_id,
        "Outcome": "completed",
        "Retired": date,
        "Source status": milestone.file.path,
        "Source specification": bank.index_path,
        "Evidence": evidence,
        "Worktree": "clean",
        "Review": "passed",
        "Review iterations": str(milestone.gate.iterations),
        "Verification": markdown_cell(verification),
        "Consolidated into": ", ".join(consolidated) or "no change was needed",
    }
    # A child whose rows are all closed goes with its parent; an open option stays in the bank.
    children = [child for child in milestone.children if not any(row.open for row in child.rows)]
    record = "\n\n".join(
        [
            f"# Retired milestone {milestone_id} - {title}",
            "\n".join(f"**{name}.** {value}" for name, value in fields.items()),
            "## Milestone specification",
            fenced(specification, "markdown"),
            "## Status record",
            fenced(milestone.file.text, "markdown"),
            *(f"## {posixpath.basename(child.path)}\n\n{fenced(child.text, 'markdown')}" for child in children),
        ]
    )
    link = f"[{milestone_id}](status-{milestone_id}.md)"
    row = f"| {milestone_id} | completed | {date} | {link} | {markdown_cell(title)} |\n"
    files: dict[str, bytes | None] = {
        f"{HISTORY}/status-{milestone_id}.md": f"{record}\n".encode(),
        INDEX: _with_index_row(bank.text(INDEX), row).encode(),
        bank.index_path: _without_milestone(bank, milestone_id).encode(),
        **dict.fromkeys(file.path for file in (milestone.file, *children)),
    }
    _read_back(bank, milestone_id, files)
    return files


def _with_index_row(text: str, row: str) -> str:
    ours = [line for line in table_lines(prose(text).lines) if line.header[:3] == ["milestone", "outcome", "retired"]]
    if ours:
        at = ours[-1].line.next_start
        return append_lines(text[:at], row) + text[at:]
    if text.rstrip().replace(" ", "").endswith("|---|"):
        return append_lines(text.rstrip("\r\n"), row)
    return append_lines(text or "# Milestone history\n", f"\n{INDEX_TABLE}{row}")


def _without_milestone(bank: Bank, milestone_id: str) -> str:
    text, entry = bank.text(bank.index_path), bank.milestones[milestone_id].entry
    original_end = line_end(text)
    for start, end in sorted(filter(None, (entry.section, entry.index_row)), reverse=True):
        text = text[:start] + text[end:]
    link = posixpath.relpath(INDEX, bank.folder)
    if link in text:
        return text
    # Above the sections, so that it never becomes part of one.
    note = f"Retired milestones are in the [history index]({link}).{original_end * 2}"
    if first := next((line for line in prose(text).lines if line.heading and line.heading[0] > 1), None):
        return text[: first.start] + note + text[first.start :]
    blank = "" if re.search(r"(\r\n|\r|\n)\s*\1$", text) else "\n"
    return append_lines(text, blank) + note.rstrip() + original_end


def _read_back(bank: Bank, milestone_id: str, files: dict[str, bytes | None]) -> None:
    unreadable = [path for path in (INDEX, bank.index_path) if bank.files.get(path) and not bank.text(path)]
    after = bank.with_files(files)
    others = [name for name in bank.milestones if name != milestone_id]
    if (
        unreadable
        or after.retired.get(milestone_id) != "completed"
        or list(after.milestones) != others
        or any(after.specification(name).strip() != bank.specification(name).strip() for name in others)
    ):
        raise Stop(
            Exit.GATES,
            f"Retiring {milestone_id} would damage {unreadable[0] if unreadable else bank.index_path}.",
            "Save that file as UTF-8, give each milestone a section of its own, and commit.",
            "recover --continue",
        )
