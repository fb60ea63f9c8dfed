"""The rules that compare each test's outcome with its outcome before. They run nothing."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from ...receipts.evidence import OutdatedTest
from .outcomes import PASSED, SKIPPED, Outcomes, Test


@dataclass(frozen=True)
class Differences:
    # Fail now, and did not before.
    failing: list[Test]
    known_failures: list[Test]
    # Passed before, and are now missing, skipped or expected to fail.
    silenced: list[Test]
    # Pass, and were not there before.
    new: list[Test]


def compare(before: Outcomes, after: Outcomes, edited_files: Collection[str] | None = ()) -> Differences:
    """`edited_files` are the test files that changed; None where any may have, through a helper."""
    gone = [test for test in before.values() if test.id not in after]
    # A parameter's ID can shift, and then its old failure shows under a new one.
    shifted_failures = Counter(test.function for test in gone if test.fails)
    failing, known, new = [], [], []
    for test in after.values():
        old = before.get(test.id)
        if not test.fails:
            if test.outcome == PASSED and not old:
                new.append(test)
        elif old and old.fails:
            known.append(test)
        elif not old and shifted_failures[test.function] > 0:
            shifted_failures[test.function] -= 1
            known.append(test)
        else:
            failing.append(test)
    return Differences(failing, known, _silenced(before, after, gone, new, edited_files), new)


def _silenced(
    before: Outcomes, after: Outcomes, gone: list[Test], new: list[Test], edited_files: Collection[str] | None
) -> list[Test]:
    passed_before = (before.get(test.id) for test in after.values() if test.outcome == SKIPPED)
    skipped = [test for test in passed_before if test and test.outcome == PASSED]
    if not gone:
        return skipped
    still_run = {test.function for test in after.values() if test.outcome != SKIPPED}
    missing = [test for test in gone if test.outcome == PASSED and test.function not in still_run]
    # Some titles hold a time or a random value. In a file that nobody edited, as many new ones take their place.
    lost, gained = Counter(test.file for test in missing), Counter(test.file for test in new)
    renamed_by_chance = {
        file
        for file in lost
        if file and edited_files is not None and file not in edited_files and gained[file] >= lost[file]
    }
    return skipped + [test for test in missing if test.file not in renamed_by_chance]


def declared_names(declared: Iterable[OutdatedTest]) -> set[str]:
    return {outdated.test.strip().removeprefix("./") for outdated in declared}


def undeclared(
    tests: Iterable[Test], declared: Sequence[OutdatedTest], files_of: Callable[[Test], Collection[str]]
) -> list[Test]:
    names = declared_names(declared)
    return [test for test in tests if not names.intersection((test.id, test.function, *files_of(test)))]


def no_longer_hold(
    tests: Iterable[Test], before: Outcomes, old_text: Outcomes | None, in_edited_file: Callable[[Test], bool]
) -> list[Test]:
    """The tests that passed before, and whose old text fails on the new code or can no longer be loaded."""
    results = old_text or {}
    broken_load = old_text is None or any(test.fails and test.id not in before for test in results.values())
    return [
        test
        for test in tests
        if test.outcome == PASSED
        and (results[test.id].fails if test.id in results else broken_load and in_edited_file(test))
    ]


def red_then_green(
    candidates: Iterable[Test], red: Outcomes, *, did_not_load: bool, is_new_or_changed: Callable[[Test], bool]
) -> list[Test]:
    """Of passing tests, those that did not pass with the tests alone.

    Where a whole file did not load, its untouched tests prove nothing: only an import made them fail.
    """
    return [
        test
        for test in candidates
        if (red[test.id].fails if test.id in red else did_not_load and is_new_or_changed(test))
    ]
