"""The commands that plan, run and steer a horizon."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ...views.screen import Screen
from ..options import (
    HERE,
    AllowDirty,
    Approve,
    AsJson,
    LaunchFlags,
    PlanFlags,
    Project,
    ProjectFlag,
    ReceiptId,
    WorkFlags,
    flag,
    with_flag_groups,
)
from .root import app, examples


@app.command(epilog=examples('tabilet do "Reject an empty name in parse_header" --limit max_cost_usd=1'))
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
    from ..commands.do import do

    do(project, request, work.options(), flags.options(), Screen(as_json=as_json), approve)


@app.command(
    epilog=examples(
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
    from ..commands.chat import chat

    chat(project, planning.options(), flags.options(), Screen(as_json=as_json), approve)


@app.command(epilog=examples('tabilet plan --request "Add CSV export" --out ../plan.json'))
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
    from ..commands.headless import plan

    plan(project, out, planning.options(), flags.options(), Screen(as_json=as_json))


@app.command(epilog=examples("tabilet run --plan ../plan.json --approve 3f9a… --json"))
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
    from ..commands.headless import run

    run(project, plan, approve, flags.options(), Screen(as_json=as_json), allow_dirty=allow_dirty)


@app.command(epilog=examples('tabilet tell "Keep the old name as an alias"'))
def tell(
    message: Annotated[str, Argument(metavar="MESSAGE", help="What the model should know", show_default=False)],
    project: ProjectFlag = HERE,
    receipt: ReceiptId = None,
    as_json: AsJson = False,
) -> None:
    """Give the model at work a message."""
    from ..commands.steer import tell

    tell(project, message, receipt, Screen(as_json=as_json))


@app.command()
def undo(project: Project = HERE, receipt: ReceiptId = None, approve: Approve = None, as_json: AsJson = False) -> None:
    """Take a finished horizon's commits back."""
    from ..commands.steer import undo

    undo(project, receipt, approve, Screen(as_json=as_json))
