"""The commands that prepare a project: each shows one preview, and acts only after approval."""

import dataclasses
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from ...errors import not_ready
from .. import api
from ..operations.options import PROVIDERS, LaunchOptions
from ..text import one_line
from ..views.screen import Screen
from .console import controlled, unwatched
from .flags import (
    HERE,
    AsJson,
    EngineSocket,
    Many,
    Project,
    ProviderName,
    Shares,
    Yes,
    flag,
    given,
    named_commands,
    with_flag_groups,
)
from .root import app, examples, group

MOST_REPAIRS = 3
images = group("image", "Prepare images.")


@dataclasses.dataclass(frozen=True)
class BuildFlags:
    base: Annotated[str | None, flag("--base", "IMAGE", "Build on this image instead of the language's")] = None
    network: Annotated[str | None, flag("--network", "NAME", "The build's network, such as host")] = None
    ca_bundle: Annotated[Path | None, flag("--ca-bundle", "FILE", "Certificates to trust during the build")] = None
    dockerfile: Annotated[Path | None, flag("--dockerfile", "FILE", "Your own, which installs everything")] = None
    stack: Annotated[str | None, flag("--stack", "NAME", "python, node, go, rust, java or c [default: all]")] = None
    packages: Annotated[Many, flag("--package", "NAME", "A Debian package for the image")] = None


@dataclasses.dataclass(frozen=True)
class SetupFlags(BuildFlags):
    image: Annotated[str | None, flag("--image", "IMAGE", "Use this image, pulled if need be; build none")] = None
    provider: ProviderName = None
    model: Annotated[str | None, flag("--model", "NAME", "The model")] = None
    api_base: Annotated[str | None, flag("--api-base", "URL", "The API's address, ending in /v1")] = None
    key_variable: Annotated[str | None, flag("--key-variable", "NAME", "The variable that holds your key")] = None
    checks: Annotated[Many, flag("--check", "NAME=COMMAND", "Save and try a check; NAME= drops one")] = None
    shares: Shares = None
    env: Annotated[Many, flag("--env", "NAME=VALUE", "A variable for commands; NAME drops one")] = None
    services: Annotated[Many, flag("--service", "NAME[=IMAGE]", "A database or the like; NAME= drops one")] = None
    cpus: Annotated[int | None, flag("--cpus", "N", "CPUs for each command [default: 4]")] = None
    memory_gib: Annotated[int | None, flag("--memory", "GIB", "Memory for each command [default: 8]")] = None
    processes: Annotated[int | None, flag("--processes", "N", "Processes and threads [default: 512]")] = None
    fresh: Annotated[bool, Option("--fresh", help="Keep nothing of the saved settings")] = False


@app.command(epilog=examples("tabilet setup --provider anthropic --model MODEL"))
@with_flag_groups
def setup(
    project: Project = HERE,
    *,
    flags: SetupFlags,
    as_json: AsJson = False,
    yes: Yes = False,
    engine_socket: EngineSocket = None,
) -> None:
    """Build the project's image, try its checks, save its settings."""
    options = api.SetupOptions(**given(flags, checks=named_commands("--check", flags.checks or (), may_be_empty=True)))
    set_up(project, options, LaunchOptions(engine_socket=engine_socket), Screen(as_json=as_json), approved=yes)


def set_up(
    project: Path, options: "api.SetupOptions", launch: LaunchOptions, screen: Screen, *, approved: bool = False
) -> bool:
    """False if the user cancelled. Each repair is a whole new `setup`, with its preview and its `confirm`."""
    from ..views.setup import conclude_setup, show_notice, show_setup, show_tried

    options, repairs = _with_answers(project, options, launch, screen, approved=approved), 0
    while True:
        show_setup(screen, preview := api.plan_setup(project, options, launch, unwatched()))
        if not (approved or screen.confirmed()):
            return False
        try:
            with controlled(screen, partial(show_notice, screen)) as controls:
                conclude_setup(screen, preview, api.setup(preview, launch, controls))
            return True
        except api.CannotRun as failure:
            show_tried(screen, failure.tried)
            if approved or not screen.interactive or repairs == MOST_REPAIRS or not api.can_repair(preview):
                raise
            options = _repaired(options, preview, failure, screen, repairs := repairs + 1)


def _with_answers(
    project: Path, options: "api.SetupOptions", launch: LaunchOptions, screen: Screen, *, approved: bool
) -> "api.SetupOptions":
    """On a terminal, it asks for what no flag, variable or saved setting says."""
    if not screen.interactive:
        return options
    if not api.chosen_provider(project, options):
        question = f"Provider ({', '.join(PROVIDERS)}; openai also serves its imitators): "
        options = dataclasses.replace(options, provider=screen.choose(question, PROVIDERS))
    preview = api.plan_setup(project, options, launch, unwatched())
    if not preview.saved.model and preview.saved.provider != "fake":
        options = dataclasses.replace(options, model=screen.ask("Model: ").strip() or None)
    if preview.named_services and not approved:
        screen.show(f"The project names these services: {one_line(preview.named_services)}.", "yellow")
        names = screen.ask("Which do the tests need? Type their names, or nothing: ").replace(",", " ").split()
        options = dataclasses.replace(options, services=names)
    return options


def _repaired(
    options: "api.SetupOptions", preview: "api.SetupPreview", failure: "api.CannotRun", screen: Screen, number: int
) -> "api.SetupOptions":
    from ..views.words import short_totals

    screen.stopped(failure.cause, "The model can read this log, the CI workflows and the README, and suggest a repair.")
    if screen.choose("Type repair or stop: ", ("repair", "stop")) == "stop":
        raise not_ready("The tests cannot run yet.", failure.fix) from None
    with controlled(screen) as controls:
        repair, tokens = api.suggest_repair(preview.project, preview.saved, failure.log, controls.cancel)
    screen.heading(f"Repair {number} of at most {MOST_REPAIRS} ({short_totals(tokens)})")
    screen.show(f"  | {one_line(repair.why, 1000)}", "cyan")
    return dataclasses.replace(
        options,
        checks={**options.checks, **named_commands("--check", repair.checks, may_be_empty=True)},
        packages=[*options.packages, *repair.packages],
        env=[*options.env, *repair.env],
    )


@images.command("build", epilog=examples("tabilet image build --base python:3.13-slim"))
@with_flag_groups
def build_image(
    project: Project = HERE, *, build: BuildFlags, yes: Yes = False, engine_socket: EngineSocket = None
) -> None:
    """Build an image that holds the project's dependencies."""
    launch = LaunchOptions(engine_socket=engine_socket)
    _build(project, api.BuildOptions(**given(build)), launch, Screen(), approved=yes)


def _build(
    project: Path, options: "api.BuildOptions", launch: LaunchOptions, screen: Screen, *, approved: bool
) -> bool:
    from ..views.setup import show_notice, show_recipe

    def approves(recipe: api.Recipe) -> bool:
        show_recipe(screen, recipe, project)
        return approved or screen.confirmed()

    with controlled(screen, partial(show_notice, screen)) as controls:
        if not (built := api.build_image(project, options, launch, controls, approves)):
            return False
    screen.show(f"Image {built.tag} is {built.image_id or 'up to date.'}")
    if not built.is_the_saved_image:
        screen.show(f"Use it with `--image {built.tag}`, or save it with `tabilet setup --image {built.tag}`.")
    return True


def offer_rebuild(project: Path, launch: LaunchOptions, screen: Screen, remark: str = "") -> bool:
    """True if the project's image was outdated, and the user had it rebuilt."""
    from ...images.recipe import OUTDATED

    if not api.needs_rebuild(project, launch, unwatched()):
        return False
    screen.show(f"{OUTDATED} Confirm to rebuild it, or cancel to go on with the old one. {remark}", "yellow")
    return _build(project, api.BuildOptions(), launch, screen, approved=False)
