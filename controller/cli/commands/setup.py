"""`tabilet setup` shows one preview, and acts only after approval."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from ....errors import Exit, Stop
from ....install.doctor import saved_shares
from ....install.image_build import pull
from ....install.installer import StepFailed
from ....install.recipe import Recipe, suggested_checks, tag_for
from ....install.sandboxes import as_granted
from ....install.stacks import find_parts
from ....install.stacks.committed import Committed
from ....receipts.plan import Check
from ....receipts.settings import Saved, load_settings, save_settings, settings_path
from ....sandbox.engine import Engine
from ....sandbox.repository import Repository
from ...providers.settings import VARIABLES, check_base
from ...views.proposal import describe_check, show_sandbox
from ...views.screen import Screen
from ..options import PROVIDERS, BuildFlags, SandboxFlags, named_commands
from .image import build_choices, install, show_recipe
from .sandbox_terms import chosen_terms
from .trials import CannotRun, try_and_report

__all__ = ["CannotRun", "SetupChoices", "setup"]


def _provider_choices(chosen: Mapping[str, str | None], saved: Saved, screen: Screen) -> dict[str, str | None]:
    provider = chosen.get("provider") or os.environ.get("LLM_PROVIDER") or saved.provider
    if not provider and screen.interactive:
        provider = screen.choose(f"Provider ({', '.join(PROVIDERS)}; openai also serves its imitators): ", PROVIDERS)
    if (provider := provider or "openai") not in PROVIDERS:
        raise Stop(Exit.USAGE, f"There is no provider {provider!r}.", f"Choose one of {', '.join(PROVIDERS)}.")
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
    sandbox: SandboxFlags = field(default_factory=SandboxFlags)
    fresh: bool = False


def _candidates(saved: Saved, given: Sequence[str], suggested: Mapping[str, list[Check]]) -> list[list[Check]]:
    """For each check, the commands to try. The user's own checks take the place of all guesses."""
    dropped = [text.removesuffix("=") for text in given if text.endswith("=") and text.count("=") == 1]
    chosen = named_commands("--check", [text for text in given if text.removesuffix("=") not in dropped])
    saved.checks = [check for check in saved.checks if check.name in saved.chosen_checks]
    saved.remember([Check(name=name, argv=argv) for name, argv in chosen.items()])
    lists = [[check] for check in saved.checks] or list(suggested.values())
    lists = [listed for listed in lists if listed[0].name not in dropped]
    saved.checks = [listed[0] for listed in lists]
    return lists


def setup(project: Path, choices: SetupChoices, engine_socket: str | None, screen: Screen, *, approved: bool) -> bool:
    """False if the user cancelled."""
    repository, before = Repository(project), Saved() if choices.fresh else load_settings(project)
    repository.check_shape()
    build, engine = build_choices(choices.build, before), Engine(engine_socket)
    tree = Committed(repository.git, repository.git.resolve("HEAD"))
    parts = find_parts(tree, build.stack or None)
    saved = before.model_copy(update=_provider_choices(choices.models, before, screen))
    candidates = _candidates(saved, choices.checks, suggested_checks(parts))
    saved.shares = repository.check_shares(choices.shares) if choices.shares else saved_shares(repository, before)
    saved.build = build.stored()
    saved.sandbox = chosen_terms(before.sandbox, choices.sandbox, tree, screen, asks=not approved)
    saved.image = choices.image or before.image or tag_for(project)
    recipe = Recipe(tree, build, saved.sandbox.env) if saved.image == tag_for(project) else None
    recipe = None if recipe and recipe.is_built(engine, saved.image) else recipe
    wanted = [*([] if recipe else [saved.image]), *(service.image for service in saved.sandbox.services)]
    pulls = [name for name in wanted if not engine.find_image(name)]
    screen.heading(f"Settings for {project}")
    screen.show(f"  Stack: {'; '.join(map(str, parts)) or 'not recognised'}")
    screen.show(f"  Image: {saved.image}{' (will be pulled)' if saved.image in pulls else ''}")
    screen.show(f"  Provider: {_describe_provider(saved)}")
    for first, *others in candidates:
        screen.show(f"  Check to try, with no network: {describe_check(first)}", wrap=False)
        for other in others:
            screen.show(f"    or else {describe_check(other).partition(': ')[2]}", "dim", wrap=False)
    show_sandbox(screen, as_granted(engine, saved.sandbox, may_lack_images=True))
    screen.show(f"  Shared folders: {', '.join(saved.shares) or 'none'}\n  To be saved in {settings_path(project)}")
    if recipe:
        show_recipe(screen, recipe, project)
    if not (approved or screen.confirmed()):
        return False
    for name in pulls:
        pull(engine, name)
    if recipe:
        try:
            install(repository, recipe, engine_socket, screen)
        except StepFailed as failure:
            raise CannotRun(failure.cause, failure.fix, saved, failure.cause) from None
    save_settings(project, saved)
    try_and_report(project, saved, candidates, engine_socket, screen)
    return True
