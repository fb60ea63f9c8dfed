"""Each test's outcome in one run, whatever the runner."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...receipts.evidence import TestCounts

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
# Not a test: a file, class or package whose tests could not even start.
UNLOADED = "unloaded"
MESSAGE_CHARS = 4000


class Test(NamedTuple):
    id: str
    outcome: str
    # The ID without parameters, which shift.
    function: str
    # From the project's root; empty where the runner does not say.
    file: str = ""
    message: str = ""

    @property
    def fails(self) -> bool:
        return self.outcome in (FAILED, UNLOADED)

    @property
    def is_a_case(self) -> bool:
        """Whether it is a subtest, or one of a function's sets of parameters."""
        return self.function not in (self.id, self.id.rpartition(" #")[0])

    @property
    def short_name(self) -> str:
        """The name that its source gives it."""
        return self.function.rpartition(" > ")[2] if " > " in self.function else re.split(r"[.: ]", self.function)[-1]


Outcomes = dict[str, Test]


@dataclass(frozen=True)
class Selection:
    """A few tests. Each runner uses the files or the names, and one that can use neither runs everything."""

    files: tuple[str, ...]
    names: tuple[str, ...]


def by_id(tests: Iterable[Test]) -> Outcomes:
    """Tests that share an ID are numbered, so that a pass cannot hide a failure."""
    outcomes: Outcomes = {}
    repeats = Counter[str]()
    for test in tests:
        if test.id in outcomes:
            repeats[test.id] += 1
            test = test._replace(id=f"{test.id} #{repeats[test.id] + 1}")
        outcomes[test.id] = test
    return outcomes


def innermost(tests: Sequence[Test]) -> list[Test]:
    """Less those whose subtests are among them, which would be counted twice."""
    parents = {test.function for test in tests if test.is_a_case}
    return [test for test in tests if test.id not in parents]


def counts(outcomes: Outcomes) -> TestCounts:
    found = Counter(test.outcome for test in outcomes.values())
    failures = innermost([test for test in outcomes.values() if test.fails])
    return TestCounts(passed=found[PASSED], failed=len(failures), skipped=found[SKIPPED])


def dump(outcomes: Outcomes) -> bytes:
    return json.dumps(list(outcomes.values()), separators=(",", ":")).encode()


def load(data: bytes) -> Outcomes:
    return {fields[0]: Test(*fields) for fields in json.loads(data)}
