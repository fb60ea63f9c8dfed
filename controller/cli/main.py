"""The process: its signals, its streams, and the one place where a stop becomes an exit code."""

import contextlib
import gc
import io
import os
import sys
import threading
from typing import TYPE_CHECKING

from ..stops import as_stop
from ..views.screen import Screen
from .console import ENGINE
from .root import command_line
from .signals import handle_signals

if TYPE_CHECKING:
    from ...sandbox.containers.engine import Engine


def _run() -> int:
    try:
        command_line()()
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except (Exception, KeyboardInterrupt) as error:
        stop, screen = as_stop(error), Screen()
        screen.stopped(stop.cause, stop.fix)
        if "--json" in sys.argv:
            result = {"event": "error", "state": "failed", "exit": stop.code, "reason": stop.cause, "mend": stop.fix}
            screen.emit(result | stop.details)
        return stop.code
    return 0


def main(engine: "type[Engine] | None" = None) -> None:
    """`engine` takes the place of Docker's. Tests of the controller's logic hand in theirs."""
    ENGINE.set(engine)
    # Imports make many objects and no garbage, so frequent collections would only slow the start.
    gc.set_threshold(500_000, 20, 100)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    handle_signals()
    sys.stdin = sys.stdin or io.StringIO()
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    code = _run()
    if threading.active_count() > 1:
        with contextlib.suppress(OSError, ValueError):  # its reader may have gone
            sys.stdout.flush()
        # An orderly exit would free OpenSSL under a thread that is still loading an SDK or reading a stream.
        os._exit(code)
    gc.freeze()  # a last collection is not worth waiting for
    sys.exit(code)
