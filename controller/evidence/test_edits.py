"""What a change did to the tests: the trees with its tests alone, and with the old tests on its code."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from ...globs import covers
from ...sandbox.git.gateway import Change
from ...sandbox.git.working_copy import WorkingCopy
from .outcomes import Selection, Test
from .reports import selection_of
from .runners import RUNNERS

HOLDS_TESTS = re.compile(
    r"(^|/)(test_[^/]*|[^/]*_tests?|tests?)\.py$|_test\.go$|[.-](test|spec)(-d)?\.[cm]?[jt]sx?$"
    r"|(Test|Tests|IT)\.(java|kt|php|cs|scala|swift)$|(^|/)tests/[^/]+\.rs$|^test(-[^/]+)?\.[cm]?[jt]sx?$"
    r"|(^|/)(test[-_][^/]+|([^/]+[-_])?(unit)?tests?|[^/]+_spec)\.(c|cc|cpp|rb|exs|sh|lua|dart)$|\.(bats|t)$"
)
SERVES_TESTS = re.compile(
    r"(^|/)(tests?|spec/support|__tests__|__snapshots__|__mocks__|__fixtures__|testdata|test-data)/|(^|/)conftest\.py$|\.snap$"
)
HELPER = re.compile(r"conftest|__init__|helper|util|fixture|setup|support|common", re.IGNORECASE)
SOURCE_BYTES = 2 << 20


def is_of_tests(path: str, globs: Sequence[str]) -> bool:
    return bool(HOLDS_TESTS.search(path) or SERVES_TESTS.search(path) or covers(globs, path))


def _definition(text: str, name: str) -> str:
    """Each block that starts on a line with `name` in it: that line and all that is indented below it."""
    pattern = rf"(?m)^([ \t]*+).*(?<!\w){re.escape(name)}(?!\w).*\n(?:(?:\1[ \t)\]].*|[ \t]*)\r?\n)*"
    return "".join(match[0].rstrip() for match in re.finditer(pattern, f"{text}\n")) if name in text else ""


class _Mixed(NamedTuple):
    """A source file that holds its own tests."""

    old_code: bytes
    old_tests: bytes
    new_code: bytes
    new_tests: bytes


class TestEdits:
    def __init__(
        self, objects: WorkingCopy, parent: str, tree: str, red_globs: Sequence[str], known_files: Collection[str]
    ) -> None:
        """`known_files` are those in which a report has shown tests."""
        self._objects = objects
        self._parent = parent
        self._tree = tree
        self._red_globs = red_globs
        self._known_files = known_files
        self._changes = objects.git.changes(parent, tree)
        self._mixed = self._mixed_files()
        plain = [change for change in self._changes if change.path not in self._mixed]
        self._cases = [change for change in plain if self._holds_tests(change)]
        self._helpers = [
            change
            for change in plain
            if change not in self._cases and (SERVES_TESTS.search(change.path) or covers(red_globs, change.path))
        ]
        self.files = [*(change.path for change in self._cases), *self._edited_mixed]

    def _mixed_files(self) -> dict[str, _Mixed]:
        splitters = {c.path: r.split for c in self._changes for r in RUNNERS if r.split(c.path, b"") and not c.deleted}
        old, new = (self._objects.git.read(tree, *splitters) for tree in (self._parent, self._tree))
        parts = {
            path: (split(path, old.get(path, b"")), split(path, new.get(path, b"")))
            for path, split in splitters.items()
        }
        return {path: _Mixed(*before, *after) for path, (before, after) in parts.items() if before and after}

    @cached_property
    def _edited_mixed(self) -> dict[str, _Mixed]:
        return {path: file for path, file in self._mixed.items() if file.old_tests != file.new_tests}

    def _holds_tests(self, change: Change) -> bool:
        path = PurePosixPath(change.path)
        if change.path in self._known_files or HOLDS_TESTS.search(change.path):
            return True
        neighbours = (other for other in map(PurePosixPath, self._known_files) if other.parent == path.parent)
        among_tests = change.added and SERVES_TESTS.search(change.path) and not HELPER.search(path.name)
        return bool(among_tests) and any(other.suffix == path.suffix for other in neighbours)

    @property
    def edited_files(self) -> list[str] | None:
        """None where a helper or data file has changed, which any test may use."""
        return None if any(not change.added for change in self._helpers) else self.files

    @property
    def changed_for_red(self) -> list[str]:
        paths = [*(change.path for change in self._cases + self._helpers if not change.deleted), *self._edited_mixed]
        return [path for path in paths if covers(self._red_globs, path)]

    @property
    def all_paths(self) -> list[str]:
        return [*self.files, *(change.path for change in self._helpers)]

    @cached_property
    def _texts(self) -> tuple[dict[str, str], dict[str, str]]:
        def read(tree: str) -> dict[str, str]:
            found = self._objects.git.read(tree, *self.files, most_bytes=SOURCE_BYTES)
            return {path: data.decode(errors="replace") for path, data in found.items()}

        return read(self._parent), read(self._tree)

    def red_tree(self, check_scripts: Iterable[str]) -> str:
        """The parent with the tests alone. A script that a check runs comes too, or the red would be its absence."""
        tests = self._cases + self._helpers
        if not self._mixed and all(change in tests for change in self._changes):  # the code itself lies among tests
            tests = [change for change in tests if covers(self._red_globs, change.path)]
        scripts = [change for change in self._changes if change.added and change.path in set(check_scripts)]
        spliced = {path: file.old_code + file.new_tests for path, file in self._edited_mixed.items() if file.old_code}
        return self._objects.tree_with_files(self._objects.tree_with_changes(self._parent, tests + scripts), spliced)

    @cached_property
    def old_text_tree(self) -> str | None:
        """The new code with the old tests, or None if no old test can have been changed."""
        tests = self._cases + self._helpers
        spliced = {path: file.new_code + file.old_tests for path, file in self._edited_mixed.items() if file.old_tests}
        if not spliced and all(change.added and not change.path.endswith("conftest.py") for change in tests):
            return None
        reverted = self._objects.tree_with_changes(self._tree, [change.undone for change in tests])
        return self._objects.tree_with_files(reverted, spliced)

    @property
    def old_cases(self) -> list[str]:
        """The files of tests that were there before, and are now changed or gone."""
        return [change.path for change in self._cases if not change.added]

    @property
    def old_helpers(self) -> list[str]:
        return [change.path for change in self._helpers if not change.added]

    @property
    def removed_cases(self) -> list[str]:
        """Less those that were only moved."""
        arrived = {change.new_blob for change in self._changes if change.added}
        return [change.path for change in self._cases if change.deleted and change.old_blob not in arrived]

    def with_old_text(self, paths: Collection[str], *, keeps_new_tests: bool) -> str:
        """The new tree with these test files as they were."""
        tests = self._cases + self._helpers
        undone = [change.undone for change in tests if change.path in paths or (change.added and not keeps_new_tests)]
        return self._objects.tree_with_changes(self._tree, undone)

    def new_selection(self, also: Iterable[Test] = ()) -> Selection | None:
        return selection_of(self._texts[1], also)

    def red_selection(self, also: Iterable[Test]) -> Selection | None:
        """Everything, where a data file or helper is the only test that changed, or an old one was edited."""
        needs_all = self.edited_files is None or (self._helpers and not self._texts[1])
        return None if needs_all else self.new_selection(also)

    @property
    def old_selection(self) -> Selection | None:
        needs_all = self.edited_files is None or any(c.path.endswith("conftest.py") for c in self._helpers)
        return None if needs_all else selection_of(self._texts[0])

    def files_of(self, test: Test) -> list[str]:
        """Its own file; or, where the runner does not say, the edited test files that name it."""
        if test.file:
            return [test.file]
        name = test.short_name
        word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        return [path for texts in self._texts for path, text in texts.items() if name in text and word.search(text)]

    def in_edited_file(self, test: Test) -> bool:
        return any(path in self.files for path in self.files_of(test))

    def is_changed(self, test: Test) -> bool:
        old, new = self._texts
        return any(
            _definition(old.get(path, ""), test.short_name) != _definition(new.get(path, ""), test.short_name)
            for path in self.files_of(test)
        )

    def cannot_exist_alone(self, test: Test) -> bool:
        """True for a test inside a new source file: without the change there is no place for it."""
        return any(path in self._mixed and not self._mixed[path].old_code for path in self.files_of(test))
