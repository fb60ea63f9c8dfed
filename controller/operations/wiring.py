"""Puts a run together: the repository, the engine, the provider and a workspace. The caller holds the lock."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from ...errors import not_ready
from ...images.environments import Environments, as_granted, sandbox_for
from ...install.bundles import verify_bundles
from ...receipts import store
from ...receipts.audit import IGNORE_FILE
from ...receipts.plan import Plan, SandboxTerms
from ...receipts.settings import Saved, load_settings
from ...receipts.state import horizon_folder, make_private, state_folder, write_private
from ...sandbox.containers.engine import Engine
from ...sandbox.git.repository import Repository
from ...sandbox.git.working_copy import WorkingCopy
from ..agent.providers.provider import Provider
from ..agent.providers.settings import read_settings
from ..evidence.check_copy import Terms
from ..evidence.checker import Checker
from ..workspace import Workspace
from .gc import PLANNING_OWNER, discard, remove_abandoned_drafts
from .options import Controls, LaunchOptions

OUTPUT_CHARS = 24_000


def engine_of(launch: LaunchOptions, controls: Controls) -> Engine:
    return (controls.engine or Engine)(launch.engine_socket, controls.cancel)


def usable_repository(project: Path) -> Repository:
    if state_folder().is_relative_to(project):
        cause = f"The state folder {state_folder()} is inside the project."
        raise not_ready(cause, "Set XDG_STATE_HOME to a folder outside it.")
    repository = Repository(project)
    repository.check_shape()
    return repository


def new_copy(repository: Repository, engine: Engine, commit: str) -> WorkingCopy:
    """Unless it gets a receipt, it is removed, once no container is left that could write in it."""
    remove_abandoned_drafts()
    folder = make_private(horizon_folder(str(uuid.uuid4())))
    write_private(folder / PLANNING_OWNER, engine.owner.encode())
    engine.after_exit.callback(lambda: None if store.receipt_path(folder.name).exists() else discard(folder))
    copy = WorkingCopy(folder, repository, repository.branch() or "main")
    copy.create(commit)
    return copy


def terms_of(plan: Plan) -> Terms:
    return Terms(tuple(plan.shares), tuple(plan.proposal.caches), tuple(plan.proposal.prepare))


@dataclass(frozen=True)
class Setting:
    """What commands and checks run in."""

    image: str
    sandbox: SandboxTerms
    terms: Terms
    seconds: int

    @classmethod
    def of(cls, plan: Plan, image_id: str = "") -> Self:
        return cls(image_id or plan.image_id, plan.sandbox, terms_of(plan), plan.limits.max_command_seconds)


@contextmanager
def open_workspace(
    engine: Engine, copy: WorkingCopy, commit: str, setting: Setting, output_chars: int = OUTPUT_CHARS
) -> Iterator[Workspace]:
    """One real container first proves that the sandbox is as it must be."""
    sandbox = sandbox_for(engine, engine.image(setting.image), as_granted(engine, setting.sandbox), copy, commit)
    terms = replace(setting.terms, shares=tuple(copy.repository.check_shares(setting.terms.shares)))
    with closing(Workspace(sandbox, copy, terms, setting.seconds, output_chars)) as workspace:
        engine.probe(workspace.containers)
        yield workspace


@contextmanager
def scratch_checker(
    project: Path, commit: str, setting: Setting, launch: LaunchOptions, controls: Controls
) -> Iterator[Checker]:
    """For checks that belong to no horizon. It has a clone of `commit`, which may be any name of one."""
    repository = usable_repository(project)
    commit = repository.git.resolve(commit)
    with (
        engine_of(launch, controls) as engine,
        open_workspace(engine, new_copy(repository, engine, commit), commit, setting) as workspace,
    ):
        workspace.containers.close()
        yield workspace.checker


@dataclass(frozen=True)
class Run:
    """What planning, or a horizon, works with until its command ends."""

    repository: Repository
    saved: Saved
    provider: Provider
    engine: Engine
    environments: Environments
    controls: Controls

    def check_ready(self, own_files: Collection[Path], *, allow_dirty: bool) -> None:
        """`own_files` are those that the user handed to this command, which need not be committed."""
        root = self.repository.root
        paths = [path.resolve() for path in own_files]
        inside = [path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)]
        self.repository.check_ready(allow_dirty=allow_dirty, own_files={IGNORE_FILE, *inside})

    @contextmanager
    def new_workspace(self, commit: str, setting: Setting) -> Iterator[Workspace]:
        verify_bundles()
        self.engine.image(setting.image)  # before the clone, which may be large
        copy = new_copy(self.repository, self.engine, commit)
        with open_workspace(self.engine, copy, commit, setting, self.provider.settings.max_tool_output) as workspace:
            workspace.is_untouched = True
            yield workspace


@contextmanager
def open_run(project: Path, launch: LaunchOptions, controls: Controls) -> Iterator[Run]:
    """The provider comes first, since its SDK loads while the rest is made."""
    saved = load_settings(project)
    provider = Provider(read_settings(launch.settings, saved))
    repository = usable_repository(project)
    with engine_of(launch, controls) as engine:
        yield Run(repository, saved, provider, engine, Environments(engine, repository, controls.notify), controls)
