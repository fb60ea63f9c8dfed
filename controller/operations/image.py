"""Building a project's image, which `setup` begins with."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...images.environments import Environments
from ...images.recipe import BuildOptions, Recipe, is_outdated, tag_for
from ...images.stacks.committed import last_commit
from ...receipts.settings import load_settings, save_settings
from ...sandbox.git.repository import Repository
from .options import Controls, LaunchOptions
from .wiring import engine_of


@dataclass(frozen=True)
class Built:
    tag: str
    # Empty where the image was up to date.
    image_id: str
    is_the_saved_image: bool


def install(project: Path, recipe: Recipe, launch: LaunchOptions, controls: Controls) -> str:
    with engine_of(launch, controls) as engine:
        environments = Environments(engine, Repository(project), controls.notify)
        environments.adopt(image := environments.install(recipe))
    return image.id


def build_image(
    project: Path, options: BuildOptions, launch: LaunchOptions, controls: Controls, approve: Callable[[Recipe], bool]
) -> Built | None:
    """`approve` is asked unless the image is up to date. None if it refuses."""
    saved, image_id = load_settings(project), ""
    recipe = Recipe(last_commit(Repository(project)), build := options.over(saved.build), saved.sandbox.env)
    if not recipe.is_built(engine_of(launch, controls), tag := tag_for(project)):
        if not approve(recipe):
            return None
        image_id = install(project, recipe, launch, controls)
    save_settings(project, saved.model_copy(update={"build": build}))
    return Built(tag, image_id, is_the_saved_image=saved.image == tag)


def needs_rebuild(project: Path, launch: LaunchOptions, controls: Controls) -> bool:
    """Whether the image that `setup` built is gone, or older than the project's manifests."""
    if load_settings(project).image != tag_for(project):
        return False
    image = engine_of(launch, controls).find_image(tag_for(project))
    return not image or is_outdated(image, last_commit(Repository(project)))
