"""Reaching a person who has walked away, and hearing one who has stayed."""

import contextlib
import json
import os
import select
import subprocess
import sys
import threading

from ...receipts.events import Event, StateChanged
from ...receipts.journal import post_message
from ..views.screen import Screen

NOTIFY_SECONDS = 30
LONG_RUN_SECONDS = 60


def notify(screen: Screen, event: dict[str, object], command: str | None) -> None:
    if sys.stderr.isatty() and float(str(event["seconds"])) >= LONG_RUN_SECONDS:
        # A desktop notification where the terminal knows the sequence, and its bell everywhere.
        print(f"\x1b]9;Tabilet: {event['state']}\x07\a", end="", file=sys.stderr, flush=True)
    if not (command := command or os.environ.get("TABILET_NOTIFY")):
        return
    try:
        # Not in the project, where a relative path could name a file that a model wrote.
        line, home = json.dumps(event) + "\n", os.path.expanduser("~")
        subprocess.run(
            command, shell=True, input=line, text=True, cwd=home, stdout=sys.stderr, timeout=NOTIFY_SECONDS, check=True
        )
    except (subprocess.SubprocessError, OSError) as error:
        screen.note(f"The --notify command failed: {error}", "yellow")


class TypedMessages:
    """While a horizon runs, each line typed at its terminal is a `tell`."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._reader: threading.Thread | None = None
        self._ended = threading.Event()

    def __call__(self, event: Event) -> None:
        if isinstance(event, StateChanged) and event.state != "running":
            self.close()
        elif isinstance(event, StateChanged) and not self._reader:
            self._ended = threading.Event()
            self._reader = threading.Thread(target=self._read, args=(event.receipt, self._ended), daemon=True)
            self._reader.start()

    def _read(self, receipt_id: str, ended: threading.Event) -> None:
        with contextlib.suppress(OSError):
            while not ended.wait(0.1):
                # A job in the background would be stopped for reading.
                if select.select([sys.stdin], [], [], 0)[0] and self._is_in_front():
                    if not (line := os.read(sys.stdin.fileno(), 1 << 14)):
                        return
                    if text := line.decode(errors="replace").strip():
                        post_message(receipt_id, text)
                        self._screen.note("Noted: the model gets that before its next request.", "cyan")

    @staticmethod
    def _is_in_front() -> bool:
        with contextlib.suppress(OSError):  # it is not this process's own terminal
            return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
        return True

    def close(self) -> None:
        self._ended.set()
        self._reader = None
