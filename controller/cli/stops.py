"""The commands for a horizon that has stopped."""

import dataclasses
import shlex
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from ...errors import Exit, Stop, bad_usage
from .. import api
from ..operations.options import LaunchOptions
from ..text import indented, one_line
from ..views.screen import Screen
from .console import conclude, confirmed, controlled, unwatched
from .conversation import plan_and_run
from .flags import (
    HERE,
    Approve,
    AsJson,
    EngineSocket,
    ImageName,
    LaunchFlags,
    Many,
    Project,
    ReceiptId,
    Shares,
    flag,
    given,
    limit_names,
    named_commands,
    split_command,
    with_flag_groups,
)
from .root import app, examples
from .setup import offer_rebuild

WAYS: "dict[api.Way, str]" = {
    "continue": "keep the partial work, adopt any new commits, and go on",
    "set-aside": "save the partial work under a recovery ref, and start its task anew",
    "waive": "overrule the open review findings, and close the milestone",
    "abandon": "save the partial work under a recovery ref, and end the horizon",
}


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
    from ...receipts.plan import digest_of
    from ...receipts.receipt import Receipt

    def ask_for_evidence(subject: str) -> "api.Seen | None":
        screen.show(f"Manual evidence: {one_line(subject)}", "bold")
        try:
            verdict = screen.choose("Type pass or fail: ", ("pass", "fail"))
        except Stop:  # the input has ended, so the horizon goes on waiting
            return None
        return api.Seen(verdict == "pass", (screen.read("What did you check and see? ") or "").strip())

    def acknowledges(paused: Receipt) -> bool:
        screen.heading(f"External actions, which Tabilet has not performed:{indented(paused.actions_due())}")
        screen.show("Confirm that you will handle them, and the horizon is complete.")
        if not confirmed(screen, digest_of({"receipt": paused.id, "actions": paused.actions_due()}), approve):
            raise SystemExit(Exit.OK)
        return True

    screen, launch = Screen(as_json=as_json), flags.options()
    with controlled(screen) as controls:
        outcome = api.resume(
            project, receipt, launch, controls, evidence=ask_for_evidence, acknowledge_actions=acknowledges
        )
    conclude(screen, outcome, launch)


def _approves(screen: Screen, approve: str | None, revision: "api.Revision") -> bool:
    from ..views.proposal import show_revision

    show_revision(screen, revision)
    return confirmed(screen, revision.digest, approve)


def _show_next(screen: Screen, outcome: "api.Outcome") -> None:
    screen.show(f"Done. Next: {outcome.next_command or outcome.receipt.command('resume')}", "bold", wrap=False)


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
    screen = Screen()
    name, _, inline = limit.partition("=")  # as `chat` spells it
    with controlled(screen) as controls:
        ask = partial(_approves, screen, approve)
        outcome = api.extend_limit(project, name, value or inline, receipt, controls, approve=ask)
    _show_next(screen, outcome)


@app.command()
@with_flag_groups
def recover(
    project: Project = HERE,
    *,
    go_on: Annotated[bool, Option("--continue", help="Keep the partial work, adopt new commits, and go on")] = False,
    set_aside: Annotated[bool, Option("--set-aside", help="Save the partial work under a ref; start anew")] = False,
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
    from ..views.summary import show_stop_report

    ways = {"continue": go_on, "set-aside": set_aside, "waive": waive, "abandon": abandon, "replan": replan}
    if len(chosen := [way for way, is_chosen in ways.items() if is_chosen]) > 1:
        raise bad_usage(f"--{chosen[0]} and --{chosen[1]} exclude each other.", "Choose one.")
    screen, launch, new_plan, outcome = Screen(as_json=as_json), flags.options(), None, None
    with controlled(screen) as controls, api.StoppedHorizon(project, receipt, launch, controls) as stopped:
        report = stopped.report(to_abandon=abandon)
        show_stop_report(screen, stopped.receipt, report)
        word = chosen[0] if chosen else _ask_way(screen, can_be_waived=report.can_be_waived)
        if word == "replan":
            if request is None and screen.interactive:
                request = screen.ask("What should be different this time? ")
            new_plan = api.options_to_replan(stopped.ledger, report, request or "")
        elif way := next((way for way in WAYS if way == word), None):
            outcome = _take(way, stopped, report, launch, screen, approve)
    if new_plan:
        screen.show("Confirming the new plan abandons the stopped horizon. Its commits and partial work are kept.")
        plan_and_run(project, new_plan, launch, screen, approve)
    elif outcome:
        conclude(screen, outcome, launch)


def _ask_way(screen: Screen, *, can_be_waived: bool) -> str:
    offered = [way for way in WAYS if can_be_waived or way != "waive"]
    screen.heading("Ways on")
    for way in offered:
        screen.show(f"  {way:<10} {WAYS[way]}")
    screen.show(f"  {'replan':<10} have the planner reword, add or drop rows, for a new confirm")
    fix = f"Nothing was changed. Choose with {', '.join(f'--{way}' for way in offered)}."
    return screen.choose("Type one of these, or cancel: ", [*offered, "replan", "cancel"], fix)


def _take(
    way: "api.Way",
    stopped: "api.StoppedHorizon",
    report: "api.StopReport",
    launch: LaunchOptions,
    screen: Screen,
    approve: str | None,
) -> "api.Outcome | None":
    digest, project, reason = stopped.digest(way, report), Path(stopped.receipt.project), ""
    # The commits that are about to be adopted may have changed the dependencies.
    may_ask = way != "abandon" and screen.interactive and approve is None
    if may_ask and offer_rebuild(project, launch, screen, "The horizon goes on in the new image."):
        api.take_saved_image(stopped.ledger, launch, unwatched())
    while way == "waive" and not reason:
        fix = "Nothing was changed. Give a reason, then `confirm`."
        reason = screen.ask("Why do you overrule these findings? ", fix).strip()
    screen.show(f"\nThis will {WAYS[way]}.", "bold")
    return stopped.recover(way, report, reason) if confirmed(screen, digest, approve) else None


@dataclasses.dataclass(frozen=True)
class AmendFlags:
    row: Annotated[str | None, flag("--row", "ITEM", "The row, or a milestone's fixes [default: at work]")] = None
    add_paths: Annotated[Many, flag("--add-path", "GLOB", "Let it change these files too")] = None
    remove_paths: Annotated[Many, flag("--remove-path", "GLOB", "Take a path away from it")] = None
    no_red: Annotated[bool, Option("--no-red", help="Do not require its tests to fail first")] = False
    checks: Annotated[Many, flag("--check", "NAME=COMMAND", "Replace a check; it gets no shell")] = None
    prepare: Annotated[str | None, flag("--prepare", "COMMAND", "Replace the prepare command")] = None
    shares: Shares = None
    unshare: Annotated[Many, flag("--unshare", "PATH", "Stop sharing a folder")] = None
    caches: Annotated[Many, flag("--cache", "PATH", "Add a writable cache folder")] = None
    image: ImageName = None
    dependencies: Annotated[Many, flag("--add-dependency", "SPEC", "Have the host add [dev:]NAME[@VERSION]")] = None
    remove_dependencies: Annotated[Many, flag("--remove-dependency", "NAME", "Drop a package not yet added")] = None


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
    flags: AmendFlags,
    saved_sandbox: Annotated[bool, Option("--saved-sandbox", help="Take the sandbox that `setup` saved")] = False,
    receipt: ReceiptId = None,
    approve: Approve = None,
    engine_socket: EngineSocket = None,
) -> None:
    """Fix a stopped horizon's paths, checks or image."""
    from ...receipts.plan import Dependency
    from ...receipts.settings import load_settings

    try:
        dependencies = list(map(Dependency.parse, flags.dependencies or ()))
    except ValueError as error:
        fix = "Write it as NAME, NAME@VERSION or 'NAME>=VERSION', with dev: before a package for development."
        raise bad_usage(f"One of {flags.dependencies} is not a registry's package and version.", fix) from error
    checks, prepare = named_commands("--check", flags.checks or ()), flags.prepare
    sandbox = load_settings(project).sandbox if saved_sandbox else None
    argv = None if prepare is None else split_command(prepare)
    changes = api.Changes(**given(flags, checks=checks, prepare=argv, dependencies=dependencies, sandbox=sandbox))
    screen, launch = Screen(), LaunchOptions(engine_socket=engine_socket)
    with controlled(screen) as controls:
        outcome = api.amend(project, changes, receipt, launch, controls, approve=partial(_approves, screen, approve))
    _show_next(screen, outcome)


@app.command()
def export(
    project: Project = HERE,
    *,
    out: Annotated[Path, flag("--out", "FILE", "Where to write it")],
    receipt: ReceiptId = None,
    as_json: AsJson = False,
) -> None:
    """Write an open horizon to a file, to go on elsewhere."""
    result = {"event": "exported", "receipt": api.export_horizon(project, out, receipt).id, "file": str(out)}
    said = f"Written to {out}. Once it is imported elsewhere, do not go on with it here."
    Screen(as_json=as_json).done(result, said, f"tabilet import --from {shlex.quote(str(out))}")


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
    from ..views.proposal import show_arrival

    screen = Screen(as_json=as_json)
    with api.open_export(project, source, engine_socket, unwatched()) as arrival:
        show_arrival(screen, arrival)
        if confirmed(screen, arrival.digest, approve):
            receipt = arrival.accept()
            command = receipt.command("recover" if receipt.state == "needs_review" else "resume")
            screen.done({"event": "imported", "receipt": receipt.id}, "Imported.", command)
