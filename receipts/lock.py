"""The launcher lock: one controller for a project at a time."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import Timeout, UnixFileLock

from ..errors import Exit, Stop
from .debug_log import start_log
from .state import make_private, project_key, state_folder


@contextmanager
def launcher_lock(project: Path) -> Iterator[None]:
    path = state_folder() / "locks" / f"{project_key(project)}.lock"
    # Other launchers `flock` this same file, so it must stay in place and never become a soft lock.
    lock = UnixFileLock(path, mode=0o600, blocking=False, fallback_to_soft=False, preserve_lock_file=True)
    try:
        make_private(path.parent)
        lock.acquire()
    except Timeout as error:
        fix = "Wait for it, or stop it; `tabilet status` shows what it is doing."
        raise Stop(Exit.LOCKED, f"Another launcher is working on {project}.", fix) from error
    except OSError as error:
        fix = "Make that folder writable, or set XDG_STATE_HOME to one that is."
        raise Stop(Exit.NO_LOCK, f"The launcher lock {path} cannot be made: {error.strerror}.", fix) from error
    try:
        start_log()
        logging.getLogger(__name__).debug("working on %s, as user %d", project, os.getuid())
        yield
    finally:
        lock.release()
