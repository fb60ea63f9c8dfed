"""The append-only journal: every turn and result, so that no turn is paid for twice."""

import functools
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from ..errors import Exit, Stop
from .events import Event, Listener, count
from .state import horizon_folder, make_private, sync_folder
from .usage import Usage

HEADER = b'{"schema":"tabilet.journal/1"}\n'


@functools.cache
def _events() -> TypeAdapter[Event]:
    return TypeAdapter(Event)


def journal_path(receipt_id: str) -> Path:
    return horizon_folder(receipt_id) / "journal.jsonl"


def read_journal(path: Path) -> tuple[list[Event], int]:
    """The events up to the first line that is torn or damaged, and the number of bytes that hold them."""
    events: list[Event] = []
    if not path.exists():
        return events, 0
    with path.open("rb") as file:
        if (first := file.readline()) != HEADER:
            if first.startswith(b'{"schema":"tabilet.journal/') and first.endswith(b"\n"):
                raise Stop(Exit.USAGE, f"{path} is in a newer format.", "Upgrade Tabilet.")
            return events, 0
        size = len(first)
        for line in file:
            try:
                if not line.endswith(b"\n"):
                    break
                events.append(_events().validate_json(line))
            except ValueError:
                break
            size += len(line)
    return events, size


def catch_up(usage: Usage, events: Sequence[Event]) -> None:
    """Add what the journal recorded after the receipt was last saved."""
    for event in events[usage.events :]:
        count(usage, event)
    usage.events = len(events)


class Journal:
    """Records events, counts them into `usage`, and tells the listeners."""

    def __init__(self, path: Path, usage: Usage, listeners: Sequence[Listener] = ()) -> None:
        self.path, self.usage, self.listeners = path, usage, list(listeners)
        self.events, self._size = read_journal(path)
        self.lock = threading.RLock()
        make_private(path.parent)
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        rest = os.pread(self._descriptor, os.fstat(self._descriptor).st_size - self._size, self._size)
        self.torn = bool(rest)
        # A torn last line announced no effect. Anything more is a real loss.
        self.lost_events = len(self.events) < usage.events or b"\n" in rest[:-1]
        if rest:
            kept = os.open(path.with_suffix(".damaged"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            with open(kept, "wb") as file:
                file.write(rest)
            os.ftruncate(self._descriptor, self._size)
        if not self._size:
            self._append(HEADER)
            sync_folder(path.parent)
        catch_up(usage, self.events)

    def _append(self, line: bytes) -> None:
        # Written at the last good offset, so that half a line left by a full disk is overwritten.
        written = 0
        while written < len(line):
            written += os.pwrite(self._descriptor, line[written:], self._size + written)
        self._size += written

    def record(self, event: Event) -> None:
        with self.lock:
            self._append(event.model_dump_json().encode() + b"\n")
            self.events.append(event)
            count(self.usage, event)
            if event.before_effect:
                self.sync()
            for listener in self.listeners:
                listener(event)

    def sync(self) -> None:
        os.fsync(self._descriptor)

    def close(self) -> None:
        """After this, a thread that outlived a stop can record nothing, and so can do nothing."""
        with self.lock:
            if self._descriptor >= 0:
                os.close(self._descriptor)
            self._descriptor = -1
