"""No old test may be removed, skipped or made false unless the model declares it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from ..text import bullets
from . import rules
from .checker import Attempt, Checker, Job
from .claim import Case, CheckFailed, Proof, output_of
from .outcomes import PASSED
from .telling import failing_tests, named

DECLARE = (
    "If your change broke them, fix it. If the task itself removes them or makes them false, call finish with "
    '`outdated_tests`: [{"test": an ID as listed, or a test file\'s path for all in it, "why": the reason}].'
)


def require_old_tests(checker: Checker, cases: Sequence[Case], proof: Proof) -> None:
    if paragraphs := [paragraph for case in cases for paragraph in _outdated(checker, case)]:
        raise CheckFailed("\n\n".join([*paragraphs, DECLARE]), proof.runs[0], "silenced an old test or made it false")


def _outdated(checker: Checker, case: Case) -> list[str]:
    """Paragraphs that name the old tests which no longer hold, and which the model has not declared."""
    if case.unwatched:
        return outdated_files(checker, case)
    edits, paragraphs = case.edits, []
    silenced = rules.compare(case.before, case.after or {}, edits.edited_files).silenced
    if missing := rules.undeclared(silenced, case.declared, edits.files_of):
        paragraphs.append(
            f"These tests passed before, and are now missing or skipped:\n{named(missing, edits.files_of)}"
        )
    if not (case.old_text and case.reference):
        return paragraphs
    listed = {test.id for test in silenced}
    suspects = [test for test in case.before.values() if test.id not in listed]
    for attempt in (Attempt.FIRST, Attempt.SECOND):  # one failure may be chance
        trial = checker.on_record(replace(case.old_text, attempt=attempt), "old_tests")
        broken = rules.no_longer_hold(suspects, case.before, trial.tests, edits.in_edited_file)
        if not (suspects := rules.undeclared(broken, case.declared, edits.files_of)):
            return paragraphs
    if case.old_text.selection:  # some tests pass only after others, whatever the code
        control = checker.on_record(replace(case.old_text, tree=case.reference.run.tree), "old_tests").tests or {}
        suspects = [test for test in suspects if test.id in control and control[test.id].outcome == PASSED]
    if suspects:
        why = failing_tests(trial.failures[:3], 3000) or output_of(checker, trial, 3000)
        names = named(suspects, edits.files_of)
        paragraphs.append(f"You changed test files, and these tests' old text fails on your code:\n{names}\n\n{why}")
    return paragraphs


def unwatched_files(case: Case, cases: Sequence[Case]) -> list[str]:
    """The old test files that have changed, that no report speaks of, and that the model has not declared.

    A check with no report cannot show that a test was silenced, so it runs once more with their old text.
    """
    if not case.reference or case.reference.tests is not None or not case.reference.run.passed:
        return []
    if not (case.edits.old_cases or case.edits.old_helpers):
        return []
    reported = [test for other in cases for test in other.before.values()]
    watched = {path for test in reported for path in case.edits.files_of(test)}
    # A runner that reports has its own run with the old tests, which covers the helpers in its language.
    languages = {PurePosixPath(path).suffix for path in watched}
    helpers = [path for path in case.edits.old_helpers if PurePosixPath(path).suffix not in languages]
    spoken_for = watched | rules.declared_names(case.declared)
    return [path for path in case.edits.old_cases + helpers if path not in spoken_for]


def old_text_job(case: Case, *, keeps_new_tests: bool = False) -> Job:
    tree = case.edits.with_old_text(case.unwatched, keeps_new_tests=keeps_new_tests)
    return replace(case.job, tree=tree, attempt=Attempt.SECOND if keeps_new_tests else Attempt.FIRST)


def outdated_files(checker: Checker, case: Case) -> list[str]:
    """A paragraph that names the files, if they are gone or their old text no longer passes."""
    # Running these would show nothing, since they may have been taken off the runner's list too.
    if removed := [path for path in case.edits.removed_cases if path in case.unwatched]:
        return [f"You removed these test files:\n{bullets(removed[:50])}"]
    # A new test may need a changed helper, and a changed build file a new test. One failure may also be chance.
    for keeps_new_tests in (False, True):
        trial = checker.on_record(old_text_job(case, keeps_new_tests=keeps_new_tests), "old_tests")
        if trial.run.passed:
            return []
    heading = f"You changed test files, and with their old text `{case.check.name}` fails on your code:"
    return [f"{heading}\n{bullets(case.unwatched[:50])}\n\n{output_of(checker, trial, 3000)}"]
