"""The planning that `chat` and `plan` share: from flags and questions to a planner that is ready."""

import os
import shlex
from collections.abc import Callable, Collection
from pathlib import Path

from ...errors import Exit, Stop
from ...install.image_build import is_outdated
from ...receipts import store
from ...receipts.audit import IGNORE_FILE
from ...receipts.plan import Operation
from ...receipts.receipt import Receipt
from ...receipts.record import encodable
from ..bank.dependencies import Dependencies
from ..bank.memory_bank import Bank, read_checkout, read_commit
from ..cli.options import PlanFlags
from ..limits import chosen_limits, default_limits
from ..planning.bank_rules import workable
from ..planning.context import load_document
from ..planning.planner import Planner
from ..planning.validation import Draft, Ground
from ..providers.prices import find_price
from ..text import one_line
from ..views.proposal import show_proposal
from ..views.screen import Screen
from ..views.words import usage_line
from .launch import Launch, listeners

QUESTIONS = {
    "init": "What is this project, and what should be done first?",
    "propose": "What do you want done?",
    "reconcile": "Which file holds the review?",
}


def check_start(launch: Launch, own_files: Collection[Path], *, allow_dirty: bool) -> None:
    """`own_files` are those that the user handed to this command, which need not be committed."""
    inside = [path.resolve() for path in own_files if path.resolve().is_relative_to(launch.project)]
    own = {IGNORE_FILE, *(path.relative_to(launch.project).as_posix() for path in inside)}
    launch.repository.check_ready(allow_dirty=allow_dirty, own_files=own)


def prepare(
    launch: Launch, flags: PlanFlags, *, interview: bool, own_files: Collection[Path] = ()
) -> tuple[Ground, Planner]:
    screen, sources = launch.screen, list(flags.context or [])
    check_start(launch, [*own_files, *map(Path, sources)], allow_dirty=flags.allow_dirty)
    limits, defaults = chosen_limits(flags.limit or []), default_limits()
    if "max_cost_usd" in limits:
        find_price(launch.provider.settings)
    name = flags.image or launch.saved.image
    if not name and interview and screen.interactive:
        name = screen.ask("Which local image holds the project's tools? (`tabilet setup` can build one) ").strip()
    if not name:
        raise Stop(Exit.SETUP, "No image is chosen.", "Run `tabilet setup`, or pass `--image IMAGE`.")
    image = launch.engine.image(name)
    if is_outdated(image, launch.project):
        screen.note(
            "The project's manifests have changed since this image was built: run `tabilet image build`.", "yellow"
        )
    workspace = launch.new_workspace(image, flags.share or None)
    bank = read_commit(workspace.copy, workspace.copy.head())
    operation = _operation(flags, bank, screen if interview else None)
    _check_bank(launch.project, bank, operation, flags.milestone)
    request = flags.request or ""
    while operation in QUESTIONS and not request.strip() and not sources:
        if not interview:
            raise Stop(
                Exit.USAGE, f"The operation {operation} needs a request.", "Pass `--request TEXT` or `--context FILE`."
            )
        answer = screen.ask(f"{QUESTIONS[operation]}\n> ").strip()
        sources, request = ([answer], "") if operation == "reconcile" and os.path.isfile(answer) else ([], answer)
    for other in store.scan(launch.project):
        if isinstance(other, Receipt) and other.open:
            screen.note(f"Horizon {other.id[:8]} is still open ({other.state}); `tabilet status` shows it.", "yellow")
    shares = list(workspace.pool.layout.shares)
    ground = Ground(
        workspace, bank, operation, str(encodable(request)), name, shares, defaults, limits, flags.milestone
    )
    documents = [load_document(source) for source in sources]
    ask = _asker(screen) if interview else None
    return ground, Planner(ground, launch.provider, documents, launch.saved.checks, listeners(screen), ask)


def propose(screen: Screen, ground: Ground, planner: Planner) -> Draft:
    draft = planner.propose()
    screen.end_live()
    screen.note(f"Planning: {usage_line(planner.usage)}", "dim")
    show_proposal(screen, draft, ground)
    return draft


def _asker(screen: Screen) -> Callable[[str], str]:
    def ask(question: str) -> str:
        screen.drop_typed_ahead()
        # Set off by a bar, so that a question can never pass for one of Tabilet's own.
        screen.heading("The planner asks:")
        screen.show("\n".join(f"  | {one_line(line)}" for line in question.split("\n")), "cyan")
        return screen.ask("> ")

    return ask


def _operation(flags: PlanFlags, bank: Bank, screen: Screen | None) -> Operation:
    if flags.operation or not bank.exists:
        return flags.operation or "init"
    if flags.request or flags.context:
        return "propose"
    if flags.milestone or not screen:
        return "next"
    screen.show("propose: plan new work\nreconcile: act on a code review\nnext: run rows that are pending")
    offered: dict[str, Operation] = {"propose": "propose", "reconcile": "reconcile", "next": "next"}
    return offered[screen.choose("Which operation? ", list(offered))]


def _check_bank(project: Path, bank: Bank, operation: Operation, milestone: str | None) -> None:
    chat = f"tabilet chat {shlex.quote(str(project))} --operation"
    if bank.lone_status:
        cause = f"{bank.folder}/status.md is a single status file, a form that Tabilet cannot run."
        raise Stop(
            Exit.SETUP, cause, "Move its tasks into tables in status-M01.md; the memory-bank-upgrade skill does that."
        )
    if operation == "init":
        if bank.exists:
            raise Stop(
                Exit.USAGE, f"The project has a memory bank already, in {bank.folder}/.", f"Run `{chat} propose`."
            )
        return
    if not bank.exists:
        if read_checkout(project).exists:
            raise Stop(Exit.SETUP, "The memory bank is not committed, and plans start from HEAD.", "Commit it.")
        raise Stop(Exit.SETUP, "The project has no memory bank.", f"Run `{chat} init`.")
    if operation == "next" and milestone and milestone not in bank.milestones:
        raise Stop(Exit.USAGE, f"There is no active milestone {milestone}.", "`tabilet status` lists them.")
    if operation == "next" and not [m for m in workable(bank) if milestone in (None, m.id)]:
        obstacles = _obstacles(bank, milestone)
        mend = f"{'Mend that, or plan' if obstacles else 'Plan'} new work with `{chat} propose`."
        raise Stop(Exit.USAGE, "\n  ".join(["No row is ready to run.", *obstacles]), mend)


def _obstacles(bank: Bank, wanted: str | None) -> list[str]:
    dependencies = Dependencies(bank)
    waiting = [
        f"{milestone.id}/{row.item} " + (f"waits for {', '.join(map(str, unmet))}" if unmet else f"is {row.state}")
        for milestone in bank.milestones.values()
        for row in milestone.open_rows
        for unmet in [dependencies.unmet(milestone, row)]
        if wanted in (None, milestone.id)
    ]
    return [*map(str, bank.problems + dependencies.problems()), *waiting][:12]
