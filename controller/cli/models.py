"""The commands that try models side by side, or give them MCP servers to ask."""

import dataclasses
import os
from typing import Annotated

from typer import Argument, BadParameter, Option

from ...errors import bad_usage
from .. import api
from ..text import one_line
from ..views.screen import Screen
from .console import confirmed, controlled
from .conversation import TerminalInterviewer, propose
from .flags import (
    HERE,
    Approve,
    Arms,
    AsJson,
    ImageName,
    LaunchFlags,
    LimitFlags,
    Many,
    PlanFlags,
    Project,
    ProjectFlag,
    flag,
    named_commands,
    split_command,
    with_flag_groups,
)
from .root import app, examples, group

reference = group("reference", "Let models ask MCP servers.")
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
    judge: Annotated[Many, flag("--judge", "NAME=COMMAND", "A check that no model sees")] = None,
    go_on: Annotated[bool, Option("--resume", help="Go on with the last comparison, or show it again")] = False,
    planning: PlanFlags,
    approve: Approve = None,
    as_json: AsJson = False,
    flags: LaunchFlags,
) -> None:
    """Run one plan with several models, and land nothing."""
    from ...receipts.plan import Check
    from ..views.comparison import conclude_comparison, show_arms

    if go_on and (arm or judge):
        raise BadParameter("arms and judges are fixed before any arm starts.", param_hint="--resume")
    screen, options, launch = Screen(as_json=as_json), planning.options(), flags.options()
    if go_on:
        comparison = api.with_caps(project, options.limits)
        if options.limits:
            screen.show(f"New limits: {', '.join(f'{name}={value}' for name, value in options.limits.items())}")
            show_arms(screen, comparison)
            if not confirmed(screen, comparison.digest, approve):
                return
    else:
        arms = list(map(api.parse_arm, arm or ()))
        judges = [Check(name=name, argv=argv) for name, argv in named_commands("--judge", judge or ()).items()]
        planner = api.planner_of(arms, options, launch, project)
        options = dataclasses.replace(options, operation=options.operation or ("do" if options.request else None))
        with (
            controlled(screen) as controls,
            api.Planning(project, options, planner, controls, TerminalInterviewer(screen)) as begun,
        ):
            comparison = api.new_comparison(propose(screen, begun, shows_digest=False), arms, judges)
            show_arms(screen, comparison)
            is_confirmed = confirmed(screen, comparison.digest, approve)
            begun.cancel()
        if not is_confirmed:
            return
    with controlled(screen) as controls:
        results = api.compare(project, comparison, launch, controls)
    conclude_comparison(screen, project, comparison.approved.plan.proposal.title, results)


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
    from ..limits import chosen_limits
    from ..views.comparison import conclude_evaluation, show_samples

    if image if from_history else arm:
        raise BadParameter(
            "it takes --arm and the saved image; the built-in tasks take --image.", param_hint="--from-history"
        )
    screen, launch, limits = Screen(as_json=as_json), flags.options(), chosen_limits(limit or ())
    if os.environ.get("CI") and (launch.provider or os.environ.get("LLM_PROVIDER")) != "fake":
        raise bad_usage("The evaluation never runs in CI with a real provider.", "Run it by hand.")
    with controlled(screen) as controls:
        if from_history:
            arms = [api.parse_arm(text) for text in arm or ()] or [{}]
            conclude_evaluation(screen, api.evaluate_history(project, from_history, arms, limits, launch, controls))
        else:
            show_samples(screen, *api.evaluate_samples(image, limits, launch, controls))


@reference.command(epilog=examples("tabilet reference add docs --url http://localhost:3000/mcp --tool search"))
def add(
    name: ServerName,
    project: ProjectFlag = HERE,
    command: Annotated[str | None, flag("--command", "COMMAND", "Starts a server that speaks over stdio")] = None,
    url: Annotated[str | None, flag("--url", "URL", "A server that speaks over HTTP")] = None,
    tool: Annotated[Many, flag("--tool", "NAME", "A tool that the model may call")] = None,
    role: Annotated[Many, flag("--role", "ROLE", "plan, row, fix or review [default: not review]")] = None,
    variable: Annotated[Many, flag("--variable", "NAME", "A variable for it; with --url, its token")] = None,
    max_calls: Annotated[int, Option("--max-calls", metavar="N", help="For planning, and again for the rest")] = 20,
    retain: Annotated[str | None, flag("--retain", "TOOL", "The host gives it each closing summary")] = None,
    as_json: AsJson = False,
) -> None:
    """Save a server, with the tools that the model may call."""
    from ..views.proposal import show_reference

    terms = {
        "name": name,
        "command": split_command(command or ""),
        "address": url or "",
        "variables": variable or [],
        "roles": role or ["plan", "row", "fix"],
        "max_calls": max_calls,
        "retain_tool": retain or "",
    }
    screen, server = Screen(as_json=as_json), api.add_reference(project, terms, tool or ())
    show_reference(screen, server)
    for saved in server.tools:
        screen.show(f"    {one_line(saved.name)}: {one_line(saved.description, 2000)}", "dim")
    result = {"event": "reference_saved"} | server.model_dump()
    screen.done(result, "Saved. Each proposal shows it.", 'tabilet do "REQUEST"')


@reference.command()
def remove(name: ServerName, project: ProjectFlag = HERE, as_json: AsJson = False) -> None:
    """Forget a server."""
    api.remove_reference(project, name)
    result = {"event": "reference_removed", "name": name}
    Screen(as_json=as_json).done(result, "Removed, for open horizons too.", "tabilet status")
