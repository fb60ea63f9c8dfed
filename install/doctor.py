"""Checks all that a horizon needs, by the very code that a launch uses."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ..errors import Exit, Stop
from ..receipts.settings import Saved, load_settings
from ..receipts.state import make_private, state_folder
from ..sandbox.disk import FLOOR_BYTES
from ..sandbox.engine import Engine, Image
from ..sandbox.git import git_version
from ..sandbox.pool import empty_pool
from ..sandbox.probe import probe_fresh_writes, probe_sandbox
from ..sandbox.repository import Repository
from .bundles import verify_bundles
from .recipe import MANIFESTS_LABEL, OUTDATED, is_outdated
from .sandboxes import as_granted, pinned_content
from .stacks.committed import Committed


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    detail: str
    fix: str = ""


def _examined(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, True, check())
    except Stop as stop:
        return Finding(name, False, stop.cause, stop.fix)
    except OSError as error:
        return Finding(name, False, f"{error.filename}: {error.strerror}.", "Fix that path, or set XDG_STATE_HOME.")


def saved_shares(repository: Repository, saved: Saved) -> list[str]:
    try:
        return repository.check_shares(saved.shares)
    except Stop as stop:
        stop.fix = "That share is in the saved settings. Restore the folder, or run `tabilet setup --fresh`."
        raise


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
        raise Stop(Exit.SETUP, f"Other users can look into {folder}.", f"Run `chmod 700 {folder}`.")
    if free < FLOOR_BYTES:
        raise Stop(Exit.SETUP, f"Only {free >> 20} MiB are free in {folder}.", "Free some space; `tabilet gc` helps.")
    return f"{folder}, {free >> 30} GiB free"


class _Containers(ExitStack):
    """The checks that each need the one before."""

    _engine: Engine | None = None
    _image: Image | None = None

    def engine(self, socket: str | None) -> str:
        self._engine = self.enter_context(Engine(socket))
        return f"version {self._engine.version} at {self._engine.socket}"

    def image(self, name: str | None, project: Path) -> str:
        if not (name := name or load_settings(project).image):
            raise Stop(Exit.SETUP, "No image is chosen.", "Run `tabilet setup`, or pass `--image IMAGE`.")
        if not self._engine:
            raise Stop(Exit.SETUP, "Not checked.", "Fix the engine first.")
        self._image = self._engine.image(name)
        as_granted(self._engine, load_settings(project).sandbox)
        git = Repository(project).git if MANIFESTS_LABEL in self._image.labels else None
        if git and is_outdated(self._image, Committed(git, git.resolve("HEAD"))):
            raise Stop(Exit.SETUP, OUTDATED, "Run `tabilet image build`.")
        return f"{name} is {self._image.id[:19]}"

    def sandbox(self) -> str:
        if not (self._engine and self._image):
            raise Stop(Exit.SETUP, "Not checked.", "Fix the engine and the image first.")
        with empty_pool(self._engine, self._image, make_private(state_folder())) as pool:
            probe_sandbox(pool)
            if self._engine.is_virtual:
                probe_fresh_writes(pool)
        return "a real container ran, with your ownership and its limits"


def examine(project: Path, image: str | None, socket: str | None, provider: Callable[[], str]) -> list[Finding]:
    with _Containers() as containers:
        checks: dict[str, Callable[[], str]] = {
            "git": lambda: f"version {git_version()}",
            "repository": lambda: _repository(project),
            "state folder": _state,
            "engine": lambda: containers.engine(socket),
            "image": lambda: containers.image(image, project),
            "sandbox": containers.sandbox,
            "bundles": lambda: f"{len(verify_bundles())} files match their manifest",
            "provider": provider,
        }
        return [_examined(name, check) for name, check in checks.items()]
