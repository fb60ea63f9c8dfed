"""`go test`, through its `-json` events."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

from ..outcomes import FAILED, MESSAGE_CHARS, PASSED, SKIPPED, UNLOADED, Selection, Test
from .runner import Runner

OUTCOMES = {"pass": PASSED, "fail": FAILED, "skip": SKIPPED}


def _read(data: bytes) -> Iterator[Test]:
    printed = defaultdict[tuple[str, str], list[str]](list)
    ended: dict[tuple[str, str], str] = {}
    lines = [line for line in data.splitlines() if line.startswith(b"{")]
    for event in json.loads(b"[%b]" % b",".join(lines)):
        key = (event.get("Package") or event.get("ImportPath", "").partition(" ")[0], event.get("Test", ""))
        if "Output" in event:
            printed[key].append(event["Output"])
        elif event["Action"] in (*OUTCOMES, "run") and ended.get(key) != FAILED:
            ended[key] = OUTCOMES.get(event["Action"], "")
    if not ended:
        raise ValueError("no package was tested")
    # A test that never ends was running when its package crashed, unless it is a benchmark.
    ended = {
        key: outcome or (FAILED if ended.get((key[0], "")) == FAILED else PASSED) for key, outcome in ended.items()
    }
    explained = {package for (package, test), outcome in ended.items() if test and outcome == FAILED}
    for (package, test), outcome in ended.items():
        message = "".join(printed[package, test])[:MESSAGE_CHARS] if outcome == FAILED else ""
        if test:
            yield Test(f"{package}.{test}", outcome, f"{package}.{test.partition('/')[0]}", "", message)
        elif outcome == FAILED and package not in explained:
            yield Test(package, UNLOADED, package, "", message)


def _variables(selection: Selection) -> dict[str, str]:
    return {"TABILET_GO_RUN": f"^({'|'.join(filter(str.isidentifier, selection.names))})$"}


def _names_in(path: str, text: str) -> list[str]:
    return re.findall(r"(?m)^func ((?:Test|Example|Fuzz)\w*)\(", text) if path.endswith("_test.go") else []


RUNNER = Runner(_read, "go", programs=("go",), script="go.sh", variables=_variables, names_in=_names_in)
