"""What must hold of the bank before any request is paid for."""

import os
import shlex
from pathlib import PurePosixPath

from ...errors import Exit, Stop
from ...receipts.plan import Operation
from ...sandbox.repository import Repository
from ..bank.dependencies import Dependencies
from ..bank.loading import read_checkout
from ..bank.memory_bank import Bank
from ..text import indented
from .bank_rules import FIRST_FILES, workable

WITHOUT_A_BANK = "For work without a bank, use `tabilet do`."


def require_plannable(
    repository: Repository, base: str, bank: Bank, operation: Operation, milestone: str | None
) -> None:
    chat = f"tabilet chat {shlex.quote(str(repository.root))} --operation"
    if operation == "do":
        if milestone:
            raise Stop(Exit.USAGE, "`do` uses no memory bank, so it takes no --milestone.", f"Run `{chat} next`.")
        return
    if bank.lone_status:
        cause = f"{bank.folder}/status.md is a single status file, a form that Tabilet cannot run."
        raise Stop(
            Exit.SETUP, cause, "Move its tasks into tables in status-M01.md; the memory-bank-upgrade skill does that."
        )
    if not bank.exists and read_checkout(repository.root).exists:
        raise Stop(
            Exit.SETUP, "The memory bank is not committed, and plans start from HEAD.", f"Commit it. {WITHOUT_A_BANK}"
        )
    if operation == "init":
        if bank.exists:
            raise Stop(
                Exit.USAGE, f"The project has a memory bank already, in {bank.folder}/.", f"Run `{chat} propose`."
            )
        _require_room(repository, base, bank.folder)
    elif not bank.exists:
        raise Stop(Exit.SETUP, "The project has no memory bank.", f"Run `{chat} init`. {WITHOUT_A_BANK}")
    elif bank.unreadable:
        cause = f"No row's dependencies are known, as part of the bank is unread:{indented(map(str, bank.unreadable))}"
        raise Stop(Exit.SETUP, cause, "Fix that, and commit.")
    elif operation == "next":
        _require_ready_rows(bank, milestone, chat)


def _require_room(repository: Repository, base: str, folder: str) -> None:
    """Init writes these files, and its commit must be able to land."""
    wanted = ["AGENTS.md", *(f"{folder}/{name}" for name in FIRST_FILES)]
    folders = [str(parent) for parent in (PurePosixPath(folder), *PurePosixPath(folder).parents[:-1])]
    tracked = {entry.path for entry in repository.git.entries(base, "AGENTS.md", folders[-1])}
    for name in folders:
        path = repository.root / name
        if name in tracked or path.is_symlink() or (path.exists() and not path.is_dir()):
            raise Stop(
                Exit.SETUP, f"The bank goes in {folder}/, but {name} is not a folder.", f"Rename it. {WITHOUT_A_BANK}"
            )
    new = [name for name in wanted if name not in tracked]
    for name, rules in repository.git.ignore_sources(new).items():
        cause = f"{rules} makes Git ignore {name}, and Tabilet commits nothing that you have excluded."
        raise Stop(Exit.SETUP, cause, f"Remove that rule. {WITHOUT_A_BANK}")
    for name in (name for name in new if os.path.lexists(repository.root / name)):
        raise Stop(
            Exit.SETUP,
            f"{name} is not committed, and the new bank needs its place.",
            f"Commit or move it. {WITHOUT_A_BANK}",
        )


def _require_ready_rows(bank: Bank, wanted: str | None, chat: str) -> None:
    if wanted and wanted not in bank.milestones:
        raise Stop(Exit.USAGE, f"There is no active milestone {wanted}.", "`tabilet status` lists them.")
    if any(wanted in (None, milestone.id) for milestone in workable(bank)):
        return
    dependencies = Dependencies(bank)
    obstacles = list(map(str, bank.problems + dependencies.problems()))
    for milestone in (milestone for milestone in bank.milestones.values() if wanted in (None, milestone.id)):
        for row in milestone.open_rows:
            unmet = ", ".join(map(str, dependencies.unmet(milestone, row)))
            obstacles.append(f"{milestone.id}/{row.item} " + (f"waits for {unmet}" if unmet else f"is {row.state}"))
    fix = f"{'Fix that, or plan' if obstacles else 'Plan'} new work with `{chat} propose`."
    raise Stop(Exit.USAGE, f"No row is ready to run.{indented(obstacles[:12])}", fix)
