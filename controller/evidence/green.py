"""The whole run: every step and test that passed must still pass, and each new test must pass every time."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..text import some_of
from . import rules
from .causes import new_causes
from .checker import Attempt, Checker, Job
from .claim import Case, CheckFailed, Proof, check_failed, failure_of_tests
from .outcomes import PASSED, UNLOADED, Test, innermost
from .reports import selection_of
from .telling import exit_of
from .trial import Trial, trial_of

REPEATS = (Attempt.SECOND, Attempt.THIRD)


def require_green(checker: Checker, cases: Sequence[Case], proof: Proof) -> None:
    failures = []
    for case in cases:
        try:
            case.after = _green(checker, case, proof).tests
        except CheckFailed as failure:
            failures.append(failure)
    if failures:
        whole = CheckFailed("\n\n".join(failure.text for failure in failures), failures[0].runs[0])
        whole.runs = [run for failure in failures for run in failure.runs]
        raise whole


def _green(checker: Checker, case: Case, proof: Proof) -> Trial:
    job, trial = case.job, checker.on_record(case.job, "green")
    had_passing_tests = any(test.outcome == PASSED for test in case.before.values())
    if trial.tests is None:
        if not trial.run.passed or had_passing_tests:
            raise check_failed(checker, job, trial, "ran no test, though it did before" if trial.run.passed else "")
    else:
        if failing := case.compared(trial.tests).failing:
            trial = _despite_flaky_tests(checker, case, trial, failing, proof)
        if trial.failures and not trial.passed_ids:
            raise failure_of_tests(checker, job, trial, trial.failures, ", and none passed")
        has_no_tests_yet = case.reference and case.reference.can_run and not case.before and not trial.tests
        if not (_steps_passed(case, trial) or has_no_tests_yet):
            raise check_failed(checker, job, trial)
        if had_passing_tests and not trial.passed_ids and not case.undeclared(case.before.values()):
            raise check_failed(checker, job, trial, "has no test left to run, so it proves nothing")
        _require_known_causes(checker, case, trial)
        proof.passed.update(trial.passed_ids)
        proof.known_failures += [test.id for test in innermost(trial.failures)]
    proof.runs.append(trial.run)
    return trial


def _steps_passed(case: Case, trial: Trial) -> bool:
    """A runner that no hook reaches keeps its own status, which must then be the one that it had."""
    before = case.reference.run if case.reference else trial.run
    has_new_status = before.only_tests_failed and trial.run.status not in (0, before.status)
    return trial.run.steps_passed and not has_new_status


def _require_known_causes(checker: Checker, case: Case, trial: Trial) -> None:
    """A known failure is a test and its cause, or it would hide whatever else goes wrong in that test."""
    pairs = case.compared(trial.tests).still_failing
    open_tests = {test.id for test in case.undeclared(old for old, _ in pairs)}
    pairs = [(old, now) for old, now in pairs if old.id in open_tests]
    changed = [(old, now) for old, now in pairs if new_causes(old, now)]
    if case.reference and (loaded := [old for old, _ in changed if old.outcome != UNLOADED]):
        control = case.side_job(case.reference.run.tree, selection_of({}, loaded), Attempt.FAILURES_ALONE)
        again = checker.on_record(control, "repeat").tests or {}
        varies = {old.id for old in loaded if old.id in again and new_causes(old, again[old.id])}
        changed = [(old, now) for old, now in changed if new_causes(old, now, by_kind=old.id in varies)]
    if changed:
        remark = " before this work too, but for another reason. Fix that, or declare it in `outdated_tests`"
        raise failure_of_tests(checker, case.job, trial, [now for _, now in changed], remark)
    unloaded = [now for _, now in pairs if now.outcome == UNLOADED]
    unrun = {path: test for path in case.edits.product for test in unloaded if _is_blamed(path, test)}
    if paths := [path for path in unrun if path not in rules.declared_names(case.declared)]:
        remark = f" to load, as before, so they never ran your change to {some_of(paths)}. Fix that, or declare them"
        raise failure_of_tests(checker, case.job, trial, list({unrun[path]: 0 for path in paths}), remark)


def _is_blamed(path: str, unloaded: Test) -> bool:
    """Go builds a folder as one."""
    folder, _, name = path.rpartition("/")
    if name.endswith(".go"):
        return bool(re.search(rf"(?m)^(\./)?{re.escape(folder)}/?[^/\s]+\.go:\d", unloaded.message))
    return bool(re.search(rf"(?<![\w/])(/workspace/)?{re.escape(path)}(:\d|\", line)", unloaded.message))


def _despite_flaky_tests(checker: Checker, case: Case, first: Trial, failing: list[Test], proof: Proof) -> Trial:
    """A failure costs the model a turn only if it fails again: alone, or failing that, in a second whole run."""
    job, before = case.job, case.before
    if any(test.id not in before or test.outcome == UNLOADED for test in failing):
        raise failure_of_tests(checker, job, first, failing)
    alone_job = replace(job, selection=selection_of({}, failing), attempt=Attempt.FAILURES_ALONE)
    whole_job = replace(job, attempt=Attempt.WHOLE_AGAIN)
    try:
        alone = checker.on_record(alone_job, "repeat").tests or {}
        if again := [test for test in failing if test.id in alone and alone[test.id].outcome != PASSED]:
            raise failure_of_tests(checker, job, first, again)
        second = checker.on_record(whole_job, "green")
    finally:
        checker.forget(alone_job)
        checker.forget(whole_job)
    assert first.tests is not None
    results = second.tests or {}
    if again := [test for test in failing if test.id not in results or results[test.id].outcome != PASSED]:
        raise failure_of_tests(
            checker, job, first, again, " in two whole runs; alone they may pass, so look for shared state"
        )
    others = case.compared(results).failing
    if unsteady := [test for test in others if test.id not in before or test.id not in first.tests]:
        raise failure_of_tests(checker, job, second, unsteady, " in one run of two")
    proof.flaky += [test.id for test in failing + others]
    run = second.run.model_copy(update={"flaky": len(others)})
    merged = trial_of(run, results | {test.id: first.tests[test.id] for test in others}, checker.outputs)
    checker.set_answer(job, merged)
    return merged


def repeat_jobs(case: Case, new: Sequence[Test] = ()) -> list[Job]:
    selection = case.edits.new_selection() if case.edits.files else selection_of({}, new)
    return [case.side_job(case.job.tree, selection, again) for again in REPEATS]


def require_steady(checker: Checker, case: Case) -> None:
    new = case.compared(case.after).new
    if not case.edits.files:  # no test file has changed, so new cases of old functions come from data or chance
        functions = {test.function for test in case.before.values()}
        new = [test for test in new if case.before and test.function not in functions]
    new_ids, known = {test.id for test in new}, {test.id for test in (case.after or {}).values() if test.fails}
    for repeat in repeat_jobs(case, new) if new else ():
        trial = checker.on_record(repeat, "repeat")
        if repeat.selection and any(test.id not in new_ids | known for test in trial.failures):
            # Old tests cannot run apart from the rest either, so this is no fault of the new ones.
            trial = checker.on_record(repeat := replace(repeat, selection=None, attempt=Attempt.SECOND), "repeat")
        if unsteady := [test for test in trial.failures if test.id in new_ids]:
            remark = " when run again. A new test must pass every time, also when only its own file runs"
            raise failure_of_tests(checker, repeat, trial, unsteady, remark)
        if trial.run.cut_short:
            raise check_failed(
                checker, repeat, trial, f"passed once, but your new tests then ended with {exit_of(trial.run)}"
            )
