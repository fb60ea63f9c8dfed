"""What `setup` and `image build` will do, and how the checks fared."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ...images.recipe import Recipe, tag_for
from ...images.stacks import credentials_for
from ...receipts.events import Event, Notice
from ...receipts.settings import Saved, settings_path
from ..evidence.outcomes import Test, innermost
from ..evidence.telling import gist, result_of_run
from ..operations.setup import SetupPreview, Tried, results_of
from ..text import one_line, plural, some_of
from .proposal import describe_check, show_sandbox
from .screen import Screen
from .words import duration

MOST_CAUSES = 20


def show_notice(screen: Screen, event: Event) -> None:
    if isinstance(event, Notice):
        screen.note(event.text, "dim", wrap=False)


def _describe_provider(saved: Saved) -> str:
    if saved.provider == "fake":
        return "fake, which plays the script that LLM_SCRIPT names"
    key = saved.key_variable or f"{saved.provider}_API_KEY".upper()
    return (
        f"{saved.provider}, model {saved.model or 'not chosen'}{f' at {saved.api_base}' if saved.api_base else ''}\n"
        f"  Key: read from LLM_API_KEY or {key} at each launch, never saved"
    )


def show_setup(screen: Screen, preview: SetupPreview) -> None:
    project, saved = preview.project, preview.saved
    if named := one_line(preview.named_services):
        screen.show(f"The project names these services: {named}. `--service NAME` gives one to the tests.", "yellow")
    screen.heading(f"Settings for {project}")
    screen.show(f"  Stack: {'; '.join(map(str, preview.parts)) or 'not recognised'}")
    screen.show(f"  Image: {saved.image}{' (will be pulled)' if saved.image in preview.pulls else ''}")
    screen.show(f"  Provider: {_describe_provider(saved)}")
    for first, *others in preview.candidates:
        screen.show(f"  Check to try, with no network: {describe_check(first)}", wrap=False)
        for other in others:
            screen.show(f"    or else {describe_check(other).partition(': ')[2]}", "dim", wrap=False)
    show_sandbox(screen, preview.granted)
    screen.show(f"  Shared folders: {', '.join(saved.shares) or 'none'}\n  To be saved in {settings_path(project)}")
    if preview.recipe:
        show_recipe(screen, preview.recipe, project)


def show_recipe(screen: Screen, recipe: Recipe, project: Path) -> None:
    network = f"a network ({recipe.choices.network or 'default'})"
    screen.heading(f"Image to build, with {network}: {tag_for(project)}")
    screen.show("\n".join(f"  {line}" for line in recipe.dockerfile.splitlines()), "dim", wrap=False)
    if recipe.ca_bundle:
        screen.show(f"  Downloads trust the certificates in {recipe.ca_bundle}")
    if recipe.own_dockerfile:
        screen.show(f"  Sent to the build: {some_of(list(recipe.context), 20) or 'nothing'}")
    for part in recipe.installs:
        if part.fetch:
            screen.heading(f"Install of {part}, with {network}, which runs the dependencies' install scripts")
            screen.show("\n".join(f"  {step}" for step in part.fetch), "dim", wrap=False)
            if part.needs_tree:
                screen.show(f"  ! It sees the whole last commit, because {part.needs_tree}.", "yellow")
            else:
                screen.show(f"  It sees only: {some_of(list(part.manifests), 12) or 'nothing'}")
            if names := credentials_for(part, project).names:
                screen.show(f"  For private indexes, this step alone gets your {', '.join(names)}")
        if part.build:
            screen.show("  Then, with no network:")
            screen.show("\n".join(f"    {step}" for step in part.build), "dim", wrap=False)


def show_tried(screen: Screen, tried: Sequence[Tried]) -> None:
    for one in tried:
        run, can_run = one.trial.run, one.trial.can_run
        line = f"  {one_line(run.name)}: {result_of_run(run)}, in {duration(run.seconds)}"
        mostly_fails = bool(run.tests and run.tests.failed > run.tests.passed)
        style = "green" if can_run and not (mostly_fails or one.trial.unloaded_files) else "yellow"
        screen.show(line if one.is_kept else f"{line}. Left out.", style)
        if not one.is_first_guess:
            screen.show(f"    The first guess did not work, so this is `{shlex.join(run.argv)}`.", wrap=False)
        if mostly_fails or not can_run:
            screen.show("\n".join(f"    | {line}" for line in one.detail.split("\n")[-15:]), "dim", wrap=False)
        if mostly_fails and can_run:
            advice = "If they lack a package, variable or service, add it with `--package`, `--env` or `--service`."
            screen.show(f"    Most tests fail already, and a failing test guards nothing. {advice}", "yellow")
        elif can_run and one.trial.failures:
            _show_known_failures(screen, one.trial.failures)
        if one.check.seconds:
            screen.show(f"    It gets {duration(one.check.seconds)} for each run.")


def _show_known_failures(screen: Screen, failures: Sequence[Test]) -> None:
    by_cause: dict[str, list[str]] = {}
    for test in innermost(failures):
        by_cause.setdefault(gist(test) or "no message", []).append(test.id)
    screen.show("    Known failures, which will block nothing:")
    for cause, names in sorted(by_cause.items(), key=lambda pair: -len(pair[1]))[:MOST_CAUSES]:
        screen.show(f"      {some_of(names, 3)}\n        {cause}")
    if len(by_cause) > MOST_CAUSES:
        screen.show(f"      and {plural(len(by_cause) - MOST_CAUSES, 'other cause')}")


def conclude_setup(screen: Screen, preview: SetupPreview, tried: Sequence[Tried]) -> None:
    show_tried(screen, tried)
    screen.show('Saved. Next: tabilet do "REQUEST"', "bold")
    if screen.as_json:
        screen.emit({"event": "set_up", "image": preview.saved.image, "checks": results_of(tried)})
