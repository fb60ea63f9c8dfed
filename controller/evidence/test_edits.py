"""What a change did to the tests: the trees with its tests alone, and with the old tests on its product."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cached_property
from pathlib import PurePosixPath

from ...globs import covers
from ...receipts.evidence import OldTests
from ...receipts.plan import Check
from ...sandbox.git.working_copy import WorkingCopy
from .definitions import SHARES_A_PROCESS, acts_on_loading, definitions
from .judges import PROSE, Judge, Role, SortedChange
from .outcomes import Selection, Test
from .reports import selection_of

OLD, NEW = 0, 1
_LOADED_UNASKED = re.compile(r"conftest|sitecustomize|__mocks__|config|setup|pytest|\.\w+rc(\.\w+)?$")
_GO_TEST_OR_IMPORT = re.compile(r"(?ms)^func (Test|Example|Benchmark|Fuzz).*?^}|^import \(.*?\)|^(import|//)[^\n]*")
# Where one file that does not compile keeps the others from running.
_BUILT_TOGETHER = re.compile(r"\.(go|rs|java|kt|c|cc|cpp|h)$")


class TestEdits:
    def __init__(
        self,
        objects: WorkingCopy,
        parent: str,
        tree: str,
        *,
        checks: Sequence[Check],
        red_globs: Sequence[str],
        reported: Collection[Test],
    ) -> None:
        """`reported` are the tests that reports have shown before the change."""
        self._objects = objects
        self._parent = parent
        self._tree = tree
        self._red_globs = red_globs
        self._reported = reported
        files = {test.file for test in reported if test.file}
        self._change = SortedChange(objects.git, parent, tree, checks, red_globs, files)
        self.judges = self._change.judges
        self.old_judges = [judge for judge in self.judges if not judge.change.added]
        self.product = [change.path for change in self._change.product]
        # The changed files that hold tests.
        self.files = {judge.path for judge in self.judges if judge.role == Role.CASES}

    @property
    def is_only_prose(self) -> bool:
        return not self.judges and all(map(PROSE.search, self.product))

    @cached_property
    def watched(self) -> set[str]:
        """The files of which a report tells."""
        return {path for test in self._reported for path in self.files_of(test)}

    @cached_property
    def changes_what_is_shared(self) -> bool:
        return any(judge.role == Role.SERVES for judge in self.judges)

    @cached_property
    def reaches_all_tests(self) -> bool:
        """Whether a test in a file that did not change may now be judged in another way."""
        if any(judge.role != Role.CASES for judge in self.old_judges):
            return True
        if any(judge.role == Role.SERVES and _LOADED_UNASKED.search(judge.path) for judge in self.judges):
            return True
        whole_files = [judge.path for judge in self.old_judges if not judge.splice]
        if not self.watched.issuperset(whole_files) or any(map(self._changes_a_go_helper, whole_files)):
            return True
        if self._change.are_used_by_other_tests([path for path in whole_files if not path.endswith(".go")]):
            return True
        new_modules = [change.path for change in self._change.product if change.added and change.path.endswith(".py")]
        loaded = [judge.path for judge in self.judges if not judge.splice] + new_modules
        return any(acts_on_loading(*self._change.texts(path)) for path in loaded if SHARES_A_PROCESS.search(path))

    def _changes_a_go_helper(self, path: str) -> bool:
        """A package's test files use each other's functions and variables with no import."""
        if not path.endswith(".go"):
            return False
        old, new = (_GO_TEST_OR_IMPORT.sub("", text).split("\n") for text in self._change.texts(path))
        return bool(set(old) - set(new))

    @cached_property
    def old_tests(self) -> OldTests:
        def loses_a_line(judge: Judge) -> bool:
            old, new = self._change.texts(judge.path)
            if judge.splice:
                old, new = judge.splice(new, old), judge.splice(new, new)
            return bool(Counter(old.split("\n")) - Counter(new.split("\n")))

        return "rewritten" if any(map(loses_a_line, self.old_judges)) else "extended" if self.old_judges else "kept"

    # The trees.

    def _with_judges_of(self, side: int, judges: Iterable[Judge]) -> str:
        """These judges as they are on one side, in the tree of the other."""
        whole, spliced = [], {}
        for judge in judges:
            if not judge.splice:
                whole.append(judge.change if side == NEW else judge.change.undone)
            elif not judge.change.deleted and (side == OLD or not judge.change.added):
                texts = self._change.texts(judge.path)
                spliced[judge.path] = judge.splice(texts[1 - side], texts[side]).encode(errors="surrogateescape")
        tree = self._objects.tree_with_changes(self._parent if side == NEW else self._tree, whole)
        return self._objects.tree_with_files(tree, spliced)

    def with_old(self, paths: Collection[str]) -> str:
        """The new tree, with these judges as they were."""
        return self._with_judges_of(OLD, (judge for judge in self.judges if judge.path in paths))

    @cached_property
    def new_files(self) -> list[str]:
        return [judge.path for judge in self.judges if judge.change.added and judge.role != Role.STEPS]

    def old_tests_tree(self, declared: Collection[str] = ()) -> str:
        """The new product under all that judged the old, less the files that are declared outdated."""
        stay = [judge for judge in self.old_judges if judge.path in declared]
        needs_new_files = any(judge.role == Role.STEPS or _BUILT_TOGETHER.search(judge.path) for judge in stay)
        paths = {*(judge.path for judge in self.old_judges), *(() if needs_new_files else self.new_files)}
        return self.with_old(paths.difference(declared))

    @cached_property
    def red_tree(self) -> str:
        """The old product under the new tests."""
        if not self.product:  # the code itself lies among tests
            return self._with_judges_of(NEW, (one for one in self.judges if covers(self._red_globs, one.path)))
        stems = {PurePosixPath(path).stem for path in self.files}

        def belongs(judge: Judge) -> bool:
            """A changed script may be the product itself, unless it has come to name a test."""
            if judge.role != Role.STEPS:
                return not judge.is_by_use
            old, new = self._change.texts(judge.path)
            return judge.change.added or any(new.count(stem) > old.count(stem) for stem in stems)

        return self._with_judges_of(NEW, filter(belongs, self.judges))

    @property
    def changed_for_red(self) -> list[str]:
        return [one.path for one in self.judges if not one.change.deleted and covers(self._red_globs, one.path)]

    @property
    def removed_files(self) -> list[str]:
        """Those that held tests, and were not only moved."""
        arrived = {change.new_blob for change in self._change.changes if change.added}
        gone = (judge.change for judge in self.judges if judge.role == Role.CASES and judge.change.deleted)
        return [change.path for change in gone if change.old_blob not in arrived]

    # The few tests to run. None means all.

    def _sources(self, side: int) -> dict[str, str]:
        return {path: text for path in sorted(self.files) if (text := self._change.texts(path)[side])}

    def new_selection(self, also: Iterable[Test] = ()) -> Selection | None:
        return selection_of(self._sources(NEW), also)

    def red_selection(self, also: Iterable[Test]) -> Selection | None:
        return None if self.changes_what_is_shared and not self._sources(NEW) else self.new_selection(also)

    @property
    def needs_old_tests(self) -> bool:
        return self.reaches_all_tests or bool(self._sources(OLD))

    @property
    def old_selection(self) -> Selection | None:
        return None if self.reaches_all_tests else selection_of(self._sources(OLD))

    # Single tests.

    @cached_property
    def _definitions(self) -> list[dict[str, dict[str, str]]]:
        """On each side, for each name, its text in each changed file."""
        sides: list[dict[str, dict[str, str]]] = [{}, {}]
        for side, by_name in enumerate(sides):
            for path, text in self._sources(side).items():
                for name, definition in definitions(text).items():
                    by_name.setdefault(name, {})[path] = definition
        return sides

    def _texts_of(self, test: Test, side: int) -> dict[str, str]:
        found = self._definitions[side].get(test.short_name, {})
        if test.file:
            return {test.file: found[test.file]} if test.file in found else {}
        # Where the ID names a class, a function of that name in another class is another test.
        return {
            path: text
            for path, text in found.items()
            if not path.endswith((".java", ".kt")) or PurePosixPath(path).stem in re.split(r"\W", test.id)
        }

    def files_of(self, test: Test) -> list[str]:
        """Its own file; or, where the runner does not say, the changed files that define it."""
        return [test.file] if test.file else list(self._texts_of(test, OLD) | self._texts_of(test, NEW))

    def in_edited_file(self, test: Test) -> bool:
        return any(path in self.files for path in self.files_of(test))

    def is_changed(self, test: Test) -> bool:
        return self._texts_of(test, OLD) != self._texts_of(test, NEW)

    def fingerprint(self, test: Test, side: int) -> Hashable:
        """What a test keeps when it is moved or renamed. None if its text is not at hand."""
        parameters = test.id.removeprefix(test.function)
        if texts := self._texts_of(test, side):
            return parameters, *sorted(texts.values())
        whole = self._change.texts(test.file)[side] if test.file in self.files else ""
        return (parameters, test.short_name, whole) if whole else None

    @cached_property
    def _sources_that_came_or_went(self) -> set[str]:
        return {one.path for one in self.judges if one.splice and (one.change.added or one.change.deleted)}

    def cannot_exist_alone(self, test: Test) -> bool:
        """True for a test inside a source file that only one side has: the other has no place for it."""
        return bool(self._sources_that_came_or_went.intersection(self.files_of(test)))
