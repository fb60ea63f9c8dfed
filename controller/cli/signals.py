"""The first signal asks the work to stop, and no later one may cut its clean-up short."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
CANCEL = threading.Event()
_raises = [True]


def _on_signal(_number: int, _frame: FrameType | None) -> None:
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    CANCEL.set()
    if _raises[-1]:
        raise KeyboardInterrupt


def handle_signals() -> None:
    for number in SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # under `nohup`, go on
            signal.signal(number, _on_signal)


@contextmanager
def _handling(*, raises: bool) -> Iterator[None]:
    _raises.append(raises)
    try:
        if raises and CANCEL.is_set():
            raise KeyboardInterrupt
        yield
    finally:
        _raises.pop()


def stopping_in_order() -> AbstractContextManager[None]:
    """For work that watches CANCEL, and ends itself at a safe point."""
    return _handling(raises=False)


def waiting_for_input() -> AbstractContextManager[None]:
    return _handling(raises=True)
