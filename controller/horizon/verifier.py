"""Knows what each of a horizon's checks must be compared with, and runs them on its commits."""

from collections.abc import Sequence

from ...errors import Exit, Stop
from ...receipts.events import Notice
from ...receipts.evidence import CheckRun, OutdatedTest
from ...receipts.plan import Check
from ..evidence.checker import Checker, Job
from ..evidence.claim import CheckFailed, Claim, Proof, Reference
from ..evidence.proof import Prover
from ..evidence.telling import describe_for_user
from ..text import plural, some_of
from ..workspace.workspace import Workspace
from .ledger import Ledger, Waiting


class Verifier:
    def __init__(self, ledger: Ledger, workspace: Workspace, checker: Checker, prover: Prover) -> None:
        self.checker = checker
        self.prover = prover
        self._ledger = ledger
        self._receipt = ledger.receipt
        self._workspace = workspace

    def settings(self) -> list[str]:
        return [self.checker.setting(check) for check in self._receipt.plan.proposal.checks]

    def _job_on(self, commit: str, check: Check) -> Job:
        if commit and not self._workspace.git.has(commit):  # the user rewrote it, and the copy was made anew
            commit = self._receipt.head
        tree = self._workspace.objects.tree_with_files(commit, {})
        return Job(check, tree, commit, trusted=commit == self._receipt.plan.base)

    def _reference(self, check: Check) -> Reference:
        commit = self._receipt.accepted_at.get(check.name, self._receipt.plan.base)
        made = [made.id for made in self._receipt.commits]
        since = self._receipt.commits[made.index(commit) + 1 :] if commit in made else self._receipt.commits
        declared = [
            test
            for later in since
            if later.tests and later.id not in self._receipt.withdrawn
            for test in later.tests.outdated
        ]
        is_ours = commit in made or commit == self._receipt.plan.base
        return Reference(self._job_on(commit, check), declared if is_ours else ())

    def claim(
        self, checks: Sequence[Check], tree: str, red_globs: Sequence[str] = (), declared: Sequence[OutdatedTest] = ()
    ) -> Claim:
        compared = [check for check in checks if not check.provided_by or check.name in self._receipt.accepted_at]
        references = {check.name: self._reference(check) for check in compared}
        for reference in references.values():
            self.checker.start(reference.job)
        return Claim(checks, self._receipt.head, tree, references, red_globs, declared)

    def _for_user(self, runs: Sequence[CheckRun]) -> str:
        return "\n".join(describe_for_user(run, self._workspace.outputs) for run in runs)

    def run_baseline(self) -> None:
        """Find a broken check or image before anything lands and before any money is spent."""
        jobs = [self._reference(check).job for check in self._receipt.plan.proposal.checks if not check.provided_by]
        for job in jobs:
            self.checker.start(job)
        trials = [self.prover.trial(job, "baseline") for job in jobs]
        if broken := [trial.run for trial in trials if not trial.can_run]:
            raise Waiting(
                "baseline",
                f"Before any work, a check cannot run, or fails with no test to blame.\n{self._for_user(broken)}",
                "If the check or image is wrong, fix it first with `tabilet amend --check` or `--image`. "
                "Without that, `tabilet resume` goes on regardless: right only if the rows are meant to fix it.",
            )
        self.checker.keep(trial.run for trial in trials)
        if known := [test.id for trial in trials for test in trial.failures]:
            self._ledger.record(
                Notice(text=f"{plural(len(known), 'known failure')}, blocking nothing: {some_of(known)}")
            )
        self._receipt.baseline = "passed"
        self._ledger.save()

    def prove_head(self, checks: Sequence[Check]) -> Proof:
        """Raises CheckFailed. A check that has passed on this very tree does not run again."""
        head = self._receipt.head
        proof = self.prover.prove(self.claim(checks, self._workspace.objects.tree_with_files(head, {})))
        self._receipt.accepted_at |= dict.fromkeys((check.name for check in checks), head)
        return proof

    def verify_head(self, checks: Sequence[Check]) -> None:
        try:
            proof = self.prove_head(checks)
        except CheckFailed as failure:
            cause = (
                f"The horizon is not complete: on its last commit, it {failure.reason}.\n{self._for_user(failure.runs)}"
            )
            fix = "Commit a fix, or change the check with `tabilet amend`; then `--continue`."
            raise Stop(Exit.GATES, cause, fix, "recover") from None
        self.checker.keep(proof.runs)
        self._receipt.head_tests = proof.evidence(())
        self._receipt.verified_head = self._receipt.head
        self._ledger.save()
