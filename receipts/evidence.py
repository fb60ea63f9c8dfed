"""What the host saw when it ran checks. Each test's outcome is kept with the saved output, not here."""

from collections.abc import Mapping, Sequence
from typing import Literal

from .stored import Frozen, Text

Phase = Literal["baseline", "prepare", "red", "green", "old_tests", "repeat"]


class TestCounts(Frozen):
    passed: int = 0
    failed: int = 0
    skipped: int = 0


class CheckRun(Frozen):
    """The engine's exit status for one command on one tree, and what its test report held."""

    name: str
    argv: Sequence[str]
    phase: Phase
    tree: str
    # A digest of the image, mounts and command.
    setting: str
    status: int
    cause: Text = ""
    seconds: float
    output_id: str
    # None where the check gave no report.
    tests: TestCounts | None = None
    outcomes_id: str = ""
    # How many tests failed in this run and passed in the one before it. They are counted as passed.
    flaky: int = 0
    cut_short: bool = False
    # True where only a few test files ran.
    partial: bool = False

    @property
    def passed(self) -> bool:
        return self.status == 0


class OutdatedTest(Frozen):
    test: Text
    why: Text


class TestEvidence(Frozen):
    """A commit's tests beside its parent's. The lists are cut where they are long, and `omitted` says by how much."""

    passed: int = 0
    red_then_green: Sequence[Text] = []
    outdated: Sequence[OutdatedTest] = []
    known_failures: Sequence[Text] = []
    flaky: Sequence[Text] = []
    omitted: Mapping[str, int] = {}

    def count(self, name: Literal["red_then_green", "known_failures", "flaky"]) -> int:
        return len(getattr(self, name)) + self.omitted.get(name, 0)
