"""The report that Tabilet's own hooks write: a JSON list of [id, outcome, function, file, message]."""

import json
from collections.abc import Iterator

from ..outcomes import FAILED, MESSAGE_CHARS, PASSED, SKIPPED, UNLOADED, Test


def read_rows(data: bytes) -> Iterator[Test]:
    for name, outcome, function, file, message in json.loads(data):
        if outcome not in (PASSED, FAILED, SKIPPED, UNLOADED):
            raise ValueError(f"{outcome!r} is no outcome")
        yield Test(str(name), outcome, str(function or name), str(file), str(message)[-MESSAGE_CHARS:])
