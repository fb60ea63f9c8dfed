"""Turns every way of being stopped into a `Stop`."""

from ..errors import DISK_FULL, FREE_SPACE, Exit, Refusal, Stop, interrupted, needs_review, not_ready


def as_stop(error: BaseException) -> Stop:
    import logging  # `--help` does without these

    from ..receipts.debug_log import start_log, without_secrets

    # A stop that is foreseen begins no log, so a command that only reads still writes nothing.
    path = None if isinstance(error, Stop | Refusal | KeyboardInterrupt) else start_log()
    logging.getLogger(__name__).debug("stopped", exc_info=error)
    if isinstance(error, Stop):
        return error
    if isinstance(error, KeyboardInterrupt):
        return interrupted()
    if isinstance(error, Refusal):
        return needs_review(error.text)
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return not_ready("The disk is full.", FREE_SPACE)
    if isinstance(error, OSError) and error.filename:
        return not_ready(f"{error.filename}: {error.strerror}.", "Fix that path or its permissions.")
    fix = "This is a fault in Tabilet; please report it" + (f", with the log {path}" if path else ".")
    return Stop(Exit.INTERNAL, f"Internal error: {without_secrets(repr(error))}.", fix)
