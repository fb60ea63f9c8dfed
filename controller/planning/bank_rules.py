"""What planning may do to a bank, and which of its rows a horizon may run."""

import re
from collections.abc import Iterator

from ...receipts.plan import Operation, PlannedMilestone, Proposal
from ..bank.dependencies import Dependencies, Need, row_id
from ..bank.memory_bank import Bank, Milestone
from ..bank.status_file import item_key

FIRST_FILES = ("product.md", "architecture.md", "tech-stack.md", "milestone.md")


def _problems(bank: Bank) -> dict[tuple[str, str], str]:
    return {(p.file, p.message): str(p) for p in bank.problems + Dependencies(bank).problems()}


def edit_faults(before: Bank, after: Bank, proposal: Proposal, operation: Operation) -> Iterator[str]:
    known = _problems(before)
    yield from (text for problem, text in _problems(after).items() if problem not in known)
    if operation == "init":
        wanted = [f"{after.folder}/{name}" for name in FIRST_FILES]
        yield from (f"Init must write {path}." for path in wanted if path not in after.files)
    for name in before.milestones.keys() - after.milestones.keys():
        yield f"The status file of {name} cannot be removed. Only the host retires a milestone."
    chosen = {row_id(milestone.id, row.item) for milestone in proposal.milestones for row in milestone.rows}
    for milestone in after.milestones.values():
        old = before.milestones.get(milestone.id)
        if not old and (milestone.id in before.used_ids - before.entries.keys() or milestone.id in before.retired):
            yield f"The ID {milestone.id} has been used before. Take the next free number."
        if not old and milestone.id not in after.entries:
            yield f"Add an index row and a section for {milestone.id} to {after.index_path}."
        if _gate_lines(milestone) != _gate_lines(old):
            yield f"Only the host writes the review gate lines of {milestone.id}. Leave them as they are."
        yield from _row_faults(old, milestone, chosen, operation)


def _gate_lines(milestone: Milestone | None) -> list[str]:
    return sorted(line.text.strip() for line in milestone.gate.lines.values()) if milestone else []


def _row_faults(old: Milestone | None, new: Milestone, chosen: set[Need], operation: Operation) -> Iterator[str]:
    def wording(text: str) -> str:
        return re.sub(r"\s*\|\s*", "|", text)

    before = {(item_key(row.item), wording(row.text)): row for row in (old.rows if old else [])}
    now = {(item_key(row.item), wording(row.text)): row for row in new.rows}
    items_before, items_now = {item for item, _ in before}, {item for item, _ in now}
    for (item, _), row in ((key, row) for key, row in before.items() if key not in now):
        # Reconcile exists to correct open plans; the others touch only the rows that they run.
        may_change = row.open and (operation == "reconcile" or row_id(new.id, item) in chosen)
        if item not in items_now:
            yield f"The row {new.id}/{row.item} cannot be removed or renamed."
        elif not may_change:
            yield f"Leave the row {new.id}/{row.item} exactly as it is."
    for (item, _), row in ((key, row) for key, row in now.items() if key not in before):
        if row.state == "completed":
            yield f"Only the host marks {new.id}/{row.item} as `[+]`."
        elif item not in items_before and row.state not in ("pending", "blocked"):
            yield f"The new row {new.id}/{row.item} must be `[ ]`."


def awaits_review(milestone: Milestone) -> bool:
    return milestone.gate.state == "active" and milestone.closable


def workable(bank: Bank) -> list[Milestone]:
    """The milestones in which work can start now, in order of priority."""
    dependencies = Dependencies(bank)
    return [m for m in bank.milestones.values() if dependencies.ready_rows(m) or awaits_review(m)]


def order_faults(bank: Bank, proposal: Proposal) -> Iterator[str]:
    """Walk the plan as the host will, and find each row that could not run in its turn."""
    dependencies, done = Dependencies(bank), set[Need]()
    for planned in proposal.milestones:
        if not (milestone := bank.milestones.get(planned.id)):
            yield f"There is no active milestone {planned.id}: it needs {bank.folder}/status-{planned.id}.md."
            continue
        if milestone.cancelled:
            yield f"{planned.id} is cancelled."
        for item in (row.item for row in planned.rows):
            if not (rows := milestone.find(item)):
                pending = ", ".join(repr(row.item) for row in milestone.rows if row.state == "pending")
                yield f"{planned.id} has no row {item!r}. Its pending rows are: {pending or 'none'}."
                yield from map(str, milestone.problems)
            elif len(rows) > 1:
                yield f"{planned.id} has several rows named {item!r}, so none of them can run."
            elif rows[0].state not in ("pending", "in_progress"):
                yield f"The row {planned.id}/{item} is {rows[0].state}, so it cannot run."
            elif unmet := dependencies.unmet(milestone, rows[0], done):
                yield f"The row {planned.id}/{item} is not ready: it depends on {', '.join(map(str, unmet))}."
            done.add(row_id(planned.id, item))
        if left := rows_left(milestone, planned):
            if not planned.rows or planned.retire or planned.manual_evidence:
                yield f"{planned.id} cannot be reviewed, given manual evidence or retired with {', '.join(left)} open."
        else:
            done.add(Need(planned.id))


def rows_left(milestone: Milestone, planned: PlannedMilestone) -> list[str]:
    """The open rows that the plan leaves, and that keep the milestone open."""
    chosen = {item_key(row.item) for row in planned.rows}
    unread = [f"whatever is at {problem.file}:{problem.line}" for problem in milestone.problems]
    return [row.item for row in milestone.open_rows if item_key(row.item) not in chosen] + unread
