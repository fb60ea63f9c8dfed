"""The process: its signals, its streams, and the one place where a stop becomes an exit code."""

import gc
import io
import os
import sys

from ..stops import as_stop, interrupt_on_signals
from ..views.screen import Screen


def main() -> None:
    # Imports make many objects and no garbage, so frequent collections would only slow the start.
    gc.set_threshold(100_000, 20, 100)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    interrupt_on_signals()
    sys.stdin = sys.stdin or io.StringIO()
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        from .app import app

        app()
    except (Exception, KeyboardInterrupt) as error:
        stop, screen = as_stop(error), Screen()
        screen.stopped(stop.cause, stop.mend)
        if "--json" in sys.argv:
            screen.emit(
                {"event": "error", "state": "failed", "exit": stop.code, "reason": stop.cause, "mend": stop.mend}
            )
        sys.exit(stop.code)
    finally:
        gc.freeze()  # nor is a last collection worth waiting for
