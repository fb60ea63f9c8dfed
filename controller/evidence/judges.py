"""Sorts the files of a change into the product, and all that judges it."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial
from pathlib import PurePosixPath

from ...globs import covers
from ...receipts.plan import Check
from ...sandbox.git.gateway import Change, Git
from . import mixed
from .steps import Steps

HOLDS_TESTS = re.compile(
    r"(^|/)(test_[^/]*|[^/]*_tests?|tests?)\.py$|_test\.go$|[.-](test|spec)(-d)?\.[cm]?[jt]sx?$"
    r"|(Test|Tests|IT)\.(java|kt|php|cs|scala|swift)$|(^|/)tests(/[^/]+)?\.rs$|^test(-[^/]+)?\.[cm]?[jt]sx?$"
    r"|(^|/)(test[-_][^/]+|([^/]+[-_])?(unit)?tests?|[^/]+_spec)\.(c|cc|cpp|rb|exs|sh|lua|dart)$|\.(bats|t)$"
)
TEST_FOLDER = re.compile(r"(?:^|.*?/)(?:tests?|spec/support|__(?:tests|snapshots|mocks|fixtures)__|test[-_]?data)/")
SERVES_TESTS = re.compile(
    r"(^|/)((conftest|sitecustomize)\.py|\.?pytest\.(ini|toml)|\.coveragerc|nextest\.toml|setupTests\.\w+"
    r"|(jest|vitest|ava|playwright)[.-](\w+\.)?(config|setup|workspace)\.\w+|\.(mocha|tap|nyc|c8)rc[\w.]*)$|\.snap$"
)
# Folders whose files are the tests', unless the product names them.
SAMPLES = re.compile(r"(^|/)(fixtures?|snapshots?|goldens?|expected|baselines?)/")
CODE = re.compile(
    r"\.(pyi?|pyx|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|c|cc|cpp|cxx|h|hh|hpp|cs|rb|php|swift|exs?|lua|dart|sh)$"
)
PROSE = re.compile(r"\.(md|rst|adoc)$")
_MANIFEST = re.compile(
    r"(^|/)(go\.(mod|sum)|pom\.xml|package\.json|(pyproject|Cargo)\.toml|setup\.cfg|tox\.ini|.*requirements.*\.txt)$"
    r"|[.-]lock(\.\w+)?$"
)
_HELPER = re.compile(r"conftest|__init__|helper|util|fixture|setup|support|common", re.IGNORECASE)
_HAS_A_TEST = re.compile(r"\bdef test|\bclass Test|TestCase\b|\bassert\b|@Test")
# These are folders of tests only where a report shows one in them. A library may offer its users a package `test`.
_MAY_BE_OF_TESTS = re.compile(r"(?:^|.*?/)(?:specs?|e2e|testing|integration)/|.*/test/(?=.*\.py$)")
SUBMODULE = "160000"
WHOLE_FILES = 1 << 30


def is_of_tests(path: str, globs: Sequence[str] = ()) -> bool:
    """By its name alone."""
    return bool(HOLDS_TESTS.search(path) or TEST_FOLDER.match(path) or SERVES_TESTS.search(path) or covers(globs, path))


def _may_be_a_sample(path: str) -> bool:
    return bool(SAMPLES.search(path)) or not (CODE.search(path) or PROSE.search(path) or _MANIFEST.search(path))


class Role(Enum):
    # It holds tests.
    CASES = auto()
    # Any test may use it: a helper, data, a runner's settings.
    SERVES = auto()
    # It says what a check runs.
    STEPS = auto()


@dataclass(frozen=True)
class Judge:
    """A changed file that judges the product."""

    change: Change
    role: Role
    # For a file that holds product too. Its first text gives the product, and its second the tests.
    splice: mixed.Splice | None = None
    # True where only its use says that it is no part of the product.
    is_by_use: bool = False

    @property
    def path(self) -> str:
        return self.change.path


class SortedChange:
    def __init__(
        self, git: Git, old: str, new: str, checks: Sequence[Check], globs: Sequence[str], reported: Collection[str]
    ) -> None:
        """`globs` are said to cover tests, and a report has shown tests in each file that is `reported`."""
        self._git = git
        self._trees = (old, new)
        self._steps = Steps(git, (old, new), checks)
        self._globs = globs
        self._reported = reported
        self.changes = [one for one in git.changes(old, new) if SUBMODULE not in (one.old_mode, one.new_mode)]
        self._texts: dict[str, tuple[str, str]] = {}
        self._load([change.path for change in self.changes if CODE.search(change.path)])
        by_name = {change.path: self._by_name(change) for change in self.changes}
        by_name |= dict.fromkeys(self._imported_by_the_product(by_name))
        self.judges = [judge for judge in by_name.values() if judge]
        self.judges += self._by_use([change for change in self.changes if not by_name[change.path]])

    def _load(self, paths: Sequence[str]) -> None:
        for at in range(0, len(paths), 500):
            old, new = (self._git.read(tree, *paths[at : at + 500], most_bytes=WHOLE_FILES) for tree in self._trees)
            for path in paths[at : at + 500]:
                before, after = (side.get(path, b"").decode(errors="surrogateescape") for side in (old, new))
                self._texts[path] = (before, after)

    def texts(self, path: str) -> tuple[str, str]:
        """The old and the new."""
        if path not in self._texts:
            self._load([path])
        return self._texts[path]

    @cached_property
    def product(self) -> list[Change]:
        wholly_judges = {judge.path for judge in self.judges if not judge.splice}
        return [change for change in self.changes if change.path not in wholly_judges]

    def _by_name(self, change: Change) -> Judge | None:
        path, name = change.path, posixpath.basename(change.path)
        is_edited = not (change.added or change.deleted)
        if self._holds_tests(change):
            return Judge(change, Role.CASES)
        if path in self._steps and (is_edited or not self._serves(path)):
            if name == "package.json":
                return self._if_it_judges(change, Role.STEPS, mixed.package_json) if is_edited else None
            splice = partial(mixed.steps, product_names=self._names_that_came_or_went)
            return self._if_it_judges(change, Role.STEPS, splice) if is_edited else Judge(change, Role.STEPS)
        if self._serves(path):
            return Judge(change, Role.SERVES)
        if (own := mixed.splice_for(name)) and (is_edited or own is mixed.rust):
            old, new = self.texts(path)
            # Rust's examples cannot be run by name.
            is_cases = own is mixed.python or (own is mixed.rust and mixed.rust_examples(old, new) == old)
            return self._if_it_judges(change, Role.CASES if is_cases else Role.SERVES, own)
        return None

    def _imported_by_the_product(self, by_name: dict[str, Judge | None]) -> Iterator[str]:
        """New files that are named or placed like tests, and that the product has come to use."""
        product = [self.texts(path) for path, judge in by_name.items() if not judge and CODE.search(path)]
        for judge in filter(None, by_name.values()):
            path = PurePosixPath(judge.path)
            if judge.change.added and CODE.search(path.name) and not (judge.splice or covers(self._globs, judge.path)):
                folder = rf"{re.escape(path.parent.name)}(\W| import )" if TEST_FOLDER.match(judge.path) else ""
                name = re.compile(rf"\b{folder}{re.escape(path.stem)}\b")
                if any(path.stem in new and name.search(new) and not name.search(old) for old, new in product):
                    yield judge.path

    def _if_it_judges(self, change: Change, role: Role, splice: mixed.Splice) -> Judge | None:
        old, new = self.texts(change.path)
        return Judge(change, role, splice) if splice(new, old) != splice(new, new) else None

    def _holds_tests(self, change: Change) -> bool:
        path = PurePosixPath(change.path)
        if change.path in self._reported:
            return True
        if HOLDS_TESTS.search(change.path):  # but `ab_test.py` may be what a project is for
            is_doubtful = path.suffix in (".py", ".java") and not path.name.startswith("test")
            is_placed = TEST_FOLDER.match(change.path) or covers(self._globs, change.path)
            return not is_doubtful or bool(is_placed or _HAS_A_TEST.search("".join(self.texts(change.path))))
        is_beside_its_like = (path.parent, path.suffix) in self._reported_places
        return is_beside_its_like and change.added and self._serves(change.path) and not _HELPER.search(path.name)

    @cached_property
    def _reported_places(self) -> set[tuple[PurePosixPath, str]]:
        return {(path.parent, path.suffix) for path in map(PurePosixPath, self._reported)}

    def _serves(self, path: str) -> bool:
        doubtful = _MAY_BE_OF_TESTS.match(path) if self._reported else None
        if doubtful and any(file.startswith(doubtful[0]) for file in self._reported):
            return True
        if (folder := TEST_FOLDER.match(path)) and not (doubtful and doubtful[0] == folder[0]):
            return True
        # A row's `tests` may name a Rust source file for the tests within it.
        is_said_to = covers(self._globs, path) and not (path.endswith(".rs") or self._has_doctests(path))
        return is_said_to or bool(SERVES_TESTS.search(path))

    def _has_doctests(self, path: str) -> bool:
        return path.endswith(".py") and ">>>" in "".join(self.texts(path))

    def are_used_by_other_tests(self, paths: Sequence[str]) -> bool:
        """Whether another old file of tests imports one of these, by its name."""
        stems = [(PurePosixPath(path).stem, path) for path in paths]
        own = {f"/{stem}" if re.search(r"[jt]sx?$", path) else stem: path for stem, path in stems}
        found = self._git.mentions(self._trees[0], own) if own else ()
        return any(path != own.get(name) and CODE.search(path) and is_of_tests(path) for path, name in found)

    @cached_property
    def _names_that_came_or_went(self) -> set[str]:
        paths = [PurePosixPath(one.path) for one in self.changes if one.added or one.deleted]
        own = [path for path in paths if not is_of_tests(str(path), self._globs)]
        return {path.stem if CODE.search(path.name) else path.parent.name for path in own} - {""}

    def _by_use(self, changes: Sequence[Change]) -> list[Judge]:
        """Old data is the tests' if they name it or its folder, and the product does not."""
        data = [one for one in changes if not one.added and _may_be_a_sample(one.path)]
        names = {one.path: one.path.split("/")[::-1][:2] for one in data}
        code = [one.path for one in changes if one.path not in names] + [one.path for one in self.judges if one.splice]
        if not data or not any(map(CODE.search, code)):  # then the data is what is being judged
            return []
        named_by: dict[str, set[str]] = {}
        for path, name in self._git.mentions(self._trees[0], {name for some in names.values() for name in some}):
            if CODE.search(path) and path not in names:
                is_a_judge = is_of_tests(path, self._globs) or path in self._reported or path in self._steps
                named_by.setdefault(name, set()).add("tests" if is_a_judge else "product")

        def is_the_tests(path: str) -> bool:
            file, folder = (named_by.get(name, set()) for name in [*names[path], ""][:2])
            if SAMPLES.search(path):  # either name alone may be an everyday word
                return "product" not in file & folder
            return (file or folder) == {"tests"}

        return [Judge(change, Role.SERVES, is_by_use=True) for change in data if is_the_tests(change.path)]
