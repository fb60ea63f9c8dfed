"""`tabilet amend` and `tabilet extend-limit`: each shows one change and takes a new `confirm`."""

from pathlib import Path

from ...errors import Exit, Stop
from ...receipts.plan import Plan
from ...sandbox.engine import Engine
from ...sandbox.probe import empty_pool, missing_programs
from ...sandbox.repository import Repository
from ..cli.options import AmendFlags
from ..horizon import amendments
from ..horizon.ledger import Ledger
from ..planning.terms import is_projects_own
from ..views.proposal import show_reach
from ..views.screen import Screen
from .launch import stopped_horizon


def extend_limit(project: Path, receipt_id: str | None, name: str, value: str) -> None:
    screen = Screen()
    with stopped_horizon(project, receipt_id, screen) as ledger:
        plan, change = amendments.with_raised_limit(ledger.receipt, name, value)
        _show(screen, ledger, [change])
        screen.show("What has been used, and the clock since approval, go on counting.")
        if screen.confirmed():
            amendments.extend(ledger, plan, change)
            _show_next(screen, ledger)


def amend(project: Path, receipt_id: str | None, flags: AmendFlags, engine_socket: str | None) -> None:
    screen = Screen()
    with stopped_horizon(project, receipt_id, screen) as ledger:
        repository, head = Repository(project), ledger.receipt.head
        tracked = repository.git.files(head) if repository.git.has(head) else []
        image_id = Engine(engine_socket).image(flags.image).id if flags.image else ""
        shares = repository.check_shares(flags.share or [])
        plan, changes = amendments.amended_plan(ledger, flags, shares, image_id, tracked)
        if flags.check or flags.prepare or flags.image:
            _require_programs(plan, ledger.folder, engine_socket)
        _show(screen, ledger, changes)
        show_reach(screen, plan, flags.add_path or [], tracked)
        if screen.confirmed():
            amendments.amend(ledger, plan, changes)
            _show_next(screen, ledger)


def _require_programs(plan: Plan, folder: Path, engine_socket: str | None) -> None:
    commands = [plan.proposal.prepare, *(check.argv for check in plan.proposal.checks)]
    programs = [argv[0] for argv in commands if argv and not is_projects_own(argv[0])]
    with Engine(engine_socket) as engine, empty_pool(engine, engine.image(plan.image_id), folder) as pool:
        if missing := missing_programs(pool, programs):
            cause = f"The image {plan.image} has no program {missing[0]!r}."
            raise Stop(Exit.USAGE, cause, "Nothing was changed. Choose another command, or another `--image`.")


def _show(screen: Screen, ledger: Ledger, changes: list[str]) -> None:
    screen.heading(f"Change to horizon {ledger.receipt.id[:8]}")
    for change in changes:
        screen.show(f"  {change}")


def _show_next(screen: Screen, ledger: Ledger) -> None:
    stopped = ledger.receipt.stopped
    screen.show(f"Done. Next: {ledger.receipt.command(stopped.then if stopped else 'resume')}", "bold", wrap=False)
