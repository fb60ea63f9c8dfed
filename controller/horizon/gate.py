"""What work must pass before the host commits it. The model's word counts for nothing here."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...errors import Refusal
from ...receipts.evidence import OutdatedTest
from ...receipts.ledger import Ledger
from ...receipts.plan import Check
from ...receipts.receipt import Commit, Receipt
from ...sandbox.git.checkout import Hazardous, Survey, unfit_to_land
from ...sandbox.git.gateway import Change, nul_joined
from ..evidence.checker import Checker
from ..evidence.claim import CheckFailed, Claim, Proof, Reference
from ..evidence.proof import prove
from ..evidence.telling import command_of, proof_line
from ..scope import Scope
from ..text import some_of
from ..workspace import Workspace
from .agenda import Agenda

# Tools' caches come and go, and naming them would only distract.
TOOL_LITTER = re.compile(r"(^|/)(\.[^/]*|__pycache__|node_modules|[^/]*\.egg-info)/|\.py[co]$")


@dataclass(frozen=True)
class Candidate:
    """A tree that may be committed: the model's work, with the host's own edits on top."""

    tree: str
    work_tree: str
    paths: list[str]
    ignored: list[str]


def references_for(receipt: Receipt, checker: Checker, checks: Sequence[Check]) -> dict[str, Reference]:
    """What each check must be compared with: its run on the last commit that it accepted, and those before it."""
    made = {commit.id: at for at, commit in enumerate(receipt.commits)}

    def reference(check: Check, commit: str) -> Reference:
        is_ours = commit in made or commit == receipt.plan.base
        since = receipt.commits[made.get(commit, -1) + 1 :] if is_ours else []
        declared = [old for one in since if one.tests and one.id not in receipt.withdrawn for old in one.tests.outdated]
        if commit and not checker.source.git.has(commit):  # the user rewrote it, and the copy was made anew
            commit = receipt.head
        return Reference(checker.job_on(commit, check, trusted=commit == receipt.plan.base), declared)

    found = {}
    for check in (check for check in checks if not check.provided_by or check.name in receipt.accepted_at):
        accepted = receipt.accepted_at.get(check.name, receipt.plan.base)
        earlier = [reference(check, commit) for commit in _earlier_texts(receipt, check, accepted)]
        found[check.name] = replace(reference(check, accepted), earlier=earlier)
    return found


def _earlier_texts(receipt: Receipt, check: Check, accepted: str) -> list[str]:
    """The commits whose tests a later one may have loosened, as far back as the base or a commit of the user's."""
    by_id, chain = {commit.id: commit for commit in receipt.standing_commits}, []
    while accepted in by_id:
        chain.append(by_id[accepted])
        accepted = chain[-1].parent
    if all(commit.tests.old_tests == "kept" if commit.tests else not commit.checks for commit in chain):
        return []
    last = accepted if accepted == receipt.plan.base and not check.provided_by else ""
    found = [last]
    for commit in reversed(chain):
        found += [last] if commit.tests and commit.tests.old_tests == "rewritten" else []
        if any(run.name == check.name for run in commit.checks):
            found += [] if last else [commit.id]
            last = commit.id
    return [commit for commit in dict.fromkeys(reversed(found)) if commit and commit != chain[0].id]


def prove_head(ledger: Ledger, checker: Checker, checks: Sequence[Check]) -> Proof:
    """Raises CheckFailed. A check that has passed on this very tree does not run again."""
    head, references = ledger.receipt.head, references_for(ledger.receipt, checker, checks)
    proof = prove(checker, Claim(checks, head, checker.source.git.tree_id(head), references))
    ledger.accept_checks(check.name for check in checks)
    return proof


@dataclass(frozen=True)
class Gate:
    """For work on top of the horizon's last commit. The agenda's edits are part of the tree that the checks see."""

    workspace: Workspace
    agenda: Agenda
    globs: Sequence[str]
    checks: Sequence[Check]
    # The test files that must fail without the rest.
    tests: Sequence[str] = ()
    must_change: bool = False

    @property
    def scope(self) -> Scope:
        return Scope(self.globs, self.agenda.bank.belongs_to_host)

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
        changes = copy.git.changes(self.agenda.receipt.head, work_tree)
        paths = [change.path for change in changes]
        self.scope.require(paths)
        self._refuse_unfit(changes)
        tree = copy.tree_with_files(work_tree, self.agenda.edits)
        return Candidate(tree, work_tree, paths, self._ignored_work(survey))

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
        references = references_for(self.agenda.receipt, self.workspace.checker, self.checks)
        return Claim(self.checks, self.agenda.receipt.head, candidate.tree, references, self.tests, declared)

    def run_check(self, check: Check) -> str:
        claim = replace(self, checks=[check], tests=()).claim(self.candidate())
        try:
            proof = prove(self.workspace.checker, claim, only_green=True)
        except CheckFailed as failure:
            return failure.text
        return f"{command_of(proof.runs[0])} passed: {proof_line(proof.runs, proof.evidence(()))}."

    def verify(self, declared: Sequence[OutdatedTest] = ()) -> Commit:
        """The record of the commit to be, with its evidence. Its `paths` are the model's changes."""
        candidate = None
        try:
            candidate = self.candidate()
            if self.must_change and not candidate.paths:
                text = "No file has changed, so there is nothing to commit. Do the task, or call block and say why not."
                raise Refusal(text, "gate", "changed no file")
            proof = prove(self.workspace.checker, self.claim(candidate, declared))
        except Refusal as refusal:
            attempt = (refusal.reason, candidate.tree if candidate else refusal.text, declared)
            refusal.gate_failure = hashlib.sha256(ascii(attempt).encode()).hexdigest()
            if candidate and candidate.ignored:
                refusal.text += f"\n\nGit ignores these, so no check sees them: {some_of(candidate.ignored, 10)}"
            raise
        installed = self.workspace.objects.installed
        leftovers = [*installed.mounted, *installed.copied] if installed else []
        left_out = [path for path in candidate.ignored if self.scope.reaches(path)]
        left_out = [path for path in left_out if path.rstrip("/") not in leftovers]
        evidence = {"checks": proof.runs, "tests": proof.evidence(declared), "left_out": left_out[:20]}
        return Commit(kind="row", tree=candidate.tree, work_tree=candidate.work_tree, paths=candidate.paths, **evidence)
