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
    # For a package that does not build, the one at fault.
    causes: dict[str, str] = {}
    for event in _events(data):
        key = (event.get("Package") or event.get("ImportPath", ""), event.get("Test", ""))
        if "Output" in event:
            printed[key].append(event["Output"])
        elif event["Action"] in (*OUTCOMES, "run") and ended.get(key) != FAILED:
            ended[key] = OUTCOMES.get(event["Action"], "")
            causes[key[0]] = event.get("FailedBuild", "")
    if not ended:
        raise ValueError("no package was tested")
    # A test that never ends was running when its package crashed, unless it is a benchmark.
    ended = {
        key: outcome or (FAILED if ended.get((key[0], "")) == FAILED else PASSED) for key, outcome in ended.items()
    }
    explained = {package for (package, test), outcome in ended.items() if test and outcome == FAILED}
    for (package, test), outcome in ended.items():
        if test:
            message = "".join(printed[package, test])[:MESSAGE_CHARS] if outcome == FAILED else ""
            yield Test(f"{package}.{test}", outcome, f"{package}.{test.partition('/')[0]}", "", message)
        elif outcome == FAILED and package not in explained:
            message = "".join(printed[causes[package], ""] + printed[package, ""])
            yield Test(package, UNLOADED, package, "", message[:MESSAGE_CHARS])


def _events(data: bytes) -> Iterator[dict[str, str]]:
    """Before Go 1.24, a failed build is plain text, which does not say whose errors are whose."""
    lines = data.splitlines()
    yield from json.loads(b"[%b]" % b",".join(line for line in lines if line.startswith(b"{")))
    for line in (line.decode(errors="replace") for line in lines if not line.startswith(b"{")):
        if unbuilt := re.fullmatch(r"FAIL\s+(\S+) \[\w+ failed\]", line):
            yield {"Action": "fail", "Package": unbuilt[1]}
        else:
            yield {"Output": f"{line}\n"}


def _variables(selection: Selection) -> dict[str, str]:
    return {"TABILET_GO_RUN": f"^({'|'.join(filter(str.isidentifier, selection.names))})$"}


def _names_in(path: str, text: str) -> list[str] | None:
    if not path.endswith("_test.go"):
        return []
    if re.search(r"(?m)^func \(.*\) Test|^var _ = \w*Describe", text):
        return None  # a suite's test function may be in another file
    return re.findall(r"(?m)^func ((?:Test|Example|Fuzz)\w*)\(", text)


RUNNER = Runner(_read, "go", programs=("go",), script="go.sh", variables=_variables, names_in=_names_in)
