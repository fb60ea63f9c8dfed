"""`tabilet gc`."""

from collections import Counter

from ....install.leftovers import collectable, remove_for_good
from ....receipts.state import state_folder
from ...views.screen import Screen

OWNERS = {
    "horizons": "horizon {:.8}",
    "installed": "unpacked dependencies",
    "trash": "old copies",
    "views": "old copies",
}


def collect(days: float, mebibytes: int, engine_socket: str | None, *, dry_run: bool) -> None:
    screen, freed = Screen(), Counter[str]()
    for path, size in collectable(days * 86_400, mebibytes << 20):
        if not dry_run:
            remove_for_good(path, engine_socket)
        kind, name, *_ = path.relative_to(state_folder()).parts
        freed[OWNERS[kind].format(name)] += size
    for owner, size in (+freed).items():
        screen.show(f"{size / 2**20:9.1f} MiB of {owner}")
    total = f"{'Would free' if dry_run else 'Freed'} {freed.total() / 2**20:.1f} MiB"
    screen.show(f"{total}. Open horizons, receipts and journals stay.")
