"""The working copy and its containers together, so that the host and a command never touch it at once."""

import threading
from collections.abc import Sequence

from ...errors import Refusal
from ...receipts.outputs import Outputs
from ...sandbox import files
from ...sandbox.container import Result
from ...sandbox.git import Git
from ...sandbox.hazards import LARGEST_FILE_BYTES
from ...sandbox.seams import Containers, Sandbox
from ...sandbox.spec import Layout
from ...sandbox.working_copy import WorkingCopy
from ..text import clip, is_binary

SPARE_CONTAINERS = 3


class Workspace:
    """Every change to the files goes through a method here, so that its listing of them is never stale."""

    def __init__(self, sandbox: Sandbox, copy: WorkingCopy, output_chars: int, cancel: threading.Event) -> None:
        self.sandbox = sandbox
        self.output_chars = output_chars
        self.cancel = cancel
        self.folder = copy.folder
        self.outputs = Outputs(copy.folder)
        # For commits, trees and blobs, which no command can change.
        self.git = copy.git
        self.objects = copy
        self._lock = threading.Lock()
        self._listing: Git | None = None
        self._containers: Containers | None = None

    def mount(self, shares: Sequence[str], caches: Sequence[str]) -> None:
        """Choose what containers see besides the tree."""
        copy = self.objects
        layout = Layout(copy.root, copy.git_dir, copy.folder, copy.repository.root, tuple(shares), tuple(caches))
        layout = self.sandbox.complete(layout)
        if self._containers and self._containers.layout == layout:
            return
        self.close()
        copy.furnish(layout.mount_points, layout.installed)
        copy.restore_mount_points()
        self._containers = self.sandbox.open(layout, SPARE_CONTAINERS)

    @property
    def containers(self) -> Containers:
        assert self._containers, "mount comes first"
        return self._containers

    def settled_copy(self) -> WorkingCopy:
        """The working copy, once the engine says that nothing runs in it."""
        if self._containers:
            self._containers.wait_for_stop()
        return self.objects

    def run(self, argv: Sequence[str], seconds: float) -> Result:
        self._listing = None
        return self.containers.run(argv, seconds, cancel=self.cancel)

    def locate(self, path: str) -> str:
        return files.locate(self.settled_copy().root, path)

    def read(self, path: str, most_bytes: int = LARGEST_FILE_BYTES) -> bytes:
        name = self.locate(path)
        if top := self._pinned_above(name):
            source = self.containers.layout.pinned[top]
            inner = files.locate(source, name.removeprefix(f"{top}/")) if name != top else ""
            return files.read_bytes(source, inner, most_bytes)
        return files.read_bytes(self.objects.root, name, most_bytes)

    def _pinned_above(self, name: str) -> str:
        pinned = self._containers.layout.pinned if self._containers else {}
        return next((top for top in pinned if f"{name}/".startswith(f"{top}/")), "")

    def write(self, name: str, data: bytes) -> None:
        if top := self._pinned_above(name):
            raise Refusal(f"{top} is a submodule or a Git LFS file, and cannot be changed here.")
        self._listing = None
        files.write_bytes(self.settled_copy().root, name, data)

    def ignored_by(self, name: str) -> str:
        """The file whose rule makes Git ignore this path, if one does."""
        self.settled_copy().require_readable_rules([name], ".gitignore")
        return self.git.ignore_sources([name]).get(name, "")

    def restore(self, name: str) -> None:
        self._listing = None
        self.settled_copy().restore([name])

    def create(self, commit: str) -> None:
        self.objects.create(commit)
        self._listing = self.git

    def advance(self, commit: str) -> None:
        self.settled_copy().advance(commit)
        self._listing = self.git
        self.refresh_mounts()
        if self._containers and self._containers.layout.services:  # each conversation gets a set of its own
            self._reopen()

    def reset(self, commit: str, holding: str) -> None:
        self._listing = None
        self.settled_copy().reset(commit, holding)
        self.refresh_mounts()

    def is_untouched(self) -> bool:
        """Whether nothing has been written since the copy was set to its commit."""
        return self._listing is self.git

    def listing(self) -> Git:
        """Git with an index of the files as they are now, less ignored ones and anything behind a link."""
        with self._lock:
            if not self._listing:
                self.work_tree()
                self._listing = self.objects.staged
            return self._listing

    def work_tree(self) -> str:
        """The tree that the files make now."""
        copy = self.settled_copy()
        return copy.stage(copy.survey().changed)

    def refresh_mounts(self) -> None:
        if self.settled_copy().restore_mount_points() and self._containers:
            self._reopen()

    def _reopen(self) -> None:
        self.containers.close()
        self._containers = self.sandbox.open(self.containers.layout, SPARE_CONTAINERS)

    def preview(self, output: bytes | str, most: int | None = None) -> str:
        """Text for the model: whole if it is short, else its head and tail and the ID of the saved whole."""
        most = most or self.output_chars
        data = output.encode(errors="backslashreplace") if isinstance(output, str) else output
        if is_binary(data) and len(data) > 200:
            return f"[binary output, {len(data):,} bytes cut; output id: {self.outputs.keep(data)}]"
        text = data.decode(errors="replace")
        if len(text) <= most:
            return text
        return f"{clip(text, most)}\n[output id: {self.outputs.keep(data)} - page or search it with read_output]"

    def close(self) -> None:
        if self._containers:
            self._containers.close()
