"""Why a test fails, in words that stay the same from one run to the next."""

import re

from .outcomes import Test

_TELLING = re.compile(
    r"(?m)^E\s+(assert .*)"
    r"|^(?:E\s|\s)*((?:[\w.$]*(?:[Ee]rror|Exception|Failure)\b[:\[ ]|assertion |panic: |not ok |\S*FAIL|Failed: "
    r"|Cannot find |\S+\.(?:go|c|cc|cpp|h):\d+(?::\d+)?: ).*)"
)
_PASSING = re.compile(r"/tmp/[^\s'\"]*|\w*\d[\w.-]*")


def telling_lines(message: str) -> list[str]:
    """The lines of a failure that say what went wrong, which runners put at the start or at the end."""
    found = [(first or second).strip() for first, second in _TELLING.findall(message)]
    return found or [line.strip() for line in message.split("\n") if line.strip()][:2]


def new_causes(before: Test, after: Test, *, by_kind: bool = False) -> list[str]:
    """What the failure `after` says, and `before` did not. With `by_kind`, only the names of errors count."""

    def essence(line: str) -> str:
        return re.split("[: ]", line)[0] if by_kind else _PASSING.sub("#", line)[:120]

    known = set(map(essence, telling_lines(before.message)))
    said = {line: essence(line) for line in telling_lines(after.message)}
    # A long message is cut, anywhere in a line.
    return [line for line, new in said.items() if not any(new.startswith(old) or old.startswith(new) for old in known)]
