"""What work must pass before the host commits it. The model's word counts for nothing here."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...errors import Refusal
from ...receipts.evidence import CheckRun, OutdatedTest, TestEvidence
from ...receipts.plan import Check
from ...receipts.receipt import Receipt
from ...sandbox.checkout import Hazardous, Survey
from ...sandbox.git import Change, nul_joined
from ...sandbox.hazards import unfit_to_land
from ..bank.memory_bank import Bank
from ..bank.places import BankPlace, Files
from ..evidence.claim import CheckFailed, Claim
from ..evidence.telling import command_of, proof_line
from ..scope import Scope
from ..text import some_of
from ..workspace.workspace import Workspace
from .verifier import Verifier

# Tools' caches come and go, and naming them would only distract.
TOOL_LITTER = re.compile(r"(^|/)(\.[^/]*|__pycache__|node_modules|[^/]*\.egg-info)/|\.py[co]$")


@dataclass(frozen=True)
class Candidate:
    """A tree that may be committed: the model's work, with the host's own edits on top."""

    tree: str
    work_tree: str
    paths: list[str]
    ignored: list[str]


@dataclass(frozen=True)
class Verified:
    tree: str
    work_tree: str
    changes_files: bool
    runs: list[CheckRun]
    tests: TestEvidence | None
    left_out: list[str]


@dataclass(frozen=True)
class Gate:
    workspace: Workspace
    verifier: Verifier
    head: str
    scope: Scope
    checks: Sequence[Check]
    # The marker and review gate lines. They are part of the tree that the checks see.
    host_files: Files
    tests: Sequence[str] = ()
    must_change: bool = False

    def candidate(self) -> Candidate:
        """Stage the work, if it is safe to read and within scope."""
        copy = self.workspace.settled_copy()
        survey = copy.survey()
        if survey.self_ignoring:
            raise Hazardous(dict.fromkeys(survey.self_ignoring, "a .gitignore that hides itself and its folder"))
        self.workspace.refresh_mounts()
        copy.discard(path for path in survey.ignored if path.endswith(".gitattributes"))
        self.scope.require(survey.untracked)  # before Git hashes what may be thousands of stray files
        work_tree = copy.stage(survey.changed)
        changes = copy.git.changes(self.head, work_tree)
        paths = [change.path for change in changes]
        self.scope.require(paths)
        self._refuse_unfit(changes)
        return Candidate(copy.tree_with_files(work_tree, self.host_files), work_tree, paths, self._ignored_work(survey))

    def _ignored_work(self, survey: Survey) -> list[str]:
        copy = self.workspace.objects
        ours = {*copy.mount_points, *(copy.installed.copied if copy.installed else ())}
        return [path for path in survey.ignored if not TOOL_LITTER.search(path) and path.rstrip("/") not in ours]

    def _refuse_unfit(self, changes: list[Change]) -> None:
        copy = self.workspace.objects
        unfit = {change.path: why for change in changes if (why := unfit_to_land(copy.root, change))}
        paths = nul_joined(change.path for change in changes)
        if any(change.path.endswith(".gitattributes") for change in changes):
            paths = copy.staged.run("ls-files", "-z")
        changed = {change.path: change for change in changes}
        for path, driver in copy.staged.filtered(paths, copy.repository.filters | {"lfs"}).items():
            if driver != "lfs":
                unfit[path] = f"a file that would pass through the Git filter {driver!r} on the host"
            elif path in changed and not changed[path].deleted:
                unfit[path] = "a Git LFS file, which only the user can add or change"
        if unfit:
            raise Hazardous(unfit)

    def claim(self, candidate: Candidate, declared: Sequence[OutdatedTest] = ()) -> Claim:
        return self.verifier.claim(self.checks, candidate.tree, self.tests, declared)

    def run_check(self, check: Check) -> str:
        claim = self.verifier.claim([check], self.candidate().tree)
        try:
            proof = self.verifier.prover.prove(claim, only_green=True)
        except CheckFailed as failure:
            return failure.text
        return f"{command_of(proof.runs[0])} passed: {proof_line(proof.runs, proof.evidence(()))}."

    def verify(self, declared: Sequence[OutdatedTest] = ()) -> Verified:
        candidate = None
        try:
            candidate = self.candidate()
            if self.must_change and not candidate.paths:
                text = "No file has changed, so there is nothing to commit. Do the task, or call block and say why not."
                raise Refusal(text, "gate", "changed no file")
            proof = self.verifier.prover.prove(self.claim(candidate, declared))
        except Refusal as refusal:
            attempt = (refusal.reason, candidate.tree if candidate else refusal.text, declared)
            refusal.gate_failure = hashlib.sha256(ascii(attempt).encode()).hexdigest()
            if candidate and candidate.ignored:
                refusal.text += f"\n\nGit ignores these, so no check sees them: {some_of(candidate.ignored, 10)}"
            raise
        installed = self.workspace.objects.installed
        leftovers = [*installed.mounted, *installed.copied] if installed else []
        left_out = [
            path for path in candidate.ignored if self.scope.reaches(path) and path.rstrip("/") not in leftovers
        ]
        return Verified(
            candidate.tree,
            candidate.work_tree,
            bool(candidate.paths),
            proof.runs,
            proof.evidence(declared),
            left_out[:20],
        )


@dataclass(frozen=True)
class Gates:
    """Makes the gate for work on top of a horizon's last commit."""

    receipt: Receipt
    workspace: Workspace
    verifier: Verifier
    bank_place: BankPlace
    project_bank: Callable[[], Bank]

    def gate(
        self,
        globs: Sequence[str],
        checks: Sequence[Check],
        bank_edits: Files,
        tests: Sequence[str] = (),
        *,
        must_change: bool = False,
    ) -> Gate:
        scope = Scope(globs, self.project_bank().belongs_to_host)
        host_files = self.bank_place.in_tree(bank_edits)
        return Gate(self.workspace, self.verifier, self.receipt.head, scope, checks, host_files, tests, must_change)
