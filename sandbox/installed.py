"""What a project's package manager installed. Its image carries it, and it is used from a private folder."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import not_ready
from .files import holds_at_least

INSTALLED = "/opt/tabilet"
INSTALLED_LABEL = "tabilet.installed"
# A larger folder is mounted, since copying it for each check would take too long.
MOST_COPIED = 150


def keep_leftovers(root: Path, names: Sequence[str]) -> None:
    """Move what an install left out of its checkout."""
    folder, found = root.parent, {"mounted": list[str](), "copied": list[str]()}
    for name in (name for name in names if "__pycache__" not in name and "\n" not in name):
        found["mounted" if holds_at_least(root / name, MOST_COPIED) else "copied"].append(name)
        (folder / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        os.rename(root / name, folder / "tree" / name)
    (folder / "leftovers.json").write_text(json.dumps(found))


@dataclass(frozen=True)
class Installed:
    folder: Path
    mounted: Sequence[str]
    copied: Sequence[str]

    @classmethod
    def load(cls, folder: Path) -> "Installed":
        listed = json.loads((folder / "leftovers.json").read_bytes())
        # It may come from someone else's image, so nothing in it may lead out of the folder.
        for name in [
            "opt",
            *(f"tree/{name}" for name in listed["mounted"]),
            *(f"tree/{name}/.." for name in listed["copied"]),
        ]:
            place = Path(os.path.normpath(folder / name))
            is_inside = place.resolve() == place and place.is_relative_to(folder / name.partition("/")[0])
            if not is_inside or ".git" in place.relative_to(folder).parts:
                raise not_ready("The image's list of installed files is not safe to use.", "Run `tabilet setup`.")
        return cls(folder, listed["mounted"], listed["copied"])

    def layers(self, taken: Sequence[str]) -> dict[str, Path]:
        """The folders that containers get a writable view of, by their place. Shares and caches come first."""
        free = [name for name in self.mounted if not any(f"{name}/".startswith(f"{other}/") for other in taken)]
        return {INSTALLED: self.folder / "opt"} | {f"/workspace/{name}": self.folder / "tree" / name for name in free}

    def copy_into(self, root: Path) -> None:
        """Put the small leftovers where they are missing, and never behind a link."""
        for name in self.copied:
            source, target = self.folder / "tree" / name, root / name
            if os.path.lexists(target) or not target.parent.is_dir() or target.parent.resolve() != target.parent:
                continue
            if source.is_dir() and not source.is_symlink():
                shutil.copytree(source, target, symlinks=True)
            else:
                shutil.copy2(source, target, follow_symlinks=False)
