"""A private log of what each run did, with whole tracebacks. No key or token reaches it."""

import contextlib
import io
import logging
import os
import re
import threading
import time
from pathlib import Path

from .state import make_private, state_folder

MOST_KEPT = 50
HOLDS_A_SECRET = re.compile(r"(?i)key|token|secret|passw|credential|auth")
SHORTEST_SECRET = 6
_secrets = set[str]()
_starting = threading.Lock()
_logger = logging.getLogger("tabilet")


def hide(*secrets: str) -> None:
    """For those that come from a flag or a program. The environment's are known by their names."""
    _secrets.update(secrets)


def without_secrets(text: str) -> str:
    named = {value for name, value in os.environ.items() if HOLDS_A_SECRET.search(name)}
    for secret in sorted(named | _secrets, key=len, reverse=True):
        if len(secret.strip()) >= SHORTEST_SECRET:
            text = text.replace(secret.strip(), "[hidden]")
    return without_credentials(text)


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]*@", "", text)


class _PrivateFile(logging.FileHandler):
    def _open(self) -> io.TextIOWrapper:
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        return open(descriptor, "a", encoding="utf-8", errors="backslashreplace")

    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk must not add noise to the stop that reports it."""


def start_log() -> Path | None:
    """This process's log, which the first call begins. None if it cannot be written."""
    folder = state_folder() / "logs"
    with _starting, contextlib.suppress(OSError):
        for handler in [handler for handler in _logger.handlers if isinstance(handler, _PrivateFile)]:
            if (path := Path(handler.baseFilename)).parent == folder and path.exists():
                return path
            _logger.removeHandler(handler)
            handler.close()
        for old in sorted(make_private(folder).glob("*.log"), key=os.path.getmtime)[:-MOST_KEPT]:
            old.unlink(missing_ok=True)
        handler = _PrivateFile(path := folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log")
        handler.setFormatter(logging.Formatter("%(asctime)s %(threadName)s %(name)s: %(message)s"))
        _logger.addHandler(handler)
        _logger.setLevel(logging.DEBUG)
        _logger.propagate = False  # a calling program's handlers would not hide keys
        return path
    return None
