"""Turns every way of being stopped into a `Stop`."""

import traceback

from ..errors import DISK_FULL, Exit, Refusal, Stop, interrupted


def as_stop(error: BaseException) -> Stop:
    if isinstance(error, Stop):
        return error
    if isinstance(error, KeyboardInterrupt):
        return interrupted()
    if isinstance(error, Refusal):
        return Stop(Exit.REVIEW, error.text, next_words="recover")
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return Stop(Exit.SETUP, "The disk is full.", "Free some space; `tabilet gc` removes old working copies.")
    if isinstance(error, OSError) and error.filename:
        return Stop(Exit.SETUP, f"{error.filename}: {error.strerror}.", "Fix that path or its permissions.")
    where = traceback.extract_tb(error.__traceback__)[-3:]
    trail = " <- ".join(f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in reversed(where))
    return Stop(
        Exit.INTERNAL, f"Internal error: {error!r} at {trail}.", "This is a fault in Tabilet; please report it."
    )
