"""Every command's flags and help."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option, Typer

from ..views.screen import Screen
from .options import (
    HERE,
    AllowDirty,
    AmendFlags,
    Approve,
    Arms,
    AsJson,
    BuildFlags,
    EngineSocket,
    ImageName,
    LaunchFlags,
    LimitFlags,
    PlanFlags,
    Project,
    ProjectFlag,
    Provider,
    ReceiptId,
    ReferenceFlags,
    SandboxFlags,
    Shares,
    WorkFlags,
    Yes,
    flag,
    limit_names,
    with_flag_groups,
)


def _group(description: str, *, completion: bool = False) -> Typer:
    return Typer(
        help=description,
        no_args_is_help=True,
        add_completion=completion,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


app = _group("Unattended coding work: approve a plan once, come back to verified commits.", completion=True)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tabilet {version('tabilet')}")
        raise Exit


@app.callback(
    epilog=_examples(
        "tabilet demo                              see a whole run, with no API key",
        "tabilet setup                             prepare the project in this folder",
        'tabilet do "Add CSV export"               plan, confirm, walk away',
    )
)
def _root(
    _: Annotated[bool, Option("--version", help="Show the version", callback=_show_version, is_eager=True)] = False,
) -> None:
    pass


@app.command(epilog=_examples('tabilet do "Reject an empty name in parse_header" --limit max_cost_usd=1'))
@with_flag_groups
def do(
    request: Annotated[str, Argument(metavar="REQUEST", help="What you want done", show_default=False)],
    *,
    project: ProjectFlag = HERE,
    work: WorkFlags,
    approve: Approve = None,
    as_json: AsJson = False,
    flags: LaunchFlags,
) -> None:
    """Make a change, and leave nothing but its commits."""
    from .commands.do import do

    do(project, request, work.options(), flags.options(), Screen(as_json=as_json), approve)


@app.command(
    epilog=_examples(
        'tabilet chat --request "Add CSV export" --limit max_cost_usd=5',
        "tabilet chat --operation next --milestone M03",
        "tabilet chat --operation reconcile --context review.md",
    )
)
@with_flag_groups
def chat(
    project: Project = HERE,
    *,
    planning: PlanFlags,
    approve: Approve = None,
    as_json: AsJson = False,
    flags: LaunchFlags,
) -> None:
    """Plan work in the project's memory bank, and run it."""
    from .commands.chat import chat

    chat(project, planning.options(), flags.options(), Screen(as_json=as_json), approve)


@app.command(epilog=_examples('tabilet plan --request "Add CSV export" --out ../plan.json'))
@with_flag_groups
def plan(
    project: Project = HERE,
    *,
    out: Annotated[Path, flag("--out", "FILE", "Where to write the plan")],
    as_json: AsJson = False,
    planning: PlanFlags,
    flags: LaunchFlags,
) -> None:
    """Write a plan to a file, asking and running nothing."""
    from .commands.headless import plan

    plan(project, out, planning.options(), flags.options(), Screen(as_json=as_json))


@app.command(epilog=_examples("tabilet run --plan ../plan.json --approve 3f9a… --json"))
@with_flag_groups
def run(
    project: Project = HERE,
    *,
    plan: Annotated[Path, flag("--plan", "FILE", "A file that `tabilet plan` wrote")],
    approve: Annotated[str, flag("--approve", "DIGEST", "That plan's whole digest")],
    allow_dirty: AllowDirty = False,
    as_json: AsJson = False,
    flags: LaunchFlags,
) -> None:
    """Run exactly the plan whose digest you approve."""
    from .commands.headless import run

    run(project, plan, approve, flags.options(), Screen(as_json=as_json), allow_dirty=allow_dirty)


@app.command()
def status(
    project: Project = HERE,
    everywhere: Annotated[bool, Option("--all", help="List the open horizons of every project")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the bank's milestones and the project's horizons."""
    from ..api.overview import status, waiting_everywhere
    from ..views.status import show_status, show_waiting

    if as_json or not sys.stdout.isatty():
        Screen(as_json=True).emit(
            {"schema": "tabilet.status/1", "receipt": waiting_everywhere()} if everywhere else status(project)
        )
    elif everywhere:
        show_waiting(Screen(), waiting_everywhere())
    else:
        show_status(Screen(), status(project))


@app.command(epilog=_examples('tabilet tell "Keep the old name as an alias"'))
def tell(
    message: Annotated[str, Argument(metavar="MESSAGE", help="What the model should know", show_default=False)],
    project: ProjectFlag = HERE,
    receipt: ReceiptId = None,
    as_json: AsJson = False,
) -> None:
    """Give the model at work a message."""
    from .commands.steer import tell

    tell(project, message, receipt, Screen(as_json=as_json))


@app.command()
def undo(project: Project = HERE, receipt: ReceiptId = None, approve: Approve = None, as_json: AsJson = False) -> None:
    """Take a finished horizon's commits back."""
    from .commands.steer import undo

    undo(project, receipt, approve, Screen(as_json=as_json))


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
    from .commands.resume import resume

    resume(project, receipt, flags.options(), Screen(as_json=as_json), approve)


@app.command(epilog=_examples("tabilet extend-limit --limit max_turns_per_row --value 80"))
def extend_limit(
    project: Project = HERE,
    *,
    limit: Annotated[str, flag("--limit", "NAME", "The limit to raise", limit_names)],
    value: Annotated[str | None, flag("--value", "N", "Its new, higher value")] = None,
    receipt: ReceiptId = None,
    approve: Approve = None,
) -> None:
    """Raise a limit of a paused horizon."""
    from .commands.amend import extend_limit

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
    from .commands.recover import recover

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
    epilog=_examples(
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
    from .commands.amend import amend

    amend(project, receipt, changes, engine_socket, approve)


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
    from .commands import log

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
    from .commands.log import markdown_report, report

    (markdown_report if markdown else report)(project, receipt, out)


@app.command(epilog=_examples("tabilet deliver --pr", "tabilet deliver --merge"))
def deliver(
    project: Project = HERE,
    remote: Annotated[str | None, flag("--remote", "NAME", "The remote [default: the branch's, or origin]")] = None,
    branch: Annotated[str | None, flag("--branch", "NAME", "Its branch [default: a new one]")] = None,
    pull_request: Annotated[bool, Option("--pr", help="Open or update a pull request")] = False,
    signoff: Annotated[bool, Option("--signoff", help="Add Signed-off-by to each commit")] = False,
    without_bank: Annotated[bool, Option("--without-bank", help="Leave out the memory bank")] = False,
    merge: Annotated[bool, Option("--merge", help="Merge the pull request, if its checks are green")] = False,
    receipt: ReceiptId = None,
    approve: Approve = None,
    as_json: AsJson = False,
    engine_socket: EngineSocket = None,
) -> None:
    """Push a completed horizon, or merge its pull request."""
    from .commands import deliver

    options = deliver.DeliveryOptions(
        remote=remote, branch=branch, pull_request=pull_request, signoff=signoff, without_bank=without_bank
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
    from .commands.deliver import ci

    ci(project, receipt, recover, Screen(as_json=as_json), wait=wait)


@app.command()
def export(
    project: Project = HERE,
    *,
    out: Annotated[Path, flag("--out", "FILE", "Where to write it")],
    receipt: ReceiptId = None,
    as_json: AsJson = False,
) -> None:
    """Write an open horizon to a file, to go on elsewhere."""
    from .commands.move import export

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
    from .commands.move import bring_in

    bring_in(project, source, engine_socket, approve, Screen(as_json=as_json))


@app.command(epilog=_examples("tabilet setup --provider anthropic --model MODEL"))
@with_flag_groups
def setup(
    project: Project = HERE,
    *,
    image: Annotated[str | None, flag("--image", "IMAGE", "Use this image, pulled if need be; build none")] = None,
    provider: Provider = None,
    model: Annotated[str | None, flag("--model", "NAME", "The model")] = None,
    api_base: Annotated[str | None, flag("--api-base", "URL", "The API's address, ending in /v1")] = None,
    key_variable: Annotated[str | None, flag("--key-variable", "NAME", "The variable that holds your key")] = None,
    check: Annotated[list[str] | None, flag("--check", "NAME=COMMAND", "Save and try a check; NAME= drops one")] = None,
    share: Shares = None,
    build: BuildFlags,
    sandbox: SandboxFlags,
    as_json: AsJson = False,
    fresh: Annotated[bool, Option("--fresh", help="Keep nothing of the saved settings")] = False,
    yes: Yes = False,
    engine_socket: EngineSocket = None,
) -> None:
    """Build the project's image, try its checks, save its settings."""
    from .commands.setup import SetupChoices, setup

    models = {"provider": provider, "model": model, "api_base": api_base, "key_variable": key_variable}
    choices = SetupChoices(image, models, check or (), share or (), build, sandbox, fresh)
    setup(project, choices, engine_socket, Screen(as_json=as_json), approved=yes)


@app.command()
@with_flag_groups
def doctor(
    project: Project = HERE,
    *,
    image: ImageName = None,
    live: Annotated[bool, Option("--live", help="Also send the model two small requests")] = False,
    as_json: AsJson = False,
    flags: LaunchFlags,
) -> None:
    """Check that all is in place, with a fix for each fault."""
    from .commands.doctor import doctor

    doctor(project, image, flags, Screen(as_json=as_json), live=live)


@app.command()
def demo(image: ImageName = None, engine_socket: EngineSocket = None) -> None:
    """Watch a whole horizon with a scripted model."""
    from .commands.demo import demo

    demo(image, engine_socket)


@app.command(
    epilog=_examples(
        'tabilet compare --request "Add CSV export" --arm model=A --arm model=B \\', "    --limit max_cost_usd=5"
    )
)
@with_flag_groups
def compare(
    project: Project = HERE,
    *,
    arm: Arms = None,
    judge: Annotated[list[str] | None, flag("--judge", "NAME=COMMAND", "A check that no model sees")] = None,
    go_on: Annotated[bool, Option("--resume", help="Go on with the last comparison, or show it again")] = False,
    planning: PlanFlags,
    approve: Approve = None,
    as_json: AsJson = False,
    flags: LaunchFlags,
) -> None:
    """Run one plan with several models, and land nothing."""
    from .commands import compare

    if go_on and (arm or judge):
        raise BadParameter("arms and judges are fixed before any arm starts.", param_hint="--resume")
    if go_on:
        compare.resume(project, planning.options(), flags.options(), Screen(as_json=as_json), approve)
    else:
        compare.compare(
            project, arm or (), judge or (), planning.options(), flags.options(), Screen(as_json=as_json), approve
        )


@app.command(
    "eval", epilog=_examples("tabilet eval --from-history 10 --arm model=A --arm model=B --limit max_cost_usd=20")
)
@with_flag_groups
def evaluate(
    project: Project = HERE,
    *,
    from_history: Annotated[int | None, Option(metavar="N", min=1, help="Make N tasks from recent commits")] = None,
    arm: Arms = None,
    image: ImageName = None,
    limit: LimitFlags = None,
    as_json: AsJson = False,
    flags: LaunchFlags,
) -> None:
    """Try models on your own history, or on three small tasks."""
    from .commands.evaluate import evaluate, evaluate_history

    if image if from_history else arm:
        raise BadParameter(
            "it takes --arm and the saved image; the built-in tasks take --image.", param_hint="--from-history"
        )
    if from_history:
        evaluate_history(project, from_history, arm or (), limit or [], flags.options(), Screen(as_json=as_json))
    else:
        evaluate(image, limit or [], flags.options(), Screen(as_json=as_json))


@app.command()
def gc(
    older_than: Annotated[float, Option(metavar="DAYS", min=0, help="Remove saved output of this age")] = 30,
    max_size: Annotated[int, Option(metavar="MIB", min=0, help="Then remove the oldest, down to this size")] = 1024,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would go")] = False,
) -> None:
    """Free the disk space of finished horizons."""
    from .commands.gc import collect

    collect(older_than, max_size, dry_run=dry_run)


images, references = _group("Prepare images."), _group("Let models ask MCP servers.")
skills, audit = _group("Install the Agent Skills."), _group("Keep an audit database.")
for name, group in {"image": images, "reference": references, "skills": skills, "audit": audit}.items():
    app.add_typer(group, name=name)


@images.command(epilog=_examples("tabilet image build --base python:3.13-slim"))
@with_flag_groups
def build(project: Project = HERE, *, build: BuildFlags, yes: Yes = False, engine_socket: EngineSocket = None) -> None:
    """Build an image that holds the project's dependencies."""
    from .commands.image import build_image

    build_image(project, build, engine_socket, Screen(), approved=yes)


ServerName = Annotated[str, Argument(metavar="NAME", help="Your name for the server", show_default=False)]


@references.command(epilog=_examples("tabilet reference add docs --url http://localhost:3000/mcp --tool search"))
@with_flag_groups
def add(name: ServerName, *, project: ProjectFlag = HERE, server: ReferenceFlags, as_json: AsJson = False) -> None:
    """Save a server, with the tools that the model may call."""
    from .commands.references import add

    add(project, name, server, Screen(as_json=as_json))


@references.command()
def remove(name: ServerName, project: ProjectFlag = HERE, as_json: AsJson = False) -> None:
    """Forget a server."""
    from .commands.references import remove

    remove(project, name, Screen(as_json=as_json))


@skills.command()
def install(to: Annotated[Path | None, flag("--to", "DIR", "Where your agent looks for skills")] = None) -> None:
    """Copy the seven skills, for use in any agent."""
    from .commands.skills import install

    install(to)


@skills.command()
def verify(to: Annotated[Path | None, flag("--to", "DIR", "Also check the copies in this folder")] = None) -> None:
    """Check the skills against their manifest."""
    from .commands.skills import verify

    verify(to)


@audit.command()
def enable(project: Project = HERE) -> None:
    """Record horizons in tabilet/audit.sqlite3."""
    from .commands.audit import audit

    audit(project, enabled=True)


@audit.command()
def disable(project: Project = HERE) -> None:
    """Stop recording, and keep what is there."""
    from .commands.audit import audit

    audit(project, enabled=False)


@audit.command("status")
def audit_status(project: Project = HERE) -> None:
    """Say whether horizons are recorded."""
    from .commands.audit import audit

    audit(project, enabled=None)
