"""Keeps a folder that commands write equal to a pristine one, copying only what they changed."""

import os
import shutil
import stat
from pathlib import Path

from .hazards import remove

Signature = tuple[int, int, int]


def _signature(found: os.stat_result) -> Signature:
    # No command can set a file's change time, so none can disguise a write.
    return found.st_ino, found.st_ctime_ns, found.st_size


class Mirror:
    def __init__(self, target: Path) -> None:
        self._target = target
        self._source: Path | None = None
        self._copied: dict[str, Signature] = {}

    def restore(self, source: Path | None) -> None:
        """Make the target's content that of `source`, or nothing. Neither may be in use. No link is followed."""
        known = self._copied if source == self._source else {}
        self._source = source
        self._copied = {}
        folders = [""]
        while folders:
            folder = folders.pop()
            place = f"{self._target}/{folder}"
            if os.lstat(place).st_mode & stat.S_IRWXU != stat.S_IRWXU:
                os.chmod(place, 0o755)
            wanted = {entry.name: entry for entry in os.scandir(f"{source}/{folder}")} if source else {}
            intact = self._prune(folder, wanted, known)
            for name, entry in wanted.items():
                if entry.is_dir(follow_symlinks=False):
                    if name not in intact:
                        os.mkdir(place + name)
                    folders.append(f"{folder}{name}/")
                elif name not in intact and (entry.is_symlink() or entry.is_file()):
                    shutil.copy2(entry.path, place + name, follow_symlinks=False)
                    self._copied[folder + name] = _signature(os.lstat(place + name))

    def _prune(self, folder: str, wanted: dict[str, os.DirEntry[str]], known: dict[str, Signature]) -> set[str]:
        """Remove all that is new or changed in one folder, and return the names that stay."""
        intact = set()
        for entry in list(os.scandir(f"{self._target}/{folder}")):
            path = folder + entry.name
            if entry.is_dir(follow_symlinks=False):
                stays = entry.name in wanted and wanted[entry.name].is_dir(follow_symlinks=False)
            elif stays := known.get(path) == _signature(entry.stat(follow_symlinks=False)):
                self._copied[path] = known[path]
            if stays:
                intact.add(entry.name)
            else:
                remove(Path(entry.path))
        return intact
