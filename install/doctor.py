"""Checks all that a horizon needs, by the very code that a launch uses."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ..errors import Stop, not_ready
from ..images.environments import as_granted, saved_shares
from ..images.recipe import MANIFESTS_LABEL, OUTDATED, is_outdated
from ..images.stacks.committed import last_commit
from ..receipts.settings import load_settings
from ..receipts.state import make_private, state_folder
from ..sandbox.containers.container import FLOOR_BYTES
from ..sandbox.containers.engine import Engine, Image
from ..sandbox.containers.probe import without_a_project
from ..sandbox.containers.sandbox import Sandbox
from ..sandbox.git.gateway import git_version
from ..sandbox.git.pinned import pinned_content
from ..sandbox.git.repository import Repository
from .bundles import verify_bundles


@dataclass(frozen=True)
class Diagnosis:
    name: str
    ok: bool
    detail: str
    fix: str = ""


def _examined(name: str, check: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(name, True, check())
    except Stop as stop:
        return Diagnosis(name, False, stop.cause, stop.fix)
    except OSError as error:
        return Diagnosis(name, False, f"{error.filename}: {error.strerror}.", "Fix that path, or set XDG_STATE_HOME.")


def _repository(project: Path) -> str:
    repository = Repository(project)
    repository.check_shape()
    repository.check_ready(allow_dirty=True)
    saved_shares(repository, load_settings(project))
    with tempfile.TemporaryDirectory() as nowhere:
        pinned_content(repository, repository.git, repository.git.resolve("HEAD"), Path(nowhere))
    return f"on {repository.branch()}, committing as {repository.user}"


def _state() -> str:
    folder = make_private(state_folder())
    with tempfile.TemporaryFile(dir=folder):
        free = shutil.disk_usage(folder).free
    if folder.stat().st_mode & 0o077:
        raise not_ready(f"Other users can look into {folder}.", f"Run `chmod 700 {folder}`.")
    if free < FLOOR_BYTES:
        raise not_ready(f"Only {free >> 20} MiB are free in {folder}.", "Free some space; `tabilet gc` helps.")
    return f"{folder}, {free >> 30} GiB free"


class _Containers(ExitStack):
    """The checks that each need the one before."""

    _engine: Engine | None = None
    _image: Image | None = None

    def engine(self, connect: Callable[[], Engine]) -> str:
        self._engine = self.enter_context(connect())
        return f"version {self._engine.version} at {self._engine.socket}"

    def image(self, name: str | None, project: Path) -> str:
        if not (name := name or load_settings(project).image):
            raise not_ready("No image is chosen.", "Run `tabilet setup`, or pass `--image IMAGE`.")
        if not self._engine:
            raise not_ready("Not checked.", "Fix the engine first.")
        self._image = self._engine.image(name)
        as_granted(self._engine, load_settings(project).sandbox)
        if MANIFESTS_LABEL in self._image.labels and is_outdated(self._image, last_commit(Repository(project))):
            raise not_ready(OUTDATED, "Run `tabilet image build`.")
        return f"{name} is {self._image.id[:19]}"

    def sandbox(self) -> str:
        if not (self._engine and self._image):
            raise not_ready("Not checked.", "Fix the engine and the image first.")
        with without_a_project(Sandbox(self._engine, self._image), make_private(state_folder())) as containers:
            self._engine.probe(containers)
        return "a real container ran, with your ownership and its limits"


def examine(
    project: Path, image: str | None, connect: Callable[[], Engine], provider: Callable[[], str]
) -> list[Diagnosis]:
    with _Containers() as containers:
        checks: dict[str, Callable[[], str]] = {
            "git": lambda: f"version {git_version()}",
            "repository": lambda: _repository(project),
            "state folder": _state,
            "engine": lambda: containers.engine(connect),
            "image": lambda: containers.image(image, project),
            "sandbox": containers.sandbox,
            "bundles": lambda: f"{len(verify_bundles())} files match their manifest",
            "provider": provider,
        }
        return [_examined(name, check) for name, check in checks.items()]
