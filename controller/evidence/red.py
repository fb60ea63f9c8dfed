"""Red before green: a test that passes with the change must not pass with the tests alone."""

import posixpath
import re
from collections.abc import Sequence

from ...errors import Refusal
from ...globs import covers
from ...receipts.plan import Check
from ..text import some_of
from . import rules
from .checker import Checker, Job
from .claim import NOT_STARTED, Case, Claim, Proof
from .outcomes import PASSED, UNLOADED, Test
from .telling import exit_of
from .test_edits import TestEdits
from .trial import Trial

FOR_A_KNOWN_RUNNER = re.compile(r"\.(py|go|rs|java|kt|[cm]?[jt]sx?)$")
_INTERPRETER = re.compile(r"\w+=.*|(.*/)?(env|exec|sh|bash|python[\d.]*|node|bun|tsx|ruby|perl|make)")


def red_job(claim: Claim, case: Case, edits: TestEdits) -> Job | None:
    check, before = case.check, case.before
    known = [test for test in before.values() if test.fails and (not test.file or covers(claim.red_globs, test.file))]
    if not claim.red_globs or not (edits.changed_for_red or known or check.provided_by):
        return None
    by_file = edits.changed_for_red or all(test.outcome != UNLOADED for test in known)
    selection = edits.red_selection(known) if before and by_file else None
    return Job(check, edits.red_tree(scripts_of(check)), claim.parent, selection)


def scripts_of(check: Check) -> list[str]:
    """The files that a check runs as programs, unlike those that it only names."""
    found = []
    for command in re.split(r"[;&|\n]+", " ".join(check.argv)):
        words = [word for word in command.split() if not word.startswith("-")]
        if program := next((word for word in words if not _INTERPRETER.fullmatch(word)), None):
            found.append(posixpath.normpath(posixpath.join(check.cwd, program)))
    return found


def require_red(checker: Checker, claim: Claim, cases: Sequence[Case], edits: TestEdits, proof: Proof) -> None:
    tried: list[Trial] = []
    reporting = [case for case in cases if case.after is not None]
    for case in reporting:
        if job := case.red or red_job(claim, case, edits):
            tried.append(red := checker.on_record(job, "red"))
            if tests := _red_tests(checker, claim, case, red, edits):
                proof.red_then_green += [test.id for test in tests]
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


def _red_tests(checker: Checker, claim: Claim, case: Case, red: Trial, edits: TestEdits) -> list[Test]:
    before, after = case.before, case.after or {}
    if red.run.cut_short:
        return []

    def counts(test: Test) -> bool:
        old = before.get(test.id)
        if old and old.fails:
            return not test.file or covers(claim.red_globs, test.file)
        return not old or edits.edited_files is None or edits.in_edited_file(test)

    candidates = [test for test in after.values() if test.outcome == PASSED and counts(test)]
    if red.tests is None:  # a compiler stopped it, and counts only if it blames a changed test file
        output = (checker.outputs.find(red.run.output_id) or b"").decode(errors="replace")
        blamed = any(path.rpartition("/")[2] in output for path in edits.all_paths)
        did_not_load = blamed and not red.run.passed and red.run.status not in NOT_STARTED
    else:
        did_not_load = any(test.outcome == UNLOADED or test.id not in after for test in red.failures)

    def is_new_or_changed(test: Test) -> bool:
        own = edits.in_edited_file(test) or not test.file or covers(claim.red_globs, test.file)
        return own and (test.id not in before or edits.is_changed(test))

    found = rules.red_then_green(
        candidates, red.tests or {}, did_not_load=did_not_load, is_new_or_changed=is_new_or_changed
    )
    return found or [test for test in candidates if test.id not in before and edits.cannot_exist_alone(test)]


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
