"""The commands for a horizon that has stopped."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ...views.screen import Screen
from ..options import (
    HERE,
    AmendFlags,
    Approve,
    AsJson,
    EngineSocket,
    LaunchFlags,
    Project,
    ReceiptId,
    flag,
    limit_names,
    with_flag_groups,
)
from .root import app, examples


@app.command()
@with_flag_groups
def resume(
    project: Project = HERE,
    *,
    receipt: ReceiptId = None,
    approve: Approve = None,
    as_json: AsJson = False,
    flags: LaunchFlags,
) -> None:
    """Go on with a paused horizon."""
    from ..commands.resume import resume

    resume(project, receipt, flags.options(), Screen(as_json=as_json), approve)


@app.command(epilog=examples("tabilet extend-limit --limit max_turns_per_row --value 80"))
def extend_limit(
    project: Project = HERE,
    *,
    limit: Annotated[str, flag("--limit", "NAME", "The limit to raise", limit_names)],
    value: Annotated[str | None, flag("--value", "N", "Its new, higher value")] = None,
    receipt: ReceiptId = None,
    approve: Approve = None,
) -> None:
    """Raise a limit of a paused horizon."""
    from ..commands.amend import extend_limit

    name, _, inline = limit.partition("=")  # as `chat` spells it
    extend_limit(project, receipt, name, value or inline, approve)


@app.command()
@with_flag_groups
def recover(
    project: Project = HERE,
    *,
    go_on: Annotated[bool, Option("--continue", help="Keep the partial work, adopt new commits, and go on")] = False,
    set_aside: Annotated[
        bool, Option("--set-aside", help="Save the partial work under a ref; start the row anew")
    ] = False,
    waive: Annotated[bool, Option("--waive", help="Overrule the open review findings")] = False,
    abandon: Annotated[bool, Option("--abandon", help="Save the partial work under a ref; end the horizon")] = False,
    replan: Annotated[bool, Option("--replan", help="Plan anew from the failure and the work so far")] = False,
    request: Annotated[str | None, flag("--request", "TEXT", "With --replan: what should be different")] = None,
    receipt: ReceiptId = None,
    approve: Approve = None,
    as_json: AsJson = False,
    flags: LaunchFlags,
) -> None:
    """See what a stop left, and choose how to go on."""
    from ..commands.recover import recover

    ways = {"continue": go_on, "set-aside": set_aside, "waive": waive, "abandon": abandon, "replan": replan}
    recover(
        project,
        receipt,
        [way for way, chosen in ways.items() if chosen],
        flags.options(),
        Screen(as_json=as_json),
        approve,
        request,
    )


@app.command(
    epilog=examples(
        "tabilet amend --add-path 'docs/**'",
        "tabilet amend --check 'unit=python3 -m pytest -q'",
        "tabilet amend --image my-project:rebuilt",
    )
)
@with_flag_groups
def amend(
    project: Project = HERE,
    *,
    changes: AmendFlags,
    receipt: ReceiptId = None,
    approve: Approve = None,
    engine_socket: EngineSocket = None,
) -> None:
    """Fix a stopped horizon's paths, checks or image."""
    from ..commands.amend import amend

    amend(project, receipt, changes, engine_socket, approve)


@app.command()
def export(
    project: Project = HERE,
    *,
    out: Annotated[Path, flag("--out", "FILE", "Where to write it")],
    receipt: ReceiptId = None,
    as_json: AsJson = False,
) -> None:
    """Write an open horizon to a file, to go on elsewhere."""
    from ..commands.move import export

    export(project, receipt, out, Screen(as_json=as_json))


@app.command("import")
def bring_in(
    project: Project = HERE,
    *,
    source: Annotated[Path, flag("--from", "FILE", "A file that `tabilet export` wrote")],
    approve: Approve = None,
    as_json: AsJson = False,
    engine_socket: EngineSocket = None,
) -> None:
    """Take over a horizon from another clone or machine."""
    from ..commands.move import bring_in

    bring_in(project, source, engine_socket, approve, Screen(as_json=as_json))
