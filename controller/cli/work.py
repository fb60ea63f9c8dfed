"""The commands that plan, run and steer a horizon."""

import dataclasses
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from .. import api
from ..views.screen import Screen
from .console import conclude, confirmed, controlled
from .conversation import plan_and_run, propose
from .flags import (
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
from .setup import set_up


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
    from ...receipts.settings import load_settings

    screen, launch = Screen(as_json=as_json), flags.options()
    options = dataclasses.replace(work.options(), request=request, operation="do")
    if not (options.image or load_settings(project).image or approve):
        screen.show("This project is not set up yet. That takes one confirmation, and the plan another.")
        first = api.SetupOptions(provider=launch.provider, model=launch.model, api_base=launch.api_base)
        if not set_up(project, first, launch, screen):
            return
    plan_and_run(project, options, launch, screen, approve)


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
    plan_and_run(project, planning.options(), flags.options(), Screen(as_json=as_json), approve)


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
    from ..named_files import check_out

    screen, options = Screen(as_json=as_json), planning.options()
    check_out(out, "plan", b'"tabilet.plan/')
    with (
        controlled(screen) as controls,
        api.Planning(project, options, flags.options(), controls, own_files=[out]) as begun,
    ):
        proposed = propose(screen, begun)
    proposed.save(out)
    command = ["tabilet", "run", str(project), "--plan", str(out), "--approve", proposed.digest]
    command += ["--allow-dirty"] if options.allow_dirty else []
    screen.show(f"Next: {shlex.join(command)}", "bold", wrap=False)
    if as_json:
        image_id = proposed.plan.image_id
        screen.emit({"event": "planned", "digest": proposed.digest, "plan": str(out), "image_id": image_id})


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
    screen, launch, saved = Screen(as_json=as_json), flags.options(), api.load_plan(plan)
    with controlled(screen) as controls:
        outcome = api.run(project, saved, approve, launch, controls, allow_dirty=allow_dirty, own_files=[plan])
    conclude(screen, outcome, launch)


@app.command(epilog=examples('tabilet tell "Keep the old name as an alias"'))
def tell(
    message: Annotated[str, Argument(metavar="MESSAGE", help="What the model should know", show_default=False)],
    project: ProjectFlag = HERE,
    receipt: ReceiptId = None,
    as_json: AsJson = False,
) -> None:
    """Give the model at work a message."""
    told = api.tell(project, message, receipt)
    command = told.command(told.stopped.next_words if told.stopped else "log")
    said = "The model gets it before its next request."
    Screen(as_json=as_json).done({"event": "told", "receipt": told.id}, said, command)


@app.command()
def undo(project: Project = HERE, receipt: ReceiptId = None, approve: Approve = None, as_json: AsJson = False) -> None:
    """Take a finished horizon's commits back."""
    screen, undoing = Screen(as_json=as_json), api.plan_undo(project, receipt)
    branch = undoing.receipt.plan.branch
    screen.heading(f"Undo: {undoing.receipt.plan.proposal.title}")
    for commit in undoing.commits:
        screen.show(f"  {commit.id[:10]} {commit.subject}")
    if undoing.moves_branch:
        screen.show(f"This moves {branch} back to {undoing.commits[0].parent[:10]}.")
    else:
        screen.show(f"They are published, or lie under other commits, so this adds a revert to {branch}.")
    screen.show(f"They stay under {undoing.ref}.")
    if confirmed(screen, undoing.digest, approve):
        api.undo(undoing)
        how = "moved" if undoing.moves_branch else "reverted"
        screen.done({"event": "undone", "how": how, "ref": undoing.ref}, "Undone.", f"git log {undoing.ref}")
