"""`tabilet gc`."""

from ...install.leftovers import collectable
from ...sandbox.hazards import remove
from ..views.screen import Screen


def collect(days: float, mebibytes: int, *, dry_run: bool) -> None:
    screen, freed = Screen(), 0
    for path, size in collectable(days * 86_400, mebibytes << 20):
        if not dry_run:
            remove(path)
        freed += size
        screen.show(f"{size / 2**20:9.1f} MiB  {path}", wrap=False)
    screen.show(
        f"{'Would free' if dry_run else 'Freed'} {freed / 2**20:.1f} MiB. Open horizons, receipts and journals stay."
    )
