"""Writable views of folders that must stay as they are. What commands write there is thrown away with the view."""

import contextlib
import hashlib
import uuid
from pathlib import Path
from typing import Any

import docker.errors
import psutil

from ...receipts.state import make_private, views_folder
from ..files import Mirror, remove
from .engine import Engine, Image
from .monitor import LABEL
from .owner import abandoned_views
from .spec import Layout

OVERLAY_HOLDERS = ("ext3", "ext4", "xfs", "btrfs", "f2fs", "tmpfs")


def _short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _can_hold_overlays(folder: Path) -> bool:
    if set(str(folder)) & set(",:\\"):  # an overlay's options have no quoting
        return False
    above = [disk for disk in psutil.disk_partitions(all=True) if folder.is_relative_to(disk.mountpoint)]
    return bool(above) and max(reversed(above), key=lambda disk: len(disk.mountpoint)).fstype in OVERLAY_HOLDERS


class Layers:
    """Overlay volumes where the engine can mount them. Elsewhere, copies that are repaired between pools."""

    def __init__(self, engine: Engine, image: Image, layout: Layout) -> None:
        self._engine = engine
        self._layout = layout
        self._name = uuid.uuid4().hex[:12]
        self._overlays: Path | None = None
        if layout.installed and engine.mounts_overlays and _can_hold_overlays(views := make_private(views_folder())):
            # The kernel leaves files of root's in them, so they lie apart from all that must simply be deleted.
            own = views / engine.owner
            self._overlays = own / self._name
            for folder in (*abandoned_views(views), own):
                engine.after_exit.callback(engine.remove_folder, folder, image)

    def mounts(self) -> list[dict[str, Any]]:
        """An untouched view of each folder. No command of an earlier pool of this layout may still run."""
        return [
            (self._overlay(self._overlays, target, source) if self._overlays else self._copy(target, source))
            | {"Target": target}
            for target, source in self._layout.layers.items()
        ]

    def _volume(self, target: str) -> str:
        return f"tabilet-{self._name}-{_short(target)}"

    def _overlay(self, folder: Path, target: str, source: Path) -> dict[str, Any]:
        upper, work = (folder / kind / _short(target) for kind in ("upper", "work"))
        for place in (upper, work):
            place.mkdir(parents=True)
        options = {"type": "overlay", "device": "overlay", "o": f"lowerdir={source},upperdir={upper},workdir={work}"}
        return {
            "Type": "volume",
            "Source": self._volume(target),
            "VolumeOptions": {
                "NoCopy": True,
                "Labels": {LABEL: self._engine.owner},
                "DriverConfig": {"Name": "local", "Options": options},
            },
        }

    def _copy(self, target: str, source: Path) -> dict[str, Any]:
        place = self._layout.private / "layers" / _short(target)
        place.mkdir(parents=True, exist_ok=True)
        self._engine.mirrors.setdefault(place, Mirror(place)).restore(source)
        return {"Type": "bind", "Source": str(place), "BindOptions": {"NonRecursive": True}}

    def discard(self) -> None:
        """What cannot go now goes when the engine is closed."""
        if self._overlays:
            with contextlib.suppress(docker.errors.DockerException, OSError):
                for target in self._layout.layers:
                    self._engine.api.remove_volume(self._volume(target))
                remove(self._overlays / "upper")
                remove(self._overlays)
