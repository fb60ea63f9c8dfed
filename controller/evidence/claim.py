"""What is to be proved, and what a proof or its failure holds."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ...errors import Refusal
from ...receipts.evidence import CheckRun, OldTests, OutdatedTest, TestEvidence
from ...receipts.plan import Check
from ..text import plural, preview
from .checker import Attempt, Checker, Job
from .outcomes import Outcomes, Selection, Test
from .rules import Comparison, compare, undeclared
from .telling import command_of, exit_of, failing_tests
from .test_edits import NEW, OLD, TestEdits
from .trial import Trial

MOST_LISTED = 100


@dataclass(frozen=True)
class Reference:
    """The run whose outcomes a check must keep, and the tests that commits have declared outdated since."""

    job: Job
    declared: Sequence[OutdatedTest] = ()
    # Commits before it, whose tests must hold too in the text that they had then.
    earlier: Sequence["Reference"] = ()


@dataclass(frozen=True)
class Claim:
    """That these checks hold on `tree`, which was made from the commit `parent`."""

    checks: Sequence[Check]
    parent: str
    tree: str
    # A check that a row has yet to provide has none.
    references: Mapping[str, Reference]
    # The test files that must fail without the rest of the change.
    red_globs: Sequence[str] = ()
    declared: Sequence[OutdatedTest] = ()

    def green_job(self, check: Check) -> Job:
        return Job(check, self.tree, self.parent)

    @property
    def trees(self) -> list[str]:
        references = (one for latest in self.references.values() for one in (latest, *latest.earlier))
        return [self.tree, *(reference.job.tree for reference in references)]


@dataclass
class Proof:
    runs: list[CheckRun] = field(default_factory=list)
    passed: set[str] = field(default_factory=set)
    red_then_green: list[str] = field(default_factory=list)
    old_in_red: int = 0
    old_tests: OldTests = "kept"
    known_failures: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)

    def evidence(self, declared: Sequence[OutdatedTest]) -> TestEvidence | None:
        if not declared and all(run.tests is None for run in self.runs):
            return None
        lists = {
            name: list(dict.fromkeys(getattr(self, name))) for name in ("red_then_green", "known_failures", "flaky")
        }
        return TestEvidence.model_validate(
            {name: [test[:300] for test in tests[:MOST_LISTED]] for name, tests in lists.items()}
            | {"passed": len(self.passed), "outdated": declared}
            | {"old_in_red": self.old_in_red, "old_tests": self.old_tests}
            | {"omitted": {name: len(tests) - MOST_LISTED for name, tests in lists.items() if tests[MOST_LISTED:]}}
        )


class CheckFailed(Refusal):
    def __init__(self, text: str, run: CheckRun, reason: str = "") -> None:
        super().__init__(text, "check", reason or f"failed the check {run.name}")
        self.runs = [run]


def output_of(checker: Checker, trial: Trial, most: int) -> str:
    return preview(checker.outputs, checker.outputs.find(trial.run.output_id) or b"", most)


def check_failed(checker: Checker, job: Job, trial: Trial, what: str = "") -> CheckFailed:
    """The run is forgotten, so that asking again runs it again."""
    checker.forget(job)
    said, output = what or f"failed with {exit_of(trial.run)}", output_of(checker, trial, checker.output_chars // 2)
    return CheckFailed(f"{command_of(trial.run)} {said}.\n{output}".rstrip(), trial.run)


def failure_of_tests(checker: Checker, job: Job, trial: Trial, tests: Sequence[Test], remark: str = "") -> CheckFailed:
    checker.forget(job)
    heading = f"{command_of(trial.run)}: {plural(len(tests), 'test')} failed{remark}."
    whole = f"[the whole output has output id: {trial.run.output_id}]"
    return CheckFailed(f"{heading}\n\n{failing_tests(tests, checker.output_chars // 2)}\n{whole}", trial.run)


@dataclass
class Case:
    """One check within a claim, beside one reference."""

    check: Check
    job: Job
    reference: Trial | None
    declared: Sequence[OutdatedTest]
    # What has happened to the tests since the reference, which may be several commits back.
    edits: TestEdits
    before: Outcomes
    after: Outcomes | None = None
    # The same check beside the references before this one.
    earlier: Sequence["Case"] = ()

    def side_job(self, tree: str, selection: Selection | None, attempt: Attempt = Attempt.FIRST) -> Job:
        return replace(self.job, tree=tree, selection=selection, attempt=attempt, serves=self.job.tree)

    def compared(self, after: Outcomes | None, varying: Collection[str] = ()) -> Comparison:
        """With a run on the change. `varying` are the IDs that have been seen to change with no change of text."""
        edits = self.edits

        def may_vary(test: Test) -> bool:
            is_untouched = not (edits.reaches_all_tests or edits.in_edited_file(test))
            return is_untouched or test.id in varying

        moved = partial(edits.fingerprint, side=OLD), partial(edits.fingerprint, side=NEW)
        return compare(self.before, after or {}, moved=moved, may_vary=may_vary)

    def undeclared(self, tests: Iterable[Test]) -> list[Test]:
        return undeclared(tests, self.declared, self.edits.files_of)
