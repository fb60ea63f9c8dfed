"""What can be removed from the state folder. An open horizon, or one whose receipt cannot be read, never is."""

import contextlib
import os
import subprocess
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ...errors import not_ready
from ...receipts import store
from ...receipts.state import horizon_folder, installed_folder, make_private, state_folder, views_folder
from ...sandbox.containers.owner import abandoned_views, is_dead
from ...sandbox.files import holds_at_least, remove
from ...sandbox.installed import INSTALLED_LABEL

PLANNING_OWNER = "planning-owner"
# Horizons of format 1 have `red` and `red.index`.
COPIES = ("work", "checks", "seeds", "caches", "frames", "etc", "layers", "modules", "reserve", "red", "red.index")
MOST_WAITED_FOR = 2000
# Only root can remove a read-only folder, such as Go's modules, as it is.
REMOVE = 'rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }'
LONGEST_USE_SECONDS = 7 * 86400
KEPT_FOR_A_WHILE = ("output", "documents", "quarantine", "report.html")
OWNERS = {
    "horizons": "horizon {:.8}",
    "installed": "unpacked dependencies",
    "trash": "old copies",
    "views": "old copies",
}


def _trash() -> Path:
    return state_folder() / "trash"


def discard(path: Path) -> None:
    """Like `remove`, but nobody waits for a large folder, which takes seconds. What that leaves is for `gc`."""
    if not holds_at_least(path, MOST_WAITED_FOR):
        remove(path)
        return
    doomed = path.rename(make_private(_trash()) / uuid.uuid4().hex)
    quiet = subprocess.DEVNULL
    subprocess.Popen(
        ["sh", "-c", REMOVE, doomed], stdin=quiet, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
    )


def remove_copies(horizon: Path) -> None:
    """A finished horizon's work is all in commits and refs. What cannot go now is left for `gc`."""
    for name in COPIES:
        with contextlib.suppress(OSError):
            discard(horizon / name)


def _abandoned_drafts() -> Iterator[Path]:
    """Working copies that were made for planning by a controller that has since been killed."""
    for marker in state_folder().glob(f"horizons/*/{PLANNING_OWNER}"):
        with contextlib.suppress(OSError):
            if is_dead(marker.read_text()) and not store.receipt_path(marker.parent.name).exists():
                yield marker.parent


def remove_abandoned_drafts() -> None:
    for folder in list(_abandoned_drafts()):
        with contextlib.suppress(OSError):  # another launch may be removing it too
            discard(folder)


def _size(path: Path) -> int:
    inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return sum(file.lstat().st_size for file in inside) if path.is_dir() else path.stat().st_size


def _collectable(older_than_seconds: float, most_bytes: int) -> Iterator[tuple[Path, int]]:
    """Finished horizons' copies, then their saved output by age and, oldest first, by total size."""
    finished = [(r.updated_at.timestamp(), r.id) for r in store.readable() if not r.open]
    yield from ((folder, _size(folder)) for folder in list(_abandoned_drafts()))
    # Their size is not asked, since they may be going just now.
    yield from ((folder, 0) for folder in [*_trash().glob("*"), *abandoned_views(views_folder())])
    for folder in installed_folder("").glob("*"):  # its image carries it, so it can be unpacked again
        if time.time() - folder.stat().st_mtime >= max(older_than_seconds, LONGEST_USE_SECONDS):
            yield folder, _size(folder)
    kept = 0
    for ended, receipt_id in sorted(finished, reverse=True):
        for name in (*COPIES, *KEPT_FOR_A_WHILE):
            if (path := horizon_folder(receipt_id) / name).exists():
                size = _size(path)
                kept += size * (name not in COPIES)
                if name in COPIES or time.time() - ended >= older_than_seconds or kept > most_bytes:
                    yield path, size


def _remove_for_good(path: Path, engine_socket: str | None) -> None:
    """The engine is asked only for what a killed controller has left of root's."""
    try:
        remove(path)
    except FileNotFoundError:  # another process is removing it too
        pass
    except OSError as error:
        from ...sandbox.containers.engine import Engine

        with Engine(engine_socket) as engine:
            with engine.answering():
                built = engine.api.images(quiet=True, filters={"label": INSTALLED_LABEL})
            if not built:
                cause = f"{path} holds files of root's, and no image of Tabilet's is left to remove them with."
                raise not_ready(cause, "Run `tabilet setup` in any project, then `tabilet gc`.") from error
            engine.remove_folder(path, engine.image(built[0]))


def gc(
    older_than_days: float = 30, most_mib: int = 1024, engine_socket: str | None = None, *, dry_run: bool = False
) -> Counter[str]:
    """Free disk space. Returns the bytes, by what held them."""
    freed = Counter[str]()
    for path, size in _collectable(older_than_days * 86_400, most_mib << 20):
        if not dry_run:
            _remove_for_good(path, engine_socket)
        kind, name, *_ = path.relative_to(state_folder()).parts
        freed[OWNERS[kind].format(name)] += size
    return +freed
