"""Writable views of folders that must stay as they are. What commands write there is thrown away with the view."""

import contextlib
import hashlib
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import docker.errors
import psutil

from .engine import Engine
from .hazards import remove
from .mirror import Mirror
from .monitor import LABEL

OVERLAY_HOLDERS = ("ext3", "ext4", "xfs", "btrfs", "f2fs", "tmpfs")


def _short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _can_hold_overlays(folder: Path) -> bool:
    if set(str(folder)) & set(",:\\"):  # an overlay's options have no quoting
        return False
    above = [disk for disk in psutil.disk_partitions(all=True) if folder.is_relative_to(disk.mountpoint)]
    return bool(above) and max(reversed(above), key=lambda disk: len(disk.mountpoint)).fstype in OVERLAY_HOLDERS


class Layers:
    """Overlay volumes where the engine can mount them. Elsewhere, copies that are repaired between uses."""

    def __init__(self, engine: Engine, pristine: Mapping[str, Path], private: Path) -> None:
        self._engine = engine
        self._pristine = pristine
        self._folder = private / "layers" / uuid.uuid4().hex[:12]
        self._mirrors: dict[str, Mirror] = {}
        self._overlays = engine.mounts_overlays and bool(pristine) and _can_hold_overlays(private)

    def fresh(self) -> tuple[list[dict[str, Any]], str]:
        """The mounts of an untouched view, and its name. No container may still use an earlier one."""
        view = uuid.uuid4().hex[:12]
        make = self._overlay if self._overlays else self._copy
        return [make(view, target, source) | {"Target": target} for target, source in self._pristine.items()], view

    def _overlay(self, view: str, target: str, source: Path) -> dict[str, Any]:
        place = self._folder / view / _short(target)
        for name in ("upper", "work"):
            (place / name).mkdir(parents=True)
        options = {
            "type": "overlay",
            "device": "overlay",
            "o": f"lowerdir={source},upperdir={place}/upper,workdir={place}/work",
        }
        return {
            "Type": "volume",
            "Source": f"tabilet-{view}-{_short(target)}",
            "VolumeOptions": {
                "NoCopy": True,
                "Labels": {LABEL: self._engine.owner},
                "DriverConfig": {"Name": "local", "Options": options},
            },
        }

    def _copy(self, _view: str, target: str, source: Path) -> dict[str, Any]:
        place = self._folder / _short(target)
        place.mkdir(parents=True, exist_ok=True)
        self._mirrors.setdefault(target, Mirror(place)).restore(source)
        return {"Type": "bind", "Source": str(place), "BindOptions": {"NonRecursive": True}}

    def discard(self, view: str) -> None:
        """What cannot go now goes with the horizon's folder and the engine's monitor."""
        with contextlib.suppress(docker.errors.DockerException, OSError):
            for target in self._pristine if self._overlays else ():
                self._engine.api.remove_volume(f"tabilet-{view}-{_short(target)}")
        with contextlib.suppress(OSError):
            remove(self._folder / view)
