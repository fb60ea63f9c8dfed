"""No old test may be removed, skipped, rewritten or made false unless that is declared."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from ..text import bullets, plural, some_of
from . import rules
from .checker import Attempt, Checker, Job
from .claim import Case, CheckFailed, Proof, output_of
from .judges import Role
from .outcomes import PASSED, SKIPPED, Test
from .telling import failing_tests, named
from .trial import Trial

DECLARE = (
    "If your change broke them, fix it. If the task itself removes them or makes them false, call finish with "
    '`outdated_tests`: [{"test": an ID as listed, or a file\'s path for all in it, "why": the reason}].'
)


def require_old_tests(checker: Checker, cases: Sequence[Case], proof: Proof) -> None:
    paragraphs: list[str] = []
    for latest in cases:
        for case in (latest, *latest.earlier):
            case.after = latest.after
            if found := [*_outdated_tests(checker, case, case is latest), *_outdated_files(checker, case)]:
                paragraphs += found
                break
    if paragraphs:
        text = "\n\n".join([*dict.fromkeys(paragraphs), DECLARE])
        raise CheckFailed(text, proof.runs[0], "silenced an old test or made it false")


def first_jobs(case: Case) -> Iterator[Job]:
    """The runs that `require_old_tests` will want if all is well."""
    if case.before and case.edits.needs_old_tests:
        yield _old_tests_job(case)
    if unwatched := _unwatched_files(case):
        yield _old_files_job(case, unwatched)


# Tests that a report tells of.


def _old_tests_job(case: Case) -> Job:
    return case.side_job(case.edits.old_tests_tree(), case.edits.old_selection)


def _outdated_tests(checker: Checker, case: Case, is_latest: bool) -> Iterator[str]:
    edits, varying = case.edits, set[str]()
    if case.reference and case.reference.is_blind and case.after is not None and edits.old_judges:
        # Nothing says what passed before, so all that the old tests hold must pass now.
        tree = edits.old_tests_tree(rules.declared_names(case.declared))
        if (tests := checker.on_record(case.side_job(tree, None), "old_tests").tests) is None:
            files = bullets(judge.path for judge in edits.old_judges[:50])
            yield f"The tests have never run to their end in their old text, so nothing vouches for:\n{files}"
            return
        case.before = {name: test._replace(outcome=PASSED) for name, test in tests.items() if test.outcome != SKIPPED}
    if runs := bool(case.before) and edits.needs_old_tests:
        trial = checker.on_record(_old_tests_job(case), "old_tests")
        shown = rules.compare(case.before, trial.tests or {}).successors
        varying = {name for name, test in shown.items() if test.id != name}
    now = case.compared(case.after, varying)
    if is_latest and (missing := case.undeclared(now.silenced)):
        yield f"These tests ran before, and are now missing or skipped:\n{named(missing, edits.files_of)}"
    if not runs:
        return
    told = {test.id for test in now.silenced} if is_latest else set()
    held = [one for one in case.before.values() if one.id not in told and (one.outcome == PASSED or now.passes(one))]
    held = [test for test in held if test.outcome != SKIPPED and not edits.cannot_exist_alone(test)]
    broken, trial = _broken(checker, case, case.undeclared(held))
    if broken:
        yield _told_of(checker, case, broken, trial)


def _told_of(checker: Checker, case: Case, broken: Sequence[Test], trial: Trial) -> str:
    others, edits = case.before.keys() - {test.id for test in broken}, case.edits
    why = failing_tests([test for test in trial.failures if test.id not in others][:3], 3000)
    why = why or output_of(checker, trial, 3000)
    unrun = [test for test in broken if test.id not in (trial.tests or {})]
    declared = rules.declared_names(case.declared)
    files = [judge.path for judge in edits.old_judges if judge.path not in declared]
    if len(unrun) == len(broken) > 1 and files:  # a declaration for each test would only be noise
        blamed = (path for path in (*files, *edits.new_files) if PurePosixPath(path).stem in why)
        files = [path for path in blamed if path not in declared] or files
        heading = f"With the old text of these files, {plural(len(unrun), 'test')} cannot be built or loaded:"
        return f"{heading}\n{bullets(files[:50])}\n\n{why}"
    changed = some_of([judge.path for judge in edits.judges], 10)
    heading = f"You changed {changed}, and these tests' old text fails on your code:"
    return f"{heading}\n{named(broken, edits.files_of)}\n\n{why}"


def _broken(checker: Checker, case: Case, held: list[Test]) -> tuple[list[Test], Trial]:
    """Of tests that ought to hold, those that do not under the old judges; and the run that shows it."""

    def failing_in(job: Job, tests: Sequence[Test]) -> tuple[list[Test], Trial]:
        trial = checker.on_record(job, "old_tests")
        results = rules.compare(case.before, trial.tests or {})
        due = [one for one in tests if not job.selection or one.id in results.after or case.edits.in_edited_file(one)]
        return [test for test in due if not results.passes(test)], trial

    job = _old_tests_job(case)
    broken, trial = failing_in(job, held)
    declared = rules.declared_names(case.declared)
    if broken and (tree := case.edits.old_tests_tree(declared)) != job.tree:
        broken, trial = failing_in(job := replace(job, tree=tree), broken)
    if broken and job.selection and case.reference:
        # Some tests pass only after others, whatever the code.
        control = replace(job, tree=case.reference.run.tree)
        if any(test.fails for test in broken) or failing_in(control, broken)[0]:
            broken, trial = failing_in(job := replace(job, selection=None), broken)
    if any(test.id in (trial.tests or {}) for test in broken):  # one failure may be chance
        broken, trial = failing_in(replace(job, attempt=Attempt.SECOND), broken)
    return broken, trial


# Files that no report tells of. Only the exit status can vouch for them.


def _unwatched_files(case: Case) -> list[str]:
    edits, declared = case.edits, rules.declared_names(case.declared)
    judges = [judge for judge in edits.old_judges if judge.path not in declared]
    if not case.reference or not judges:
        return []
    if case.before or (case.reference.is_blind and case.after is not None):
        judges = [one for one in judges if one.role == Role.STEPS or (one.role == Role.CASES and not one.splice)]
    # A runner that reports has its own run with the old tests, which covers the helpers in its language.
    languages = {PurePosixPath(path).suffix for path in edits.watched}
    covered = {one.path for one in judges if one.role == Role.SERVES and PurePosixPath(one.path).suffix in languages}
    return [judge.path for judge in judges if judge.path not in edits.watched and judge.path not in covered]


def _old_files_job(case: Case, unwatched: Sequence[str]) -> Job:
    """Where the check reports, this is most often the run of its old tests."""
    if case.before:
        return case.side_job(case.edits.old_tests_tree(rules.declared_names(case.declared)), None)
    return case.side_job(case.edits.with_old({*unwatched, *case.edits.new_files}), None)


def _outdated_files(checker: Checker, case: Case) -> Iterator[str]:
    if not (unwatched := _unwatched_files(case)):
        return
    # Running these would show nothing, if the runner finds its files by their names.
    if removed := [path for path in case.edits.removed_files if path in unwatched]:
        yield f"You removed these test files:\n{bullets(removed[:50])}"
        return
    # A changed list, or a threshold of coverage, may need the new tests. One failure may also be chance.
    with_new_tests = case.side_job(case.edits.with_old(set(unwatched)), None, Attempt.SECOND)
    for job in (_old_files_job(case, unwatched), with_new_tests):
        if (trial := checker.on_record(job, "old_tests")).run.steps_passed:
            return
    heading = f"You changed these files, and with their old text `{case.check.name}` fails on your code:"
    yield f"{heading}\n{bullets(unwatched[:50])}\n\n{output_of(checker, trial, 3000)}"
