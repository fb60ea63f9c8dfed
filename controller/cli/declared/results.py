"""The commands that show work, or send it on."""

import sys
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from ...views.screen import Screen
from ..options import (
    HERE,
    Approve,
    AsJson,
    EngineSocket,
    Project,
    ReceiptId,
    flag,
)
from .root import app, examples


@app.command()
def status(
    project: Project = HERE,
    everywhere: Annotated[bool, Option("--all", help="List the open horizons of every project")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the bank's milestones and the project's horizons."""
    from ...api.overview import status, waiting_everywhere
    from ...views.status import show_status, show_waiting

    if as_json or not sys.stdout.isatty():
        Screen(as_json=True).emit(
            {"schema": "tabilet.status/1", "receipt": waiting_everywhere()} if everywhere else status(project)
        )
    elif everywhere:
        show_waiting(Screen(), waiting_everywhere())
    else:
        show_status(Screen(), status(project))


@app.command()
def log(
    project: Project = HERE,
    receipt: ReceiptId = None,
    full: Annotated[bool, Option("--full", help="Also show what the model said and each tool's result")] = False,
    output: Annotated[str | None, flag("--output", "ID", "Print one saved output")] = None,
    lessons: Annotated[bool, Option("--lessons", help="Show the failures that were corrected most often")] = False,
    clear: Annotated[bool, Option("--clear", help="With --lessons: forget them")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a horizon's turns, commands, checks and commits."""
    from ..commands import log

    if clear and not lessons:
        raise BadParameter("it forgets the lessons, so give it with --lessons.", param_hint="--clear")
    if lessons:
        log.lessons(project, Screen(as_json=as_json), clear=clear)
    else:
        log.log(project, receipt, output, Screen(as_json=as_json), full=full)


@app.command()
def report(
    project: Project = HERE,
    receipt: ReceiptId = None,
    out: Annotated[Path | None, flag("--out", "FILE", "Where to write it [default: the state folder]")] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print a pull request's text instead")] = False,
) -> None:
    """Write a horizon as one HTML page."""
    from ..commands.log import markdown_report, report

    (markdown_report if markdown else report)(project, receipt, out)


@app.command(epilog=examples("tabilet deliver --pr", "tabilet deliver --merge"))
def deliver(
    project: Project = HERE,
    remote: Annotated[str | None, flag("--remote", "NAME", "The remote [default: the branch's, or origin]")] = None,
    branch: Annotated[str | None, flag("--branch", "NAME", "Its branch [default: a new one]")] = None,
    pull_request: Annotated[bool, Option("--pr", help="Open or update a pull request")] = False,
    signoff: Annotated[bool, Option("--signoff", help="Add Signed-off-by to each commit")] = False,
    without_bank: Annotated[bool, Option("--without-bank", help="Leave out the memory bank")] = False,
    with_bank: Annotated[bool, Option("--with-bank", help="Send a bank that was left out before")] = False,
    merge: Annotated[bool, Option("--merge", help="Merge the pull request, if its checks are green")] = False,
    receipt: ReceiptId = None,
    approve: Approve = None,
    as_json: AsJson = False,
    engine_socket: EngineSocket = None,
) -> None:
    """Push a completed horizon, or merge its pull request."""
    from ..commands import deliver

    options = deliver.DeliveryOptions(
        remote=remote,
        branch=branch,
        pull_request=pull_request,
        signoff=signoff,
        without_bank=without_bank,
        with_bank=with_bank,
    )
    if merge and options != deliver.DeliveryOptions():
        raise BadParameter("a merge has a confirmation of its own, so give it alone.", param_hint="--merge")
    if merge:
        deliver.merge(project, receipt, approve, Screen(as_json=as_json))
    else:
        deliver.deliver(project, receipt, options, engine_socket, approve, Screen(as_json=as_json))


@app.command()
def ci(
    project: Project = HERE,
    wait: Annotated[bool, Option("--wait", help="Wait while any check is pending")] = False,
    recover: Annotated[str | None, flag("--recover", "TEXT", "Lift the hold, saying what was wrong")] = None,
    receipt: ReceiptId = None,
    as_json: AsJson = False,
) -> None:
    """Show the forge's checks and reviews for what was delivered."""
    from ..commands.deliver import ci

    ci(project, receipt, recover, Screen(as_json=as_json), wait=wait)
