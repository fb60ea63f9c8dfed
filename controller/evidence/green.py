"""The whole run: every test that passed must still pass, and each new one must pass every time."""

from collections.abc import Sequence
from dataclasses import replace

from . import rules
from .checker import Attempt, Checker, Job
from .claim import NOT_STARTED, Case, CheckFailed, Proof, check_failed, failure_of_tests
from .outcomes import PASSED, UNLOADED, Outcomes, Test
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
    job, before = case.job, case.before
    trial = checker.on_record(job, "green")
    had_passing_tests = any(test.outcome == PASSED for test in before.values())
    if trial.tests is None:
        if not trial.run.passed or had_passing_tests:
            raise check_failed(checker, job, trial, "ran no test, though it did before" if trial.run.passed else "")
    else:
        if failing := rules.compare(before, trial.tests).failing:
            trial = _despite_flaky_tests(checker, job, trial, before, failing, proof)
        assert trial.tests is not None
        passed = trial.passed_ids
        if trial.failures and not passed:
            raise failure_of_tests(checker, job, trial, trial.failures, ", and none passed")
        has_no_tests_yet = case.reference and case.reference.can_run and not before and not trial.tests
        explained = bool(trial.failures or trial.run.flaky) and trial.run.status not in NOT_STARTED
        if not (trial.run.passed or explained or has_no_tests_yet):
            raise check_failed(checker, job, trial)
        if (
            had_passing_tests
            and not passed
            and not rules.undeclared(before.values(), case.declared, case.edits.files_of)
        ):
            raise check_failed(checker, job, trial, "has no test left to run, so it proves nothing")
        proof.passed.update(passed)
        proof.known_failures += [test.id for test in trial.failures]
    proof.runs.append(trial.run)
    return trial


def _despite_flaky_tests(
    checker: Checker, job: Job, first: Trial, before: Outcomes, failing: list[Test], proof: Proof
) -> Trial:
    """A failure costs the model a turn only if it fails again: alone, or failing that, in a second whole run."""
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
    others = rules.compare(before, results).failing
    if unsteady := [test for test in others if test.id not in before or test.id not in first.tests]:
        raise failure_of_tests(checker, job, second, unsteady, " in one run of two")
    proof.flaky += [test.id for test in failing + others]
    run = second.run.model_copy(update={"flaky": len(others)})
    merged = trial_of(run, results | {test.id: first.tests[test.id] for test in others}, checker.outputs)
    checker.set_answer(job, merged)
    return merged


def require_steady(checker: Checker, case: Case) -> None:
    new = [test for test in (case.after or {}).values() if test.id not in case.before and test.outcome == PASSED]
    if not case.repeats:  # no test file has changed, so new cases of old functions come from data or chance
        functions = {test.function for test in case.before.values()}
        new = [test for test in new if case.before and test.function not in functions]
    repeats = case.repeats or [replace(case.job, selection=selection_of({}, new), attempt=again) for again in REPEATS]
    for repeat in repeats if new else ():
        trial = checker.on_record(repeat, "repeat")
        results = trial.tests or {}
        if unsteady := [results[test.id] for test in new if test.id in results and results[test.id].fails]:
            remark = " when run again. A new test must pass every time, also when only its own file runs"
            raise failure_of_tests(checker, repeat, trial, unsteady, remark)
        if trial.run.cut_short:
            raise check_failed(
                checker, repeat, trial, f"passed once, but your new tests then ended with {exit_of(trial.run)}"
            )
