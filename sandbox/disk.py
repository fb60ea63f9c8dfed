"""Keeps a command from filling the disk that the receipt needs."""

import contextlib
import shutil
from pathlib import Path

FLOOR_BYTES = 512 << 20
RESERVE_BYTES = 2 << 20


class DiskGuard:
    """A bind mount has no quota, so watch free space, and hold a reserve for a writer too fast to catch."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._reserve = folder / "reserve"
        self._floor = FLOOR_BYTES

    def arm(self) -> None:
        free = shutil.disk_usage(self._folder).free
        # On a disk that is low already, a command must still be able to run and delete things.
        self._floor = min(FLOOR_BYTES, free // 2)
        if free > 4 * RESERVE_BYTES and not self._reserve.exists():
            with contextlib.suppress(OSError):
                self._reserve.touch(mode=0o600)
                self._reserve.write_bytes(bytes(RESERVE_BYTES))

    def breached(self) -> bool:
        return shutil.disk_usage(self._folder).free < self._floor

    def release_reserve(self) -> None:
        self._reserve.unlink(missing_ok=True)
