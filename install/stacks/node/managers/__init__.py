"""One module for each package manager. To add one, write its module and name it here."""

import re

from ...committed import Folder
from . import bun, npm, pnpm, yarn
from .manager import Manager

MANAGERS: dict[str, Manager] = {module.MANAGER.program: module.MANAGER for module in (npm, pnpm, yarn, bun)}
LOCKS = [lock for manager in MANAGERS.values() for lock in manager.locks]


def find_manager(folder: Folder, package: dict[str, object]) -> Manager:
    """The one that `packageManager` pins, or else the one whose files are there."""
    pinned = re.match(rf"({'|'.join(MANAGERS)})@(\d[\w.-]*)", str(package.get("packageManager", "")))
    if pinned:
        return MANAGERS[pinned[1]].for_project(folder, pinned[2])
    found = next((manager for manager in MANAGERS.values() if folder.matching(*manager.locks)), npm.MANAGER)
    if found is npm.MANAGER:
        found = next((manager for manager in MANAGERS.values() if any(map(folder.has, manager.sure_signs))), found)
    return found.for_project(folder, "")
