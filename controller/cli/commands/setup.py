"""`tabilet setup` and `tabilet image build`: each shows one preview, and acts only after approval."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from ....errors import Exit, Stop
from ....install import image_build
from ....install.doctor import saved_shares
from ....install.stacks import detect_stack, suggested_checks
from ....receipts.plan import Check
from ....receipts.settings import Saved, load_settings, save_settings, settings_path
from ....sandbox.engine import Engine
from ....sandbox.repository import Repository
from ...providers.settings import VARIABLES, check_base
from ...text import one_line
from ...views.proposal import describe_check
from ...views.screen import Screen
from ..options import BuildFlags, named_commands
from .trials import try_and_report


def _recipe(project: Path, flags: BuildFlags) -> image_build.Recipe:
    return image_build.make_recipe(project, flags.stack, flags.dockerfile, flags.base, flags.ca_bundle)


def _show_recipe(screen: Screen, recipe: image_build.Recipe, network: str | None) -> None:
    screen.heading(f"Image to build: {recipe.tag}")
    screen.show("\n".join(f"  {line}" for line in recipe.dockerfile.splitlines()), "dim", wrap=False)
    screen.show(f"  Base: {recipe.base or 'as in the Dockerfile'}")
    screen.show(f"  Sent to the build: {', '.join(recipe.context) or 'nothing'}")
    if recipe.installs:
        screen.show(f"  Installs: {one_line(', '.join(recipe.installs))}")
    for left_out in recipe.left_out:
        screen.show(f"  ! Left out: {one_line(left_out)}", "yellow")
    screen.show(f"  The build has network access ({network or 'default'}) and runs the dependencies' install scripts.")


def _build(screen: Screen, engine: Engine, recipe: image_build.Recipe, network: str | None) -> None:
    image = image_build.build(engine, recipe, network, lambda line: screen.note(line, "dim", wrap=False))
    screen.show(f"Image {recipe.tag} is {image.id}")


def build_image(project: Path, flags: BuildFlags, engine_socket: str | None, *, approved: bool) -> None:
    screen, engine, saved = Screen(), Engine(engine_socket), load_settings(project)
    flags = _with_saved(flags, saved)
    recipe = _recipe(project, flags)
    if image_build.is_built(engine, recipe):
        screen.show(f"Image {recipe.tag} is up to date.")
    else:
        _show_recipe(screen, recipe, flags.network)
        if not (approved or screen.confirmed()):
            return
        _build(screen, engine, recipe, flags.network)
    if saved.image != recipe.tag:
        screen.show(f"Use it with `--image {recipe.tag}`, or save it with `tabilet setup --image {recipe.tag}`.")
    save_settings(project, saved.model_copy(update={"build": _remembered(flags)}))


def _with_saved(flags: BuildFlags, saved: Saved) -> BuildFlags:
    """A rebuild needs no flags: those of the last build hold."""
    given = {name: value or saved.build.get(name) for name, value in vars(flags).items()}
    paths = {name: Path(value) for name in ("ca_bundle", "dockerfile") if (value := given[name])}
    return BuildFlags(**(given | paths))  # type: ignore[arg-type]


def _remembered(flags: BuildFlags) -> dict[str, str]:
    return {name: str(v.absolute() if isinstance(v, Path) else v) for name, v in vars(flags).items() if v}


def _provider_choices(chosen: Mapping[str, str | None], saved: Saved, screen: Screen) -> dict[str, str | None]:
    provider = chosen.get("provider") or os.environ.get("LLM_PROVIDER") or saved.provider
    if not provider and screen.interactive:
        provider = screen.choose(
            "Provider (openai, also for compatible servers; anthropic; fake): ", ("openai", "anthropic", "fake")
        )
    if (provider := provider or "openai") not in ("openai", "anthropic", "fake"):
        raise Stop(Exit.USAGE, f"There is no provider {provider!r}.", "Choose openai, anthropic or fake.")
    own = saved if provider == saved.provider else Saved()
    values = {
        name: chosen.get(name) or os.environ.get(VARIABLES[name]) or getattr(own, name)
        for name in ("model", "api_base")
    }
    if not values["model"] and provider != "fake" and screen.interactive:
        values["model"] = screen.ask("Model: ").strip() or None
    key_variable = chosen.get("key_variable") or own.key_variable
    if key_variable and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", key_variable):
        raise Stop(Exit.USAGE, "--key-variable takes a variable's name, never the key.", "Give one like MY_API_KEY.")
    if values["api_base"]:
        check_base(values["api_base"])
    if (address := urlsplit(values["api_base"] or "")).username or address.query:
        raise Stop(
            Exit.USAGE,
            "An API base with a credential or query in it is not saved.",
            "Give it as LLM_API_BASE at each launch.",
        )
    return {"provider": provider, "key_variable": key_variable, **values}


def _describe_provider(saved: Saved) -> str:
    if saved.provider == "fake":
        return "fake, which plays the script that LLM_SCRIPT names"
    key = saved.key_variable or f"{saved.provider}_API_KEY".upper()
    return (
        f"{saved.provider}, model {saved.model or 'not chosen'}{f' at {saved.api_base}' if saved.api_base else ''}\n"
        f"  Key: read from LLM_API_KEY or {key} at each launch, never saved"
    )


@dataclass(frozen=True)
class SetupChoices:
    image: str | None = None
    models: Mapping[str, str | None] = field(default_factory=dict)
    checks: Sequence[str] = ()
    shares: Sequence[str] = ()
    build: BuildFlags = field(default_factory=BuildFlags)
    fresh: bool = False


def _choose_checks(saved: Saved, given: Sequence[str], suggested: Mapping[str, list[str]]) -> None:
    """The user's own checks take the place of all guesses."""
    dropped = [text.removesuffix("=") for text in given if text.endswith("=") and text.count("=") == 1]
    chosen = named_commands("--check", [text for text in given if text.removesuffix("=") not in dropped])
    saved.checks = [check for check in saved.checks if check.name in saved.chosen_checks]
    saved.remember([Check(name=name, argv=argv) for name, argv in chosen.items()])
    if not saved.checks:
        saved.checks = [Check(name=name, argv=argv) for name, argv in suggested.items()]
    saved.checks = [check for check in saved.checks if check.name not in dropped]


def setup(project: Path, choices: SetupChoices, engine_socket: str | None, screen: Screen, *, approved: bool) -> bool:
    """False if the user cancelled."""
    repository, before = Repository(project), Saved() if choices.fresh else load_settings(project)
    flags, engine = _with_saved(choices.build, before), Engine(engine_socket)
    stack = flags.stack or detect_stack(project)
    saved = before.model_copy(update=_provider_choices(choices.models, before, screen))
    _choose_checks(saved, choices.checks, suggested_checks(project, stack))
    saved.shares = repository.check_shares(choices.shares) if choices.shares else saved_shares(repository, before)
    saved.build = _remembered(flags)
    recipe = None
    if choices.image or (before.image and before.image != image_build.tag_for(project)):
        saved.image = choices.image or before.image
    else:
        recipe = _recipe(project, flags)
        saved.image = recipe.tag
        recipe = None if image_build.is_built(engine, recipe) else recipe
    pulls = not recipe and not engine.find_image(saved.image or "")
    screen.heading(f"Settings for {project}")
    screen.show(f"  Stack: {stack or 'not recognised'}\n  Image: {saved.image}{' (will be pulled)' if pulls else ''}")
    screen.show(f"  Provider: {_describe_provider(saved)}")
    for check in saved.checks:
        screen.show(f"  Check to try, with no network: {describe_check(check)}", wrap=False)
    screen.show(f"  Shared folders: {', '.join(saved.shares) or 'none'}\n  To be saved in {settings_path(project)}")
    if recipe:
        _show_recipe(screen, recipe, flags.network)
    if not (approved or screen.confirmed()):
        return False
    if recipe:
        _build(screen, engine, recipe, flags.network)
    elif pulls:
        image_build.pull(engine, saved.image or "")
    save_settings(project, saved)
    try_and_report(project, saved, engine_socket, screen)
    return True
