"""The rules that compare each test's outcome with its outcome before. They run nothing."""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass

from ...receipts.evidence import OutdatedTest
from .outcomes import PASSED, SKIPPED, UNLOADED, Outcomes, Test

# Gives the same value for a test before and after, though its ID has changed; or None.
Key = Callable[[Test], Hashable]
_FILE_OF_A_DOCTEST = re.compile(r"(?:^| doc )(\S+?\.(?:py|rs))(?:::| - )")


@dataclass(frozen=True)
class Comparison:
    before: Outcomes
    after: Outcomes
    # By each earlier test's ID, what that test is now.
    successors: Outcomes

    @property
    def failing(self) -> list[Test]:
        """They fail, and did not before."""
        known = {now.id for _, now in self.still_failing}
        return [test for test in self.after.values() if test.fails and test.id not in known]

    @property
    def still_failing(self) -> list[tuple[Test, Test]]:
        pairs = ((self.before[name], now) for name, now in self.successors.items() if now.fails)
        return [(old, now) for old, now in pairs if old.fails]

    @property
    def silenced(self) -> list[Test]:
        """They passed or failed, and are now missing, skipped or expected to fail."""
        ran = (test for test in self.before.values() if test.outcome != SKIPPED)
        return [test for test in ran if test.id not in self.successors or self.successors[test.id].outcome == SKIPPED]

    @property
    def new(self) -> list[Test]:
        """They pass, and were not there before."""
        old = {now.id for name, now in self.successors.items() if self.before[name].outcome != UNLOADED}
        return [test for test in self.after.values() if test.outcome == PASSED and test.id not in old]

    def passes(self, earlier: Test) -> bool:
        return earlier.id in self.successors and self.successors[earlier.id].outcome == PASSED


def _case_key(test: Test) -> Hashable:
    """Parameters' IDs shift. A known failure's may only differ by an address, or it could stand for another case."""
    return re.sub(r"0x[0-9a-f]+|@[0-9a-f]+", "", test.id) if test.fails else test.function


def compare(
    before: Outcomes,
    after: Outcomes,
    *,
    moved: tuple[Key, Key] | None = None,
    may_vary: Callable[[Test], bool] = lambda _: True,
) -> Comparison:
    """Each test that has arrived can stand for one that is gone. `may_vary` is true where nobody changed a title."""

    def titled_in(test: Test) -> Hashable:
        """Some titles hold a time or a random value."""
        return test.file if test.file and not test.is_a_case else None

    successors = {name: after[name] for name in before if name in after}
    gone = [test for test in before.values() if test.id not in after and test.outcome != SKIPPED]
    arrived = {name: test for name, test in after.items() if name not in before} if gone else {}
    successors |= _mended([test for test in gone if test.fails], after, arrived.values())
    keys = [(_case_key, _case_key), (lambda test: titled_in(test) if may_vary(test) else None, titled_in)]
    for old_key, new_key in [moved, *keys] if moved else keys:
        if not (gone := [test for test in gone if test.id not in successors]):
            break
        waiting = defaultdict[Hashable, deque[Test]](deque)
        for test in arrived.values():
            waiting[new_key(test), test.outcome].append(test)
        for test in gone:
            key = old_key(test)
            if key and (alike := waiting[key, test.outcome] or waiting[key, PASSED]):
                successors[test.id] = arrived.pop(alike.popleft().id)
    return Comparison(before, after, successors)


def _mended(failures: Sequence[Test], after: Outcomes, arrived: Iterable[Test]) -> Outcomes:
    """A file that loads again, or a subtest that passes, is no longer reported. One of its tests speaks for it."""
    passing = {test.id: test for test in arrived if test.outcome == PASSED} if failures else {}
    names, by_file, found = sorted(passing), {test.file: test for test in passing.values() if test.file}, {}
    for failure in failures:
        if failure.outcome == UNLOADED:
            following = names[(at := bisect_left(names, failure.id)) : at + 1]
            now = next((passing[name] for name in following if name.startswith(failure.id)), by_file.get(failure.file))
        else:
            whole = after.get(failure.function)
            now = whole._replace(outcome=PASSED) if whole and whole.outcome != SKIPPED else None
        if now:
            found[failure.id] = now
    return found


def held_to(reference: Outcomes, earlier: Outcomes, *, is_same_command: bool) -> Outcomes:
    """A new image or command must not turn a test that passed into a known failure, or make it vanish."""
    passed = {name: test for name, test in earlier.items() if test.outcome == PASSED}
    if not is_same_command:
        return reference | {name: test for name, test in passed.items() if name in reference}
    now = compare(passed, reference)
    lost = {name: test for name, test in passed.items() if not now.passes(test)}
    loaded = {name: test for name, test in reference.items() if test.outcome != UNLOADED or name in earlier}
    return loaded | lost


def declared_names(declared: Iterable[OutdatedTest]) -> set[str]:
    return {outdated.test.strip().removeprefix("./") for outdated in declared}


def undeclared(
    tests: Iterable[Test], declared: Sequence[OutdatedTest], files_of: Callable[[Test], Collection[str]]
) -> list[Test]:
    if not (names := declared_names(declared)):
        return list(tests)
    return [
        test
        for test in tests
        if not names.intersection((test.id, test.function, *files_of(test), *_FILE_OF_A_DOCTEST.findall(test.id)))
    ]
