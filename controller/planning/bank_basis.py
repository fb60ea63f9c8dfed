"""Planning with a memory bank: what must hold of it first, what the planner is told, and what a plan may do to it."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from ...errors import bad_usage, not_ready
from ...install.bundles import planning_contract
from ...receipts.plan import Operation, PlannedMilestone, Proposal, uses_bank
from ...sandbox.git.repository import Repository
from ..agent.prompts import prompt
from ..bank.authoring import planned_files
from ..bank.dependencies import Dependencies, Need, row_id
from ..bank.memory_bank import Bank, Files, Milestone, read_checkout, read_commit
from ..bank.status_file import item_key
from ..text import bullets, clip, fenced, indented, joined, one_line, section
from .basis import Basis, Outline, PlanningContext

WITHOUT_A_BANK = "For work without a bank, use `tabilet do`."
FIRST_FILES = ("product.md", "architecture.md", "tech-stack.md", "milestone.md")


def basis_of(operation: Operation) -> Basis:
    """The one place where planning with a bank and without part ways."""
    return BankBasis() if uses_bank(operation) else Basis()


class BankBasis(Basis):
    def require_plannable(
        self, repository: Repository, commit: str, operation: Operation, milestone: str | None, claim: str | None
    ) -> None:
        bank = read_commit(repository.git, commit)
        chat = f"tabilet chat {shlex.quote(str(repository.root))} --operation"
        if bank.lone_status:
            cause = f"{bank.folder}/status.md is a single status file, a form that Tabilet cannot run."
            raise not_ready(
                cause, "Move its tasks into tables in status-M01.md; the memory-bank-upgrade skill does that."
            )
        if not bank.exists and read_checkout(repository.root).exists:
            raise not_ready(
                "The memory bank is not committed, and plans start from HEAD.", f"Commit it. {WITHOUT_A_BANK}"
            )
        if operation == "init":
            if bank.exists:
                raise bad_usage(f"The project has a memory bank already, in {bank.folder}/.", f"Run `{chat} propose`.")
            _require_room(repository, commit, bank.folder)
        elif not bank.exists:
            raise not_ready("The project has no memory bank.", f"Run `{chat} init`. {WITHOUT_A_BANK}")
        elif bank.unreadable:
            unread = indented(map(str, bank.unreadable))
            cause = f"No row's dependencies are known, as part of the bank is unread:{unread}"
            raise not_ready(cause, "Fix that, and commit.")
        elif operation == "next":
            _require_ready_rows(bank, milestone, chat)

    def instructions(self, operation: Operation) -> str:
        return joined(prompt("plan-bank"), prompt("next") if operation == "next" else planning_contract(operation))

    def state(self, context: PlanningContext) -> str:
        return _bank_state(context.bank, context.milestone)

    def outline(self, context: PlanningContext, proposal: Proposal) -> Outline:
        before = context.bank
        after = before.with_files(files := planned_files(proposal, before))
        faults = [
            *operation_faults(context, proposal, files),
            *edit_faults(before, after, proposal, context.operation),
            *order_faults(after, proposal),
        ]
        known = [planned for planned in proposal.milestones if planned.id in after.milestones]
        closed = [planned.id for planned in known if not rows_left(after.milestones[planned.id], planned)]
        row_texts = {
            planned.row_id(row): in_bank.text
            for planned in known
            for row in planned.rows
            for in_bank in after.milestones[planned.id].find(row.item)
            if not row.task or one_line(row.task) not in in_bank.text
        }
        return Outline(faults, closed, closed, files, row_texts)


def _bank_state(bank: Bank, wanted: str | None) -> str:
    if not bank.exists:
        return section("The memory bank", f"There is none yet. It goes in {bank.folder}/.")
    dependencies = Dependencies(bank)
    ready = [
        f"{m.id}: awaiting review"
        if awaits_review(m)
        else f"{m.id}: {' | '.join(r.item for r in dependencies.ready_rows(m))}"
        for m in workable(bank)
    ]
    still_open = [
        m for m in bank.milestones.values() if m.id == wanted or (not wanted and not m.finished and not m.cancelled)
    ]
    shown = [bank.index_path, *(m.file.path for m in (still_open[:3] or list(bank.milestones.values())[-1:]))]
    return joined(
        *(section(path, fenced(clip(bank.text(path), 12_000), "markdown")) for path in shown),
        section("Rows that are ready, in order of priority", clip(bullets(ready), 6000) or "None."),
        section("Milestone IDs already used", clip(" ".join(sorted(bank.used_ids)), 6000)),
        section("Problems in the bank", clip(bullets([str(p) for p in bank.problems + dependencies.problems()]), 3000)),
    )


def _require_room(repository: Repository, base: str, folder: str) -> None:
    """Init writes these files, and its commit must be able to land."""
    wanted = ["AGENTS.md", *(f"{folder}/{name}" for name in FIRST_FILES)]
    folders = [str(parent) for parent in (PurePosixPath(folder), *PurePosixPath(folder).parents[:-1])]
    tracked = {entry.path for entry in repository.git.entries(base, "AGENTS.md", folders[-1])}
    for name in folders:
        path = repository.root / name
        if name in tracked or path.is_symlink() or (path.exists() and not path.is_dir()):
            raise not_ready(f"The bank goes in {folder}/, but {name} is not a folder.", f"Rename it. {WITHOUT_A_BANK}")
    new = [name for name in wanted if name not in tracked]
    for name, rules in repository.git.ignore_sources(new).items():
        cause = f"{rules} makes Git ignore {name}, and Tabilet commits nothing that you have excluded."
        raise not_ready(cause, f"Remove that rule. {WITHOUT_A_BANK}")
    for name in (name for name in new if os.path.lexists(repository.root / name)):
        raise not_ready(
            f"{name} is not committed, and the new bank needs its place.", f"Commit or move it. {WITHOUT_A_BANK}"
        )


def _require_ready_rows(bank: Bank, wanted: str | None, chat: str) -> None:
    if wanted and wanted not in bank.milestones:
        raise bad_usage(f"There is no active milestone {wanted}.", "`tabilet status` lists them.")
    if any(wanted in (None, milestone.id) for milestone in workable(bank)):
        return
    dependencies = Dependencies(bank)
    obstacles = list(map(str, bank.problems + dependencies.problems()))
    for milestone in (milestone for milestone in bank.milestones.values() if wanted in (None, milestone.id)):
        for row in milestone.open_rows:
            unmet = ", ".join(map(str, dependencies.unmet(milestone, row)))
            obstacles.append(f"{milestone.id}/{row.item} " + (f"waits for {unmet}" if unmet else f"is {row.state}"))
    fix = f"{'Fix that, or plan' if obstacles else 'Plan'} new work with `{chat} propose`."
    raise bad_usage(f"No row is ready to run.{indented(obstacles[:12])}", fix)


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


def operation_faults(context: PlanningContext, proposal: Proposal, files: Files) -> Iterator[str]:
    named, tracked = [milestone.id for milestone in proposal.milestones], set(context.tracked)
    if not named and not files:
        yield "The proposal changes nothing and runs nothing. If there is nothing to do, call stop."
    for path in files:
        parents = [path[:at] for at, character in enumerate(path) if character == "/"]
        if (path in tracked and path not in context.bank.files) or any(p in tracked or p in files for p in parents):
            yield f"{path} is a symbolic link, or lies behind a link or a file, so planning cannot write it."
    is_deleted = "AGENTS.md" in files and files["AGENTS.md"] is None
    if is_deleted or (context.operation == "init" and "AGENTS.md" not in {*files, *tracked}):
        yield "The project must have an AGENTS.md."
    if context.milestone and named != [context.milestone]:
        yield f"The user asked for {context.milestone} alone."
    if context.operation == "next":
        if files:
            yield "Next changes no file. Leave `files` empty."
        first = workable(context.bank)[:1]
        if first and named and named[0] not in (first[0].id, context.milestone) and named[0] not in context.request:
            yield f"{first[0].id} has priority and has work that is ready, so it comes first."
