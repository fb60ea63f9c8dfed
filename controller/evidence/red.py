"""Red before green: a test that passes with the change must not pass with the tests alone."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ...errors import Refusal
from ...globs import covers
from ..text import some_of
from .checker import Attempt, Checker, Job
from .claim import Case, Claim, Proof
from .outcomes import PASSED, UNLOADED, Test, innermost
from .reports import NOT_STARTED
from .telling import exit_of
from .test_edits import TestEdits
from .trial import Trial

FOR_A_KNOWN_RUNNER = re.compile(r"\.(py|go|rs|java|kt|[cm]?[jt]sx?)$")


def red_job(claim: Claim, case: Case, edits: TestEdits) -> Job | None:
    before = case.before
    known = [test for test in before.values() if test.fails and (not test.file or covers(claim.red_globs, test.file))]
    if not claim.red_globs or not (edits.changed_for_red or known or case.check.provided_by):
        return None
    if edits.changed_for_red:  # where the runner names no file, a known failure is most likely another's
        known = [test for test in known if test.file]
    by_file = edits.changed_for_red or all(test.outcome != UNLOADED for test in known)
    return case.side_job(edits.red_tree, edits.red_selection(known) if before and by_file else None)


def require_red(checker: Checker, claim: Claim, cases: Sequence[Case], edits: TestEdits, proof: Proof) -> None:
    tried: list[Trial] = []
    reporting = [case for case in cases if case.after is not None]
    for case in reporting:
        if job := red_job(claim, case, edits):
            tests, red = _controlled(checker, claim, case, job, edits)
            tried.append(red)
            if tests:
                new = {test.id for test in case.compared(case.after).new}
                proof.red_then_green += [test.id for test in tests]
                proof.old_in_red += sum(test.id not in new for test in tests)
                proof.runs.insert(0, red.run)
    if proof.red_then_green:
        return
    # Where a runner reports, a linter's complaint about a test file is no proof that the test ran.
    are_for_a_runner = bool(reporting) and any(map(FOR_A_KNOWN_RUNNER.search, edits.files))
    for case in (case for case in cases if case.after is None and edits.changed_for_red):
        names_a_test = any(path in word for path in edits.changed_for_red for word in case.check.argv)
        if (names_a_test or not are_for_a_runner) and (job := red_job(claim, case, edits)):
            tried.append(red := checker.on_record(job, "red"))
            if not (red.run.passed or red.run.cut_short or red.run.status in NOT_STARTED):
                proof.runs.insert(0, red.run)
                return
    raise Refusal(_why_not_red(claim, tried, edits), "red", "wrote no test that fails without the change")


def _controlled(checker: Checker, claim: Claim, case: Case, job: Job, edits: TestEdits) -> tuple[list[Test], Trial]:
    """A failure among a few tests counts only if the same few pass on the change. Else all the tests decide."""
    red = checker.on_record(job, "red")
    tests = _red_tests(checker, claim, case, red, edits)
    if not job.selection or red.run.cut_short:
        return tests, red
    passing = checker.on_record(case.side_job(claim.tree, job.selection, Attempt.SECOND), "repeat").passed_ids
    if controlled := [test for test in tests if test.id in passing]:
        return controlled, red
    now = case.compared(case.after)
    left_out = [*now.new, *(test for test in case.before.values() if test.fails and now.passes(test))]
    if tests or edits.changes_what_is_shared or any(test.id not in passing for test in left_out):
        red = checker.on_record(replace(job, selection=None), "red")
        return _red_tests(checker, claim, case, red, edits), red
    return [], red


def _red_tests(checker: Checker, claim: Claim, case: Case, red: Trial, edits: TestEdits) -> list[Test]:
    """The best witnesses that there are. Others may have failed only because they share a file or a helper."""
    if red.run.cut_short:
        return []
    now, results = case.compared(case.after), red.tests or {}
    passing = [test for test in now.after.values() if test.outcome == PASSED]
    failed = [test for test in passing if test.id in results and results[test.id].fails]
    unloaded = [test for test in passing if test.id not in results] if _did_not_load(checker, case, red, edits) else []
    new = {test.id for test in now.new}
    was_failing = {now.successors[test.id].id for test in case.before.values() if test.fails and now.passes(test)}

    def is_own(test: Test) -> bool:
        return not test.file or edits.in_edited_file(test) or covers(claim.red_globs, test.file)

    def is_changed(test: Test) -> bool:
        return test.id in case.before and edits.is_changed(test)

    witnesses = (
        [test for test in failed if test.id in new or is_changed(test) or (test.id in was_failing and is_own(test))]
        + [test for test in unloaded if test.id in new and is_own(test)]
        or [test for test in unloaded if is_changed(test)]
        # A new case within an old program, or in its data.
        or [test for test in failed if test.id not in was_failing and (is_own(test) or edits.changes_what_is_shared)]
        or [test for test in now.new if edits.cannot_exist_alone(test)]
    )
    return innermost(witnesses)


def _did_not_load(checker: Checker, case: Case, red: Trial, edits: TestEdits) -> bool:
    if red.tests is not None:  # or a crash has kept the rest from starting
        return any(test.outcome == UNLOADED or test.id not in (case.after or {}) for test in red.failures)
    # A compiler stopped it, and counts only if it blames a changed test file.
    output = (checker.outputs.find(red.run.output_id) or b"").decode(errors="replace")
    is_blamed = any(judge.path.rpartition("/")[2] in output for judge in edits.judges)
    return is_blamed and not red.run.passed and red.run.status not in NOT_STARTED


def _why_not_red(claim: Claim, tried: Sequence[Trial], edits: TestEdits) -> str:
    wanted = f"Write a test in {', '.join(claim.red_globs)} that the checks run, and that fails without the rest."
    if not edits.changed_for_red:
        return f"No test has changed, so nothing proves your change. {wanted}"
    files = some_of(edits.changed_for_red)
    if cut := next((trial.run for trial in tried if trial.run.cut_short), None):
        return f"With your tests alone ({files}), {cut.name} ended with {exit_of(cut)}, which proves nothing. {wanted}"
    if any(not trial.run.passed for trial in tried):
        return (
            f"With your tests alone ({files}) the run fails, but in no test that passes with your change. "
            f"Is your test one that the runner collects? {wanted}"
        )
    return f"The checks pass with your tests alone ({files}), so those do not prove your change. {wanted}"
