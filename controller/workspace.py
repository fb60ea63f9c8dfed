"""The working copy with its containers and its checker, so that the host and a command never touch it at once."""

import threading
from collections.abc import Sequence

from ..errors import Refusal
from ..receipts.outputs import Outputs
from ..sandbox import files
from ..sandbox.containers.container import Result
from ..sandbox.containers.sandbox import Containers, Sandbox
from ..sandbox.containers.spec import Layout
from ..sandbox.git.checkout import LARGEST_FILE_BYTES
from ..sandbox.git.gateway import Git
from ..sandbox.git.working_copy import WorkingCopy
from .evidence.check_copy import Terms
from .evidence.checker import Checker
from .text import preview

SPARE_CONTAINERS = 3


class Workspace:
    """Every change to the files goes through a method here, so that its listing of them is never stale."""

    def __init__(self, sandbox: Sandbox, copy: WorkingCopy, terms: Terms, seconds: int, output_chars: int) -> None:
        self.sandbox = sandbox
        self.output_chars = output_chars
        self.cancel = sandbox.engine.cancel
        self.folder = copy.folder
        self.outputs = Outputs(copy.folder)
        # For commits, trees and blobs, which no command can change.
        self.git = copy.git
        # The working copy, with no wait for its containers. Its files are safe to touch only through `settled_copy`.
        self.objects = copy
        # Whether nothing has been written since the copy was set to its commit.
        self.is_untouched = False
        self._is_listed = False
        self._listing_lock = threading.Lock()
        self.containers = self._open_containers(terms)
        self.checker = Checker(sandbox, copy, terms, seconds, output_chars)

    def _open_containers(self, terms: Terms) -> Containers:
        copy = self.objects
        layout = Layout(copy.root, copy.git_dir, copy.folder, copy.repository.root, terms.shares, terms.caches)
        layout = self.sandbox.complete(layout)
        copy.furnish(layout.mount_points, layout.installed)
        copy.restore_mount_points()
        return self.sandbox.open(layout, SPARE_CONTAINERS)

    def _renew_containers(self, terms: Terms) -> None:
        self.containers.wait_for_stop()
        self.containers.close()
        self.containers = self._open_containers(terms)

    def set_terms(self, terms: Terms, seconds: int) -> None:
        """Where they are as they were during planning, the checks that ran then are the baseline."""
        if terms.caches != self.checker.terms.caches:
            self._renew_containers(terms)
        if (terms, seconds) != (self.checker.terms, self.checker.seconds):
            self.checker.close()
            self.checker = Checker(self.sandbox, self.objects, terms, seconds, self.output_chars)

    def settled_copy(self) -> WorkingCopy:
        """The working copy, once the engine says that nothing runs in it."""
        self.containers.wait_for_stop()
        return self.objects

    def _note_a_change(self) -> None:
        self.is_untouched = self._is_listed = False

    def run(self, argv: Sequence[str], seconds: float) -> Result:
        self._note_a_change()
        return self.containers.run(argv, seconds)

    def locate(self, path: str) -> str:
        return files.locate(self.settled_copy().root, path)

    def read(self, path: str, most_bytes: int = LARGEST_FILE_BYTES) -> bytes:
        name = self.locate(path)
        if top := self._pinned_above(name):
            source = self.sandbox.pinned[top]
            inner = files.locate(source, name.removeprefix(f"{top}/")) if name != top else ""
            return files.read_bytes(source, inner, most_bytes)
        return files.read_bytes(self.objects.root, name, most_bytes)

    def _pinned_above(self, name: str) -> str:
        return next((top for top in self.sandbox.pinned if f"{name}/".startswith(f"{top}/")), "")

    def write(self, name: str, data: bytes) -> None:
        if top := self._pinned_above(name):
            raise Refusal(f"{top} is a submodule or a Git LFS file, and cannot be changed here.")
        self._note_a_change()
        files.write_bytes(self.settled_copy().root, name, data)

    def ignored_by(self, name: str) -> str:
        """The file whose rule makes Git ignore this path, if one does."""
        self.settled_copy().require_readable_rules([name], ".gitignore")
        return self.git.ignore_sources([name]).get(name, "")

    def restore(self, name: str) -> None:
        self._note_a_change()
        self.settled_copy().restore([name])

    def advance(self, commit: str) -> None:
        self.settled_copy().advance(commit)
        self.is_untouched = True
        self.refresh_mounts()
        if self.sandbox.terms.services:  # each conversation gets a set of its own
            self._renew_containers(self.checker.terms)

    def reset(self, commit: str, holding: str) -> None:
        self._note_a_change()
        self.settled_copy().reset(commit, holding)
        self.refresh_mounts()

    def listing(self) -> Git:
        """Git with an index of the files as they are now, less ignored ones and anything behind a link."""
        if self.is_untouched:
            return self.git
        with self._listing_lock:  # reviewers read side by side
            if not self._is_listed:
                self.work_tree()
                self._is_listed = True
            return self.objects.staged

    def work_tree(self) -> str:
        """The tree that the files make now."""
        copy = self.settled_copy()
        return copy.stage(copy.survey().changed)

    def refresh_mounts(self) -> None:
        if self.settled_copy().restore_mount_points():
            self._renew_containers(self.checker.terms)

    def preview(self, output: bytes | str, most: int | None = None) -> str:
        return preview(self.outputs, output, most or self.output_chars)

    def close(self) -> None:
        self.containers.close()
        self.checker.close()
