"""A check with no report cannot show that a test was silenced. So it runs once more, with the old tests."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from ..text import bullets
from . import rules
from .bench import Bench
from .checker import Job
from .claim import Case


def unwatched_files(case: Case, cases: Sequence[Case]) -> list[str]:
    """The old test files that have changed, that no report speaks of, and that the model has not declared."""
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
    return replace(case.job, tree=tree, attempt=int(keeps_new_tests))


def outdated_files(bench: Bench, case: Case) -> list[str]:
    """A paragraph that names the files, if they are gone or their old text no longer passes."""
    # Running these would show nothing, since they may have been taken off the runner's list too.
    if removed := [path for path in case.edits.removed_cases if path in case.unwatched]:
        return [f"You removed these test files:\n{bullets(removed[:50])}"]
    # A new test may need a changed helper, and a changed build file a new test. One failure may also be chance.
    for keeps_new_tests in (False, True):
        trial = bench.trial(old_text_job(case, keeps_new_tests=keeps_new_tests), "old_tests")
        if trial.run.passed:
            return []
    heading = f"You changed test files, and with their old text `{case.check.name}` fails on your code:"
    return [f"{heading}\n{bullets(case.unwatched[:50])}\n\n{bench.output(trial, 3000)}"]
