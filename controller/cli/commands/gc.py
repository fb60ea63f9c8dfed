"""`tabilet gc`."""

from collections import Counter

from ....install.leftovers import collectable
from ....receipts.state import state_folder
from ....sandbox.hazards import remove
from ...views.screen import Screen


def collect(days: float, mebibytes: int, *, dry_run: bool) -> None:
    screen, freed, horizons = Screen(), Counter[str](), state_folder() / "horizons"
    for path, size in collectable(days * 86_400, mebibytes << 20):
        if not dry_run:
            remove(path)
        freed[path.relative_to(horizons).parts[0]] += size
    for horizon, size in freed.items():
        screen.show(f"{size / 2**20:9.1f} MiB of horizon {horizon[:8]}")
    total = f"{'Would free' if dry_run else 'Freed'} {freed.total() / 2**20:.1f} MiB"
    screen.show(f"{total}. Open horizons, receipts and journals stay.")
