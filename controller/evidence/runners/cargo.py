"""`cargo test`, through its text: stable Rust has no other report. Its hook has nextest write JUnit XML."""

import re
from collections.abc import Iterator

from ...text import without_colours
from ..outcomes import FAILED, MESSAGE_CHARS, PASSED, SKIPPED, UNLOADED, Selection, Test
from .runner import Runner

OUTCOMES = {"ok": PASSED, "FAILED": FAILED, "ignored": SKIPPED}
_TARGET = re.compile(r"(?m)^ +(?:Running (?:unittests )?(\S+) \(.*/(.+?)-[0-9a-f]+\)|(Doc-tests) (\S+))$")
# A test's own child process may print between its name and its result.
_RESULT = re.compile(
    r"(?ms)^test ([^\n]+?)(?: - should panic| - compile(?: fail)?)? \.\.\. "
    r"(?:(?!^test \S+ \.\.\. ).)*?\b(ok$|FAILED$|ignored\b)"
)
_MESSAGE = re.compile(r"(?ms)^---- ([^\n]+) stdout ----\n(.*?)(?=^---- |^failures:$)")


def _read(data: bytes) -> Iterator[Test]:
    text = without_colours(data.decode(errors="replace"))
    targets = list(_TARGET.finditer(text))
    if not targets:
        raise ValueError("no test was built")
    for target, end in zip(targets, [*(later.start() for later in targets[1:]), len(text)], strict=True):
        prefix = f"{target[2] or target[4]} {target[1] or 'doc'}"
        printed = text[target.end() : end]
        messages = dict(_MESSAGE.findall(printed))
        for name, result in _RESULT.findall(printed.partition("\nfailures:\n")[0]):
            function = re.sub(r" \(line \d+\)$", "", name)
            message = messages.get(name, "")[:MESSAGE_CHARS]
            yield Test(f"{prefix} {function}", OUTCOMES[result], f"{prefix} {function}", "", message)
        if "\ntest result: " not in printed and "\nerror: " in printed:
            yield Test(prefix, UNLOADED, prefix, "", printed[-MESSAGE_CHARS:])


def _variables(selection: Selection) -> dict[str, str]:
    return {"TABILET_CARGO_FILTERS": " ".join(filter(str.isidentifier, selection.names))}


def _names_in(path: str, text: str) -> list[str] | None:
    if not path.endswith(".rs"):
        return []
    if re.search(r"(?m)^ {0,4}(?!assert|debug_assert|vec|print|panic|write|format)\w+! *[({\[]", text):
        return None  # a macro may make tests that have no function in the text
    return re.findall(r"#\[[\w:]*test[^\n]*?(?:\s*#\[[^\n]*)*\s*(?:pub )?(?:async )?fn (\w+)", text)


RUNNER = Runner(_read, "cargo", programs=("cargo",), script="cargo.sh", variables=_variables, names_in=_names_in)
