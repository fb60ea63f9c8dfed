"""`tabilet gc`."""

import contextlib
from collections import Counter

from ....install.leftovers import collectable
from ....receipts.state import state_folder
from ....sandbox.hazards import remove
from ...views.screen import Screen

OWNERS = {"horizons": "horizon {:.8}", "installed": "unpacked dependencies", "trash": "old copies"}


def collect(days: float, mebibytes: int, *, dry_run: bool) -> None:
    screen, freed = Screen(), Counter[str]()
    for path, size in collectable(days * 86_400, mebibytes << 20):
        if not dry_run:
            with contextlib.suppress(FileNotFoundError):  # another process is removing it too
                remove(path)
        kind, name, *_ = path.relative_to(state_folder()).parts
        freed[OWNERS[kind].format(name)] += size
    for owner, size in (+freed).items():
        screen.show(f"{size / 2**20:9.1f} MiB of {owner}")
    total = f"{'Would free' if dry_run else 'Freed'} {freed.total() / 2**20:.1f} MiB"
    screen.show(f"{total}. Open horizons, receipts and journals stay.")
