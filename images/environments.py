"""A project's environments over time: the current one, those with more packages, and those that nothing needs."""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import Refusal, Stop, not_ready
from ..receipts import store
from ..receipts.plan import Dependency, SandboxTerms
from ..receipts.settings import Saved, load_settings
from ..receipts.state import installed_folder, repository_folder
from ..sandbox.containers.engine import Engine, Image
from ..sandbox.containers.owner import is_dead
from ..sandbox.containers.sandbox import Sandbox
from ..sandbox.files import remove
from ..sandbox.git.pinned import pinned_content
from ..sandbox.git.repository import Repository
from ..sandbox.git.working_copy import WorkingCopy
from ..sandbox.installed import INSTALLED_LABEL
from .build import installed_of
from .installer import OWNER_FILE, Installer, discard_image
from .recipe import Recipe, is_outdated, tag_for
from .stacks.committed import Committed, last_commit


@dataclass(frozen=True)
class Extended:
    tree: str
    image_id: str
    # By each dependency's `spec`, where they are known.
    old_versions: dict[str, str]
    new_versions: dict[str, str]


@dataclass(frozen=True)
class Environments:
    """Needs an engine whose monitor is running."""

    engine: Engine
    repository: Repository
    say: Callable[[str], None]

    @property
    def _installer(self) -> Installer:
        return Installer(self.engine, self.repository, self.say)

    def _recipe(self, tree: Committed) -> Recipe:
        saved = load_settings(self.repository.root)
        return Recipe(tree, saved.build, saved.sandbox.env)

    def is_outdated(self, image: Image) -> bool:
        return bool(image.labels) and is_outdated(image, last_commit(self.repository))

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
        parts = self._recipe(last_commit(self.repository)).installs if INSTALLED_LABEL in image.labels else []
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

    def versions(self, tree: Committed, image: Image, wanted: Sequence[Dependency]) -> dict[str, str]:
        """Of those that the image holds, by `spec`."""
        parts, found = self._recipe(tree).installs, {}
        if not (parts and (installed := installed_of(self.engine, image))):
            return {}
        for one in wanted:
            part = next((part for part in parts if part.key == one.into), parts[0])
            with contextlib.suppress(Refusal, OSError, ValueError):  # what an install script wrote may be anything
                found[one.spec] = part.version_of(installed.folder, one.name)
        return {spec: version for spec, version in found.items() if re.fullmatch(r"[\w.+!-]{1,60}", version)}

    def extend(
        self, copy: WorkingCopy, base: str, before: str, image_id: str, wanted: Sequence[Dependency]
    ) -> Extended:
        """Add packages to `before`, a tree that no model has touched."""
        image, old = self.engine.image(image_id), Committed(copy.git, before)
        if fault := self.dependency_fault(image, wanted):
            raise not_ready(fault, "Add them yourself, rebuild the image, and plan again.", "recover --abandon")
        self.say(f"Adding {', '.join(map(str, wanted))}")
        old_versions = self.versions(old, image, wanted)
        after = copy.tree_with_files(before, self._installer.add_to_manifests(self._recipe(old), image, wanted))
        new = Committed(copy.git, copy.commit(after, base, "Add packages"))
        image = self.install(self._recipe(new), copy, base)
        return Extended(after, image.id, old_versions, self.versions(new, image, wanted))

    def adopt_if_current(self, image: Image) -> None:
        if not self.is_outdated(image):
            self.adopt(image)

    def adopt(self, image: Image) -> None:
        """Make it the project's image. The one before stays, since another worktree may be planning in it."""
        tag = tag_for(self.repository.root)
        kept = [image, self.engine.find_image(tag)]
        with self.engine.answering():
            self.engine.api.tag(image.id, tag.partition(":")[0], tag.partition(":")[2], force=True)
        open_horizons = (found for found in store.readable() if found.open)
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


def as_granted(engine: Engine, terms: SandboxTerms, *, may_lack_images: bool = False) -> SandboxTerms:
    """The terms as this engine can meet them, with each service pinned to its image's ID."""
    granted = terms.model_copy(deep=True)
    granted.cpus = min(terms.cpus, engine.cpus)
    granted.memory_gib = min(terms.memory_gib, max(1, round(engine.memory_bytes / 2**30)))
    for service in (service for service in granted.services if not service.image_id):
        if image := engine.find_image(service.image):
            service.image_id = image.id
        elif not may_lack_images:
            cause = f"The image {service.image} of the service {service.name} is not on this machine."
            raise not_ready(cause, "Run `tabilet setup`, which pulls it.")
    return granted


def sandbox_for(engine: Engine, image: Image, terms: SandboxTerms, copy: WorkingCopy, commit: str) -> Sandbox:
    for service in terms.services:
        engine.image(service.image_id)
    repository = copy.repository
    pinned = pinned_content(repository, repository.git if repository.git.has(commit) else copy.git, commit, copy.folder)
    return Sandbox(engine, image, terms, installed_of(engine, image), pinned)


def saved_shares(repository: Repository, saved: Saved) -> list[str]:
    try:
        return repository.check_shares(saved.shares)
    except Stop as stop:
        stop.fix = "That share is in the saved settings. Restore the folder, or run `tabilet setup --fresh`."
        raise
