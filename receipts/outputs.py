"""Saved output, named by its SHA-256, so that nothing has to run twice to be read."""

import hashlib
import re
from pathlib import Path

from ..errors import Refusal
from .state import write_private

STORE_BYTES = 256 << 20
ID_LENGTH = 16


class Outputs:
    def __init__(self, horizon: Path) -> None:
        self.folder = horizon / "output"

    def keep(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        if not (self.folder / digest).exists():
            self._make_room(len(data))
            write_private(self.folder / digest, data)
        return digest[:ID_LENGTH]

    def _make_room(self, needed: int) -> None:
        files = [(path.stat(), path) for path in self.folder.glob("[0-9a-f]*")]
        excess = needed + sum(found.st_size for found, _ in files) - STORE_BYTES
        # Floods go first, oldest of them first, so that small evidence outlives them.
        for found, path in sorted(files, key=lambda entry: (entry[0].st_size < 1 << 20, entry[0].st_mtime)):
            if excess <= 0:
                return
            path.unlink(missing_ok=True)
            excess -= found.st_size

    def path(self, output_id: str) -> Path:
        if re.fullmatch(r"[0-9a-f]{8,64}", output_id) and (found := list(self.folder.glob(f"{output_id}*"))):
            return found[0]
        raise Refusal(f"There is no saved output {output_id}: the ID is wrong, or it was removed to make room.")

    def find(self, output_id: str) -> bytes | None:
        try:
            return self.path(output_id).read_bytes()
        except (Refusal, FileNotFoundError):
            return None

    def text(self, output_id: str) -> str:
        return self.path(output_id).read_bytes().decode(errors="replace")
