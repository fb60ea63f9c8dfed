"""Turns every way of being stopped into a `Stop`."""

import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from ..errors import DISK_FULL, Exit, Refusal, Stop

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    for number in SIGNALS:  # the first signal starts the clean-up, and no later one may cut it short
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def interrupt_on_signals() -> None:
    for number in SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # under `nohup`, go on
            signal.signal(number, _interrupt)


@contextmanager
def undisturbed() -> Iterator[None]:
    before = [signal.signal(number, signal.SIG_IGN) for number in SIGNALS]
    try:
        yield
    finally:
        for number, handler in zip(SIGNALS, before, strict=True):
            signal.signal(number, handler)


def as_stop(error: BaseException) -> Stop:
    if isinstance(error, Stop):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Stop(Exit.INTERRUPTED, "Interrupted.")
    if isinstance(error, Refusal):
        return Stop(Exit.REVIEW, error.text, then="recover")
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return Stop(Exit.SETUP, "The disk is full.", "Free some space; `tabilet gc` removes old working copies.")
    if isinstance(error, OSError) and error.filename:
        return Stop(Exit.SETUP, f"{error.filename}: {error.strerror}.", "Mend that path or its permissions.")
    where = traceback.extract_tb(error.__traceback__)[-3:]
    trail = " <- ".join(f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in reversed(where))
    return Stop(
        Exit.INTERNAL, f"Internal error: {error!r} at {trail}.", "This is a fault in Tabilet; please report it."
    )
