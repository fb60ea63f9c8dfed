"""The one error type that reaches a user, and the exit codes."""

import errno
from enum import IntEnum
from functools import partial

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
FREE_SPACE = "Free some disk space; `tabilet gc` removes old working copies."


class Exit(IntEnum):
    OK = 0
    INTERNAL = 1
    USAGE = 2
    CAP = 16
    SETUP = 17
    STALE = 18
    LOCKED = 19
    PROVIDER_HTTP = 20
    PROVIDER_UNREACHABLE = 21
    PROVIDER_UNUSABLE = 22
    GATES = 24
    REVIEW = 25
    NO_LOCK = 26
    INTERRUPTED = 130


class Stop(Exception):
    """Why Tabilet cannot go on and what fixes it.

    `next_words` are the words after `tabilet` of the command that continues an open horizon, if not `resume`.
    """

    # What only a person can give, or the limit that was reached, where a pause is for one of those.
    waits_for = ""
    limit = ""

    def __init__(
        self, code: Exit, cause: str, fix: str = "", next_words: str = "", details: dict[str, object] | None = None
    ) -> None:
        super().__init__(cause)
        self.code = code
        self.cause = cause
        self.fix = fix
        self.next_words = next_words
        # Further fields for the error's JSON line.
        self.details = details or {}


# The usual kinds of stop. Each takes the cause and the fix.
bad_usage = partial(Stop, Exit.USAGE)
not_ready = partial(Stop, Exit.SETUP)
stale = partial(Stop, Exit.STALE)


def needs_review(cause: str, fix: str = "", next_words: str = "recover") -> Stop:
    return Stop(Exit.REVIEW, cause, fix, next_words)


def interrupted() -> Stop:
    return Stop(Exit.INTERRUPTED, "Interrupted.")


class Refusal(Exception):
    """A fault that the model can fix: it becomes a tool's result, and the conversation goes on.

    `kind` and `reason` name the fault without its details, so that lessons can count it.
    """

    def __init__(self, text: str, kind: str = "call", reason: str = "") -> None:
        super().__init__(text)
        self.text = text
        self.kind = kind
        self.reason = reason
        self.gate_failure = ""
