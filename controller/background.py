"""Work on a thread that never holds up an exit."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from ..errors import interrupted

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    # An executor's threads are joined at exit, so Ctrl-C would wait for a stalled stream.
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def result_of(work: Future[T], cancel: threading.Event, seconds: float = math.inf) -> T:
    deadline = time.monotonic() + seconds
    while not wait([work], 0.05).done and time.monotonic() < deadline:
        if cancel.is_set():
            raise interrupted()
    return work.result(timeout=0)
