"""Proves a tree test by test, or refuses it with what its author needs to put it right."""

import functools
from collections.abc import Callable
from dataclasses import replace

from ...receipts.plan import Check
from . import old_tests, rules
from .checker import Attempt, Checker, Job
from .claim import Case, Claim, Proof, Reference, output_of
from .green import repeat_jobs, require_green, require_steady
from .red import red_job, require_red
from .telling import command_of, exit_of, failing_tests
from .test_edits import TestEdits
from .trial import Trial

Wait = Callable[[Job], Trial]


def prove(checker: Checker, claim: Claim, *, only_green: bool = False) -> Proof:
    """Raises a `Refusal` where the claim does not hold."""
    start_whole_runs(checker, claim)
    cases, edits = _cases(checker, claim, functools.partial(checker.on_record, phase="baseline"))
    proof = Proof(old_tests=edits.old_tests)
    if not only_green:
        _start_side_runs(checker, claim, cases, edits)
    require_green(checker, cases, proof)
    if only_green:
        return proof
    old_tests.require_old_tests(checker, cases, proof)
    for case in cases:
        require_steady(checker, case)
    if claim.red_globs:
        require_red(checker, claim, cases, edits, proof)
    checker.stop_side_runs()
    return proof


def start_whole_runs(checker: Checker, claim: Claim) -> None:
    """Begin the long runs now, and give up those for trees that are no longer wanted."""
    checker.keep_only(claim.trees)
    for job in [*(reference.job for reference in claim.references.values()), *map(claim.green_job, claim.checks)]:
        checker.start(job)


def start_side_runs(checker: Checker, claim: Claim) -> None:
    """Begin the red run, the old tests and the repeats too. It waits for the references' runs."""
    _start_side_runs(checker, claim, *_cases(checker, claim, checker.wait))


def early_failure(checker: Checker, claim: Claim, check: Check) -> str:
    """How a run that has ended failed, beyond its known failures. It proves nothing."""
    trial, reference = checker.wait(claim.green_job(check)), claim.references.get(check.name)
    before = _trial_of(checker, reference, checker.wait).tests if reference else None
    if failing := rules.compare(before or {}, trial.tests or {}).failing:
        return f"{command_of(trial.run)}:\n{failing_tests(failing, 2000)}"
    if trial.run.steps_passed:
        return ""
    return f"{command_of(trial.run)} failed with {exit_of(trial.run)}.\n{output_of(checker, trial, 2000)}"


def _trial_of(checker: Checker, reference: Reference, wait: Wait) -> Trial:
    """What held on a reference's tree, in this image or in any before it."""
    if (trial := wait(reference.job)).run.cut_short:  # the machine may only have been busy
        trial = wait(replace(reference.job, attempt=Attempt.SECOND))
    for earlier in checker.in_other_settings(reference.job):
        is_same_command = list(earlier.run.argv) == reference.job.check.argv
        if earlier.tests and (is_same_command or trial.tests):
            trial = Trial(trial.run, rules.held_to(trial.tests or {}, earlier.tests, is_same_command=is_same_command))
    return trial


def _cases(checker: Checker, claim: Claim, wait: Wait) -> tuple[list[Case], TestEdits]:
    """One for each check, and what the change does to its parent's tests."""
    trials = {name: _trial_of(checker, reference, wait) for name, reference in claim.references.items()}
    reported = [test for trial in trials.values() for test in (trial.tests or {}).values()]

    @functools.cache
    def edits_since(commit: str) -> TestEdits:
        return TestEdits(
            checker.source, commit, claim.tree, checks=claim.checks, red_globs=claim.red_globs, reported=reported
        )

    def case_of(check: Check, reference: Reference, trial: Trial) -> Case:
        declared, edits = [*claim.declared, *reference.declared], edits_since(reference.job.head)
        return Case(check, claim.green_job(check), trial, declared, edits, trial.tests or {})

    cases = []
    for check in claim.checks:
        if not (reference := claim.references.get(check.name)):
            cases.append(Case(check, claim.green_job(check), None, claim.declared, edits_since(claim.parent), {}))
            continue
        cases.append(latest := case_of(check, reference, trials[check.name]))
        texts = _old_texts(latest.edits)
        for earlier in () if latest.edits.is_only_prose else reference.earlier:
            if not (own := _old_texts(edits_since(earlier.job.head))) <= texts:
                latest.earlier = [*latest.earlier, case_of(check, earlier, _trial_of(checker, earlier, wait))]
                texts |= own
    return cases, edits_since(claim.parent)


def _old_texts(edits: TestEdits) -> set[tuple[str, str]]:
    return {(judge.path, judge.change.old_blob) for judge in edits.old_judges}


def _start_side_runs(checker: Checker, claim: Claim, cases: list[Case], edits: TestEdits) -> None:
    for case in cases:
        jobs = [job for one in (case, *case.earlier) for job in old_tests.first_jobs(one)]
        # A linter or a script gets a red run only if no test is red.
        if not (case.reference and case.reference.tests is None and case.reference.run.passed):
            red = red_job(claim, case, edits)
            jobs = [*([red] if red else []), *jobs, *(repeat_jobs(case) if case.edits.files else ())]
        for job in jobs:
            checker.start(job)
