"""Names the owner of containers and folders, so that a reused PID is never taken for it."""

import os
import re
from pathlib import Path

import psutil


def _pid_namespace() -> int:
    namespace = Path("/proc/self/ns/pid")
    return namespace.stat().st_ino if namespace.exists() else 0


def _started(process: psutil.Process) -> float:
    # Counted from boot, so that setting the clock does not rename a live owner.
    # macOS keeps a process's start as it was, and moves the boot time with the clock.
    return process.create_time() - (0 if psutil.MACOS else psutil.boot_time())


def new_owner() -> str:
    """A new name each time, since one process may hold several engines."""
    return f"{os.getpid()}_{_started(psutil.Process()):.2f}_{_pid_namespace()}_{os.urandom(4).hex()}"


def is_dead(owner: str) -> bool:
    """True only when it is certain: an owner that cannot be seen from here counts as alive."""
    try:
        pid, started, namespace, *_ = re.split("[_:]", owner)  # stored receipts may have colons
        if int(namespace) != _pid_namespace():
            return False
        process = psutil.Process(int(pid))
        return process.status() == psutil.STATUS_ZOMBIE or abs(_started(process) - float(started)) > 0.02
    except psutil.NoSuchProcess:
        return True
    except (ValueError, psutil.AccessDenied):
        return False


def abandoned_views(views: Path) -> list[Path]:
    """The overlays' folders of controllers that were killed."""
    return [folder for folder in views.glob("*") if is_dead(folder.name)]
