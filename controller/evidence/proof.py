"""Proves a tree test by test, or refuses it with what the model needs to put it right."""

import functools
from collections.abc import Mapping
from dataclasses import replace

from ...receipts.plan import Check
from . import rules
from .bench import Bench
from .checker import Job
from .claim import Case, Claim, Proof
from .green import REPEATS, require_green, require_steady
from .old_tests import require_old_tests
from .red import red_job, require_red
from .telling import command_of, exit_of, failing_tests
from .test_edits import TestEdits
from .trial import Trial
from .unreported import old_text_job, unwatched_files


class Prover(Bench):
    # The last tree whose runs were all started ahead, with the trees that those need.
    _ahead: tuple[str, ...] = ()

    def early_failure(self, claim: Claim, check: Check) -> str:
        """How a run that has ended failed, beyond its known failures. It waits for nothing and proves nothing."""
        trial, reference = self.checker.wait(claim.green_job(check)), claim.references.get(check.name)
        before = self.checker.wait(reference.job).tests if reference else None
        if failing := rules.compare(before or {}, trial.tests or {}).failing:
            return f"{command_of(trial.run)}:\n{failing_tests(failing, 2000)}"
        if trial.run.passed or trial.failures:
            return ""
        return f"{command_of(trial.run)} failed with {exit_of(trial.run)}.\n{self.output(trial, 2000)}"

    def start_whole_runs(self, claim: Claim) -> None:
        """Begin the long runs now, and give up those for trees that are no longer wanted."""
        self.checker.keep_only([*claim.trees, *(self._ahead if self._ahead[:1] == (claim.tree,) else ())])
        for check in claim.checks:
            self.checker.start(claim.green_job(check))

    def start_side_runs(self, claim: Claim) -> None:
        """Begin the red run, the old texts and the repeats too. The references' runs must have ended."""
        references = {name: self.checker.wait(reference.job) for name, reference in claim.references.items()}
        cases, edits = self._cases(claim, references)
        self._ahead = (claim.tree, *(job.tree for case in cases for job in self._start_side_jobs(claim, case, edits)))

    def _cases(self, claim: Claim, references: Mapping[str, Trial]) -> tuple[list[Case], TestEdits]:
        """One for each check, and what the change does to the tests."""
        files = {test.file for trial in references.values() for test in (trial.tests or {}).values() if test.file}
        edits_since = functools.cache(
            lambda commit: TestEdits(self.workspace.objects, commit, claim.tree, claim.red_globs, files)
        )
        cases = []
        for check in claim.checks:
            since = claim.references[check.name].job.head if check.name in references else claim.parent
            job, declared = claim.green_job(check), claim.declared_for(check)
            cases.append(Case(check, job, references.get(check.name), declared, edits_since(since)))
        for case in cases:
            case.unwatched = unwatched_files(case, cases)
        return cases, edits_since(claim.parent)

    def prove(self, claim: Claim, *, only_green: bool = False) -> Proof:
        self.start_whole_runs(claim)
        references = {name: self.trial(reference.job, "baseline") for name, reference in claim.references.items()}
        cases, edits = self._cases(claim, references)
        if not only_green:
            for case in cases:
                self._start_side_jobs(claim, case, edits)
        proof = Proof()
        try:
            require_green(self, cases, proof)
            if only_green:
                return proof
            require_old_tests(self, cases, proof)
            for case in cases:
                require_steady(self, case)
            if claim.red_globs:
                require_red(self, claim, cases, edits, proof)
        finally:
            self.checker.keep_only(claim.trees)
        return proof

    def _start_side_jobs(self, claim: Claim, case: Case, edits: TestEdits) -> list[Job]:
        if case.reference and case.reference.tests is None and case.reference.run.passed:
            # A linter or a script, which gets a red run only if no test is red.
            jobs = [old_text_job(case)] if case.unwatched else []
        else:
            case.red = red_job(claim, case, edits)
            if case.before and (old_tree := case.edits.old_text_tree):
                case.old_text = replace(case.job, tree=old_tree, selection=case.edits.old_selection)
            if case.edits.files:
                case.repeats = [replace(case.job, selection=case.edits.new_selection(), attempt=n) for n in REPEATS]
            jobs = [job for job in (case.red, case.old_text, *case.repeats) if job]
        for job in jobs:
            self.checker.start(job)
        return jobs
