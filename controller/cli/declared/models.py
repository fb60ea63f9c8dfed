"""The commands that try models, or give them tools."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from ...views.screen import Screen
from ..options import (
    HERE,
    Approve,
    Arms,
    AsJson,
    ImageName,
    LaunchFlags,
    LimitFlags,
    PlanFlags,
    Project,
    ProjectFlag,
    ReferenceFlags,
    flag,
    with_flag_groups,
)
from .root import app, examples, references

ServerName = Annotated[str, Argument(metavar="NAME", help="Your name for the server", show_default=False)]


@app.command(
    epilog=examples(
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
    from ..commands import compare

    if go_on and (arm or judge):
        raise BadParameter("arms and judges are fixed before any arm starts.", param_hint="--resume")
    if go_on:
        compare.resume(project, planning.options(), flags.options(), Screen(as_json=as_json), approve)
    else:
        compare.compare(
            project, arm or (), judge or (), planning.options(), flags.options(), Screen(as_json=as_json), approve
        )


@app.command(
    "eval", epilog=examples("tabilet eval --from-history 10 --arm model=A --arm model=B --limit max_cost_usd=20")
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
    from ..commands.evaluate import evaluate, evaluate_history

    if image if from_history else arm:
        raise BadParameter(
            "it takes --arm and the saved image; the built-in tasks take --image.", param_hint="--from-history"
        )
    if from_history:
        evaluate_history(project, from_history, arm or (), limit or [], flags.options(), Screen(as_json=as_json))
    else:
        evaluate(image, limit or [], flags.options(), Screen(as_json=as_json))


@references.command(epilog=examples("tabilet reference add docs --url http://localhost:3000/mcp --tool search"))
@with_flag_groups
def add(name: ServerName, *, project: ProjectFlag = HERE, server: ReferenceFlags, as_json: AsJson = False) -> None:
    """Save a server, with the tools that the model may call."""
    from ..commands.references import add

    add(project, name, server, Screen(as_json=as_json))


@references.command()
def remove(name: ServerName, project: ProjectFlag = HERE, as_json: AsJson = False) -> None:
    """Forget a server."""
    from ..commands.references import remove

    remove(project, name, Screen(as_json=as_json))
