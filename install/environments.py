"""A project's environments over time: the current one, those with more packages, and those that nothing needs."""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import Exit, Stop
from ..receipts import store
from ..receipts.plan import Dependency
from ..receipts.receipt import Receipt
from ..receipts.settings import load_settings
from ..receipts.state import installed_folder, repository_folder
from ..sandbox.engine import Engine, Image
from ..sandbox.hazards import remove
from ..sandbox.installed import INSTALLED_LABEL
from ..sandbox.owner import is_dead
from ..sandbox.repository import Repository
from ..sandbox.working_copy import WorkingCopy
from .installer import OWNER_FILE, Installer, discard_image
from .recipe import BuildChoices, Recipe, is_outdated, tag_for
from .stacks.committed import Committed


@dataclass(frozen=True)
class Environments:
    """Needs an engine whose monitor is running."""

    engine: Engine
    repository: Repository
    say: Callable[[str], None]

    @property
    def _installer(self) -> Installer:
        return Installer(self.engine, self.repository, self.say)

    def _head(self) -> Committed:
        return Committed(self.repository.git, self.repository.git.resolve("HEAD"))

    def _recipe(self, tree: Committed) -> Recipe:
        saved = load_settings(self.repository.root)
        return Recipe(tree, BuildChoices.saved(saved.build), saved.sandbox.env)

    def is_outdated(self, image: Image) -> bool:
        return bool(image.labels) and is_outdated(image, self._head())

    def install(self, recipe: Recipe, source: WorkingCopy | None = None, known: str = "") -> Image:
        """The recipe's commit is the user's, or else it is in `source` and rests on the user's `known`."""

        def make_copy(folder: Path) -> WorkingCopy:
            copy = WorkingCopy(folder, self.repository, self.repository.branch() or "main")
            copy.create(known if source else recipe.commit)
            if source:
                copy.git.receive(source.git, recipe.commit, known=known)
                copy.advance(recipe.commit)
            return copy

        return self._installer.install(recipe, make_copy)

    def dependency_fault(self, image: Image, wanted: Sequence[Dependency]) -> str:
        parts = self._recipe(self._head()).installs if INSTALLED_LABEL in image.labels else []
        if not parts:
            return "No package can be added, since this image is not one that `tabilet setup` installs."
        by_key = {part.key: part for part in parts}
        for one in wanted:
            if not (part := by_key.get(one.into) if one.into or len(parts) > 1 else parts[0]):
                choices = "; ".join(f"{key} ({part})" for key, part in by_key.items())
                return f"Say which part needs {one.name}, with `into` or as PART:NAME. The parts are: {choices}."
            if not part.add:
                return f"Tabilet cannot add a package to this project ({part})."
            if not re.fullmatch(part.package_name, one.name):
                return f"{one.name} is not the name of a package for {part}."
        return ""

    def extend(
        self, copy: WorkingCopy, base: str, before: str, image_id: str, wanted: Sequence[Dependency]
    ) -> tuple[str, str]:
        """Add packages to `before`, a tree that no model has touched. Gives the new tree, and its image's ID."""
        image = self.engine.image(image_id)
        if fault := self.dependency_fault(image, wanted):
            raise Stop(Exit.SETUP, fault, "Add them yourself, rebuild the image, and plan again.", "recover --abandon")
        self.say(f"Adding {', '.join(map(str, wanted))}")
        changed = self._installer.add_to_manifests(self._recipe(Committed(copy.git, before)), image, wanted)
        after = copy.tree_with_files(before, changed)
        recipe = self._recipe(Committed(copy.git, copy.commit(after, base, "Add packages")))
        return after, self.install(recipe, copy, base).id

    def adopt_if_current(self, image: Image) -> None:
        if not self.is_outdated(image):
            self.adopt(image)

    def adopt(self, image: Image) -> None:
        """Make it the project's image. The one before stays, since another worktree may be planning in it."""
        tag = tag_for(self.repository.root)
        kept = [image, self.engine.find_image(tag)]
        with self.engine.answering():
            self.engine.api.tag(image.id, tag.partition(":")[0], tag.partition(":")[2], force=True)
        open_horizons = (found for found in store.scan() if isinstance(found, Receipt) and found.open)
        kept += [self.engine.find_image(receipt.image_id) for receipt in open_horizons]
        self._remove_all_but({one.labels.get(INSTALLED_LABEL, "") for one in kept if one})

    def _remove_all_but(self, keys: set[str]) -> None:
        for marker in installed_folder("").glob(f"*/{OWNER_FILE}"):
            with contextlib.suppress(OSError), self.engine.answering():
                owner, _, project = marker.read_text().partition("\n")
                is_ours = project == repository_folder(self.repository.root).name
                if is_ours and marker.parent.name not in keys and is_dead(owner):
                    for image_id in self.engine.api.images(
                        quiet=True, filters={"label": f"{INSTALLED_LABEL}={marker.parent.name}"}
                    ):
                        discard_image(self.engine, image_id)
                    remove(marker.parent)
