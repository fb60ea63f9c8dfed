"""A checkout of one exact tree for checks alone, so that nothing the model's commands left can reach them."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from ...sandbox.containers.sandbox import Containers, Sandbox
from ...sandbox.containers.spec import Layout
from ...sandbox.files import WORKSPACE, Mirror
from ...sandbox.git.checkout import Checkout, Survey
from ...sandbox.git.working_copy import WorkingCopy
from .reports import HOOKS_MOUNT, REPORTS_MOUNT

SHARED_GIT_FILES = ("config", "packed-refs", "shallow")


@dataclass(frozen=True)
class Terms:
    """What every check of a run has besides its own command and its tree."""

    shares: tuple[str, ...] = ()
    caches: tuple[str, ...] = ()
    prepare: tuple[str, ...] = ()


class CheckCopy(Checkout):
    """It borrows the source's objects. Its containers see a Git folder of its own, with the tree staged."""

    def __init__(self, folder: Path, source: WorkingCopy, sandbox: Sandbox, terms: Terms, hooks: Path) -> None:
        self._folder = folder
        self._branch = folder / "git/refs/heads" / source.branch
        self._sandbox = sandbox
        self._tree = ""
        self._is_used = False
        self._containers: Containers | None = None
        # The files that the last `hold` wrote over those of another tree.
        self.written: list[str] = []
        self.reports = folder / "reports"
        for needed in ("tree/.git", "git/objects", "git/refs/heads", "reports"):
            (folder / needed).mkdir(parents=True)
        for name in (name for name in SHARED_GIT_FILES if (source.git_dir / name).exists()):
            shutil.copyfile(source.git_dir / name, folder / "git" / name)
        shutil.copytree(source.git_dir / "info", folder / "git/info")
        (folder / "git/HEAD").write_bytes(os.fsencode(f"ref: refs/heads/{source.branch}\n"))
        super().__init__(folder / "tree", source.git_dir, folder / "git/index")
        readable = {f"{WORKSPACE}/.git/objects": source.git_dir / "objects", HOOKS_MOUNT: hooks}
        layout = Layout(self.root, folder / "git", folder, source.repository.root, terms.shares, terms.caches)
        self._layout = sandbox.complete(replace(layout, readable=readable, writable={REPORTS_MOUNT: self.reports}))
        self.furnish(self._layout.mount_points, self._layout.installed)
        self.caches = {name: self._layout.cache_folder(name) for name in terms.caches}
        self._mirrors = [Mirror(cache) for cache in self.caches.values()]

    def hold(self, tree: str, head: str) -> Containers:
        """Make the files exactly `tree`, resting on the commit `head`. The containers have run nothing yet."""
        if self._is_used:
            self.tidy(self.survey_by_force())
        self.git.run("read-tree", "--reset", "-u", tree)
        self.written = [change.path for change in self.git.changes(self._tree, tree)] if self._tree else []
        self._tree = tree
        self._branch.parent.mkdir(parents=True, exist_ok=True)
        if head:
            self._branch.write_text(f"{head}\n")
        else:
            self._branch.unlink(missing_ok=True)
        has_moved = self.restore_mount_points()
        return self._containers if self._containers and not has_moved else self.renew_containers()

    def begin_run(self, seed: Path) -> None:
        """Every run's caches start from what the approved commit's run left in `seed`, or from nothing."""
        self._is_used = True
        Mirror(self.reports).restore(None)
        for number, mirror in enumerate(self._mirrors):
            mirror.restore(seed / str(number) if seed.exists() else None)

    def save_caches(self, seed: Path) -> None:
        draft = seed.with_name(f"{seed.name}-{self._folder.name}")
        for number, cache in enumerate(self.caches.values()):
            (draft / str(number)).mkdir(parents=True, exist_ok=True)
            Mirror(draft / str(number)).restore(cache)
        if not seed.exists():
            draft.rename(seed)

    def tidy(self, survey: Survey) -> None:
        """Remove what commands left. Tracked files that they changed are written again by the next `hold`."""
        self.discard(survey.untracked + survey.ignored + survey.empty_folders)
        self._is_used = False

    def renew_containers(self) -> Containers:
        """The next run gets fresh services, and sees nothing that this one wrote to what is installed."""
        if self._containers:
            self._containers.wait_for_stop()
        self.close()
        self._containers = self._sandbox.open(self._layout)
        return self._containers

    def close(self) -> None:
        if self._containers:
            self._containers.close()
