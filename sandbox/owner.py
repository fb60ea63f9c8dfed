"""Names a controller process so that a reused PID is never taken for it."""

import os
from pathlib import Path

import psutil


def _pid_namespace() -> int:
    namespace = Path("/proc/self/ns/pid")
    return namespace.stat().st_ino if namespace.exists() else 0


def _started(process: psutil.Process) -> float:
    # Counted from boot, so that setting the clock does not rename a live owner.
    # macOS keeps a process's start as it was, and moves the boot time with the clock.
    return process.create_time() - (0 if psutil.MACOS else psutil.boot_time())


def this_owner() -> str:
    return f"{os.getpid()}:{_started(psutil.Process()):.2f}:{_pid_namespace()}"


def is_dead(owner: str) -> bool:
    """True only when it is certain: an owner that cannot be seen from here counts as alive."""
    try:
        pid, started, namespace = owner.split(":")
        if int(namespace) != _pid_namespace():
            return False
        process = psutil.Process(int(pid))
        return process.status() == psutil.STATUS_ZOMBIE or abs(_started(process) - float(started)) > 0.02
    except psutil.NoSuchProcess:
        return True
    except (ValueError, psutil.AccessDenied):
        return False
