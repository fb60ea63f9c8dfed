"""The working copy and its containers together, so that the host and a command never touch it at once."""

import threading
from collections.abc import Sequence

from ...receipts.outputs import Outputs
from ...sandbox import files
from ...sandbox.container import Result
from ...sandbox.engine import Engine, Image
from ...sandbox.git import Git
from ...sandbox.pool import Pool
from ...sandbox.spec import Layout
from ...sandbox.working_copy import WorkingCopy
from ..text import clip, is_binary
from .red_copy import RedCopy


class Workspace:
    def __init__(self, engine: Engine, image: Image, copy: WorkingCopy, output_chars: int) -> None:
        self.engine, self.image, self.output_chars = engine, image, output_chars
        self.outputs = Outputs(copy.folder)
        self._copy = copy
        self._lock = threading.Lock()
        self._listing: Git | None = None
        self._pool: Pool | None = None
        self.red_copy = RedCopy(copy)

    def mount(self, shares: Sequence[str], caches: Sequence[str]) -> None:
        """Choose what containers see besides the tree, and start the first of them."""
        copy = self._copy
        layout = Layout(copy.root, copy.git_dir, copy.folder, copy.repository.root, tuple(shares), tuple(caches))
        if self._pool and self._pool.layout == layout:
            return
        self.close()
        copy.mount_points = layout.mount_points
        copy.restore_mount_points()
        self._pool = Pool(self.engine, self.image, layout)
        self._pool.tend()

    @property
    def pool(self) -> Pool:
        assert self._pool, "mount comes first"
        return self._pool

    @property
    def copy(self) -> WorkingCopy:
        """The working copy, once the engine says that nothing runs in it."""
        if self._pool:
            self._pool.settle()
        return self._copy

    def run(self, argv: Sequence[str], seconds: float, *, verified: bool = False) -> Result:
        self.touched()
        return self.pool.run(argv, seconds, verified=verified)

    def touched(self) -> None:
        self._listing = None

    def mark_clean(self) -> None:
        """The copy has just been set to its commit, so its own index lists it."""
        self._listing = self._copy.git

    @property
    def known_clean(self) -> bool:
        return self._listing is self._copy.git

    def listing(self) -> Git:
        """Git with an index of the files as they are now, less ignored ones and anything behind a link."""
        with self._lock:
            if not self._listing:
                self.copy.stage(self.copy.survey().changed)
                self._listing = self._copy.staged
            return self._listing

    def work_tree(self) -> str:
        """The tree that the files make now."""
        self.touched()
        return self.copy.stage(self.copy.survey().changed)

    def refresh_mounts(self) -> None:
        if self.copy.restore_mount_points():
            self.pool.drain()

    def locate(self, path: str) -> str:
        return files.locate(self.copy.root, path)

    def read(self, path: str) -> bytes:
        return files.read_bytes(self.copy.root, self.locate(path))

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
        if self._pool:
            self._pool.close()
