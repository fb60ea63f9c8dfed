"""What the host saw when it ran checks. Each test's outcome is kept with the saved output, not here."""

from collections.abc import Mapping, Sequence
from typing import Literal

from .stored import Frozen, Text

Phase = Literal["baseline", "prepare", "red", "green", "old_tests", "repeat"]
OldTests = Literal["kept", "extended", "rewritten"]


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
    # True where tests failed and every other step passed. Its runner was made to exit 0, so `status` is then 1.
    only_tests_failed: bool = False

    @property
    def passed(self) -> bool:
        return self.status == 0

    @property
    def steps_passed(self) -> bool:
        return self.passed or self.only_tests_failed


class OutdatedTest(Frozen):
    test: Text
    why: Text


class TestEvidence(Frozen):
    """A commit's tests beside its parent's. The lists are cut where they are long, and `omitted` says by how much."""

    passed: int = 0
    red_then_green: Sequence[Text] = []
    # How many of those were there before.
    old_in_red: int = 0
    outdated: Sequence[OutdatedTest] = []
    # What it did to the old files that judge. Later commits are held to the text from before a rewrite.
    old_tests: OldTests = "extended"
    known_failures: Sequence[Text] = []
    flaky: Sequence[Text] = []
    omitted: Mapping[str, int] = {}

    def count(self, name: Literal["red_then_green", "known_failures", "flaky"]) -> int:
        return len(getattr(self, name)) + self.omitted.get(name, 0)
