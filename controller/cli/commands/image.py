"""`tabilet image build`, and the preview and install that `setup` shares with it."""

from dataclasses import replace
from pathlib import Path

from ....install.environments import Environments
from ....install.recipe import OUTDATED, BuildChoices, Recipe, is_outdated, tag_for
from ....install.stacks import credentials_for
from ....install.stacks.committed import Committed
from ....receipts.settings import Saved, load_settings, save_settings
from ....sandbox.engine import Engine
from ....sandbox.repository import Repository
from ...text import some_of
from ...views.screen import Screen
from ..console import controlled
from ..options import BuildFlags


def build_choices(flags: BuildFlags, saved: Saved) -> BuildChoices:
    """A rebuild needs no flags: those of the last build hold."""
    before = BuildChoices.saved(saved.build)
    given = {
        name: str(v.absolute() if isinstance(v, Path) else v)
        for name, v in vars(flags).items()
        if v and name != "package"
    }
    return replace(
        before, **given, packages=" ".join(dict.fromkeys([*before.packages.split(), *(flags.package or ())]))
    )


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


def install(repository: Repository, recipe: Recipe, engine_socket: str | None, screen: Screen) -> None:
    with controlled(screen) as controls, Engine(engine_socket, controls.cancel) as engine:
        environments = Environments(engine, repository, lambda line: screen.note(line, "dim", wrap=False))
        environments.adopt(image := environments.install(recipe))
    screen.show(f"Image {tag_for(repository.root)} is {image.id}")


def build_image(project: Path, flags: BuildFlags, engine_socket: str | None, screen: Screen, *, approved: bool) -> bool:
    """False if the user cancelled."""
    repository, saved, tag = Repository(project), load_settings(project), tag_for(project)
    recipe = Recipe(
        Committed(repository.git, repository.git.resolve("HEAD")), build_choices(flags, saved), saved.sandbox.env
    )
    if recipe.is_built(Engine(engine_socket), tag):
        screen.show(f"Image {tag} is up to date.")
    else:
        show_recipe(screen, recipe, project)
        if not (approved or screen.confirmed()):
            return False
        install(repository, recipe, engine_socket, screen)
    if saved.image != tag:
        screen.show(f"Use it with `--image {tag}`, or save it with `tabilet setup --image {tag}`.")
    save_settings(project, saved.model_copy(update={"build": recipe.choices.stored()}))
    return True


def offer_rebuild(project: Path, engine_socket: str | None, screen: Screen, remark: str = "") -> bool:
    """True if the project's image was outdated, and the user had it rebuilt."""
    if load_settings(project).image != tag_for(project):
        return False
    image, git = Engine(engine_socket).find_image(tag_for(project)), Repository(project).git
    if image and not is_outdated(image, Committed(git, git.resolve("HEAD"))):
        return False
    screen.show(f"{OUTDATED} Confirm to rebuild it, or cancel to go on with the old one. {remark}", "yellow")
    return build_image(project, BuildFlags(), engine_socket, screen, approved=False)
