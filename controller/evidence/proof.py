"""Proves a tree test by test, or refuses it with what its author needs to put it right."""

import functools
from collections.abc import Mapping
from dataclasses import replace

from ...receipts.plan import Check
from . import rules
from .checker import Checker
from .claim import Case, Claim, Proof, output_of
from .green import REPEATS, require_green, require_steady
from .old_tests import old_text_job, require_old_tests, unwatched_files
from .red import red_job, require_red
from .telling import command_of, exit_of, failing_tests
from .test_edits import TestEdits
from .trial import Trial


def prove(checker: Checker, claim: Claim, *, only_green: bool = False) -> Proof:
    """Raises a `Refusal` where the claim does not hold."""
    start_whole_runs(checker, claim)
    references = {name: checker.on_record(reference.job, "baseline") for name, reference in claim.references.items()}
    cases, edits = _cases(checker, claim, references)
    if not only_green:
        for case in cases:
            _start_side_runs(checker, claim, case, edits)
    proof = Proof()
    try:
        require_green(checker, cases, proof)
        if only_green:
            return proof
        require_old_tests(checker, cases, proof)
        for case in cases:
            require_steady(checker, case)
        if claim.red_globs:
            require_red(checker, claim, cases, edits, proof)
    finally:
        checker.keep_only(claim.trees)
    return proof


def start_whole_runs(checker: Checker, claim: Claim) -> None:
    """Begin the long runs now, and give up those for trees that are no longer wanted."""
    checker.keep_only(claim.trees, and_what_serves_them=True)
    for job in [*(reference.job for reference in claim.references.values()), *map(claim.green_job, claim.checks)]:
        checker.start(job)


def start_side_runs(checker: Checker, claim: Claim) -> None:
    """Begin the red run, the old texts and the repeats too. It waits for the references' runs."""
    references = {name: checker.wait(reference.job) for name, reference in claim.references.items()}
    cases, edits = _cases(checker, claim, references)
    for case in cases:
        _start_side_runs(checker, claim, case, edits)


def early_failure(checker: Checker, claim: Claim, check: Check) -> str:
    """How a run that has ended failed, beyond its known failures. It proves nothing."""
    trial, reference = checker.wait(claim.green_job(check)), claim.references.get(check.name)
    before = checker.wait(reference.job).tests if reference else None
    if failing := rules.compare(before or {}, trial.tests or {}).failing:
        return f"{command_of(trial.run)}:\n{failing_tests(failing, 2000)}"
    if trial.run.passed or trial.failures:
        return ""
    return f"{command_of(trial.run)} failed with {exit_of(trial.run)}.\n{output_of(checker, trial, 2000)}"


def _cases(checker: Checker, claim: Claim, references: Mapping[str, Trial]) -> tuple[list[Case], TestEdits]:
    """One for each check, and what the change does to the tests."""
    files = {test.file for trial in references.values() for test in (trial.tests or {}).values() if test.file}
    edits_since = functools.cache(lambda commit: TestEdits(checker.source, commit, claim.tree, claim.red_globs, files))
    cases = []
    for check in claim.checks:
        since = claim.references[check.name].job.head if check.name in references else claim.parent
        job, declared = claim.green_job(check), claim.declared_for(check)
        cases.append(Case(check, job, references.get(check.name), declared, edits_since(since)))
    for case in cases:
        case.unwatched = unwatched_files(case, cases)
    return cases, edits_since(claim.parent)


def _start_side_runs(checker: Checker, claim: Claim, case: Case, edits: TestEdits) -> None:
    if case.reference and case.reference.tests is None and case.reference.run.passed:
        # A linter or a script, which gets a red run only if no test is red.
        jobs = [old_text_job(case)] if case.unwatched else []
    else:
        case.red = red_job(claim, case, edits)
        if case.before and (old_tree := case.edits.old_text_tree):
            case.old_text = replace(case.job, tree=old_tree, selection=case.edits.old_selection)
        if case.edits.files:
            case.repeats = [replace(case.job, selection=case.edits.new_selection(), attempt=again) for again in REPEATS]
        jobs = [job for job in (case.red, case.old_text, *case.repeats) if job]
    for job in jobs:
        checker.start(job, serves=claim.tree)
