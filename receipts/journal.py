"""The append-only journal: every turn and result, so that no turn is paid for twice."""

import functools
import itertools
import json
import os
import threading
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..errors import bad_usage
from .events import Event, Listener, counted
from .state import horizon_folder, make_private, sync_folder, write_private
from .stored import NewerFormat, Unreadable, format_number
from .usage import Usage

# Format 2 only added fields and values, so the events of format 1 are read as they are.
FORMAT = 2
HEADER = b'{"schema":"tabilet.journal/%d"}\n' % FORMAT


@functools.cache
def _events() -> TypeAdapter[Event]:
    return TypeAdapter(Event)


def journal_path(receipt_id: str) -> Path:
    return horizon_folder(receipt_id) / "journal.jsonl"


def _read_line(line: bytes) -> Event:
    try:
        return _events().validate_json(line)
    except ValidationError as error:
        if all(fault["type"] in ("union_tag_invalid", "literal_error", "extra_forbidden") for fault in error.errors()):
            raise NewerFormat("it holds an event of a kind that this one does not know") from None
        raise


def read_journal(path: Path) -> tuple[list[Event], int]:
    """The events up to the first line that is torn or damaged, and the number of bytes that hold them."""
    events: list[Event] = []
    size = 0
    try:
        with path.open("rb") as file:
            for line in itertools.takewhile(lambda line: line.endswith(b"\n"), file):
                if size:
                    events.append(_read_line(line))
                else:
                    format_number(json.loads(line), "tabilet.journal", FORMAT)
                size += len(line)
    except NewerFormat as newer:
        raise bad_usage(f"{path} was left alone: {newer}.", "Upgrade Tabilet.") from None
    except (FileNotFoundError, ValueError, Unreadable):
        pass
    return events, size


def caught_up(usage: Usage, events: Sequence[Event]) -> Usage:
    """With what the journal recorded after the receipt was last saved."""
    return functools.reduce(counted, events[usage.events :], usage).model_copy(update={"events": len(events)})


class Journal:
    """Records events, keeps `usage` up to date, and tells the listeners."""

    def __init__(self, path: Path, usage: Usage, listeners: Sequence[Listener] = ()) -> None:
        self.path = path
        self.listeners = list(listeners)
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
        elif os.pread(self._descriptor, len(HEADER), 0) == HEADER.replace(b"/2", b"/1"):
            os.pwrite(self._descriptor, HEADER, 0)  # so that an older version leaves the new events alone
        self.usage = caught_up(usage, self.events)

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
            self.usage = counted(self.usage, event)
            if event.before_effect:
                self.sync()
            for listener in self.listeners:
                listener(event)

    def add_sleep(self, seconds: float) -> None:
        with self.lock:
            self.usage = self.usage.model_copy(update={"slept_seconds": self.usage.slept_seconds + seconds})

    def sync(self) -> None:
        os.fsync(self._descriptor)

    def close(self) -> None:
        """After this, a thread that outlived a stop can record nothing, and so can do nothing."""
        with self.lock:
            if self._descriptor >= 0:
                os.close(self._descriptor)
            self._descriptor = -1


def post_message(receipt_id: str, text: str) -> None:
    """Anyone may add one at any time. Only the lock's holder moves them to the journal."""
    name = f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.txt"
    write_private(horizon_folder(receipt_id) / "inbox" / name, text.encode(errors="replace"))


def waiting_messages(horizon: Path) -> list[Path]:
    return sorted((horizon / "inbox").glob("*.txt"))
