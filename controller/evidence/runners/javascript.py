"""AVA, Mocha and `node --test`, which `hooks/node/` joins; and Jest and Vitest, which share a JSON report."""

import json
from collections.abc import Iterator

from ....sandbox.files import WORKSPACE
from ...text import without_colours
from ..outcomes import FAILED, MESSAGE_CHARS, PASSED, SKIPPED, UNLOADED, Test
from .runner import Runner, read_rows


def _message(text: str) -> str:
    return without_colours(text)[:MESSAGE_CHARS]


def _read_jest(data: bytes) -> Iterator[Test]:
    for suite in json.loads(data)["testResults"]:
        file = suite["name"].removeprefix(f"{WORKSPACE}/")
        cases = suite["assertionResults"]
        for case in cases:
            # Old versions pass on any value that a test was given as its title.
            name = " > ".join(map(str, [file, *filter(None, case["ancestorTitles"]), case["title"]]))
            outcome = case["status"] if case["status"] in (PASSED, FAILED) else SKIPPED
            yield Test(name, outcome, name, file, _message("\n".join(case.get("failureMessages") or ())))
        if suite["status"] == FAILED and all(case["status"] != FAILED for case in cases):
            yield Test(file, UNLOADED, file, file, _message(str(suite.get("message"))))


NODE = Runner(read_rows, "node", programs=("node",), script="node.sh")
JEST = Runner(_read_jest, "jest")
