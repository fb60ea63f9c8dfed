"""What work must pass before the host commits it. The model's word counts for nothing here."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...errors import Refusal
from ...receipts.receipt import CheckRun
from ...sandbox.checkout import Hazardous
from ...sandbox.git import Change, nul_joined
from ...sandbox.hazards import unfit_to_land
from ..scope import Scope, covers
from .checks import Candidate, describe_run, run_checks, run_red
from .horizon import Horizon


@dataclass(frozen=True)
class Verified:
    candidate: Candidate
    checks: list[CheckRun]


def _may_be_work(path: str, mounted: set[str]) -> bool:
    """Tools' caches come and go, and naming them would only distract."""
    return not re.search(r"(^|/)(\.[^/]*|__pycache__)/", path) and path.removesuffix("/") + "/" not in mounted


@dataclass(frozen=True)
class Gate:
    horizon: Horizon
    globs: Sequence[str]
    checks: Sequence[str]
    tests: Sequence[str] = ()
    must_change: bool = False
    # The marker and review gate lines. They are part of the tree that the checks see.
    host_files: Mapping[str, bytes | None] = field(default_factory=dict)

    @property
    def scope(self) -> Scope:
        return Scope(self.globs, self.horizon.bank.is_hosts)

    def candidate(self) -> Candidate:
        """Stage the work, if it is safe to read and within scope."""
        workspace = self.horizon.workspace
        copy = workspace.copy
        workspace.touched()
        survey = copy.survey()
        if survey.self_ignoring:
            raise Hazardous(dict.fromkeys(survey.self_ignoring, "a .gitignore that hides itself and its folder"))
        workspace.refresh_mounts()
        copy.discard(path for path in survey.ignored if path.endswith(".gitattributes"))
        self.scope.require(survey.untracked)  # before Git hashes what may be thousands of stray files
        work_tree = copy.stage(survey.changed)
        changes = copy.git.changes(self.horizon.receipt.head, work_tree)
        self.scope.require([change.path for change in changes])
        self._refuse_unfit(changes)
        tree = copy.tree_with_files(work_tree, self.host_files)
        paths = [change.path for change in changes]
        return Candidate(tree, work_tree, paths, survey.ignored + survey.empty_folders, self.host_files)

    def _refuse_unfit(self, changes: list[Change]) -> None:
        copy = self.horizon.workspace.copy
        unfit = {change.path: why for change in changes if (why := unfit_to_land(copy.root, change))}
        paths = nul_joined(change.path for change in changes)
        if any(change.path.endswith(".gitattributes") for change in changes):
            paths = copy.staged.run("ls-files", "-z")
        for path, driver in copy.staged.filtered(paths, copy.repository.filters).items():
            unfit[path] = f"a file that would pass through the Git filter {driver!r} on the host"
        if unfit:
            raise Hazardous(unfit)

    def run_check(self, name: str) -> str:
        known = [check.name for check in self.horizon.proposal.checks]
        if name not in known:
            raise Refusal(f"There is no check {name!r}. The approved ones are: {', '.join(known)}.")
        return describe_run(self.horizon, run_checks(self.horizon, self.candidate(), [name])[0])

    def verify(self) -> Verified:
        state = ""
        try:
            candidate = self.candidate()
            state = candidate.tree
            if self.must_change and not candidate.work_paths:
                text = "No file has changed, so there is nothing to commit. Do the task, or call block and say why not."
                raise Refusal(text, "gate", "changed no file")
            return Verified(candidate, self._red_and_green(candidate) if self.tests else self._green(candidate))
        except Refusal as refusal:
            refusal.gate_failure = hashlib.sha256(ascii((refusal.reason, state or refusal.text)).encode()).hexdigest()
            raise

    def _green(self, candidate: Candidate) -> list[CheckRun]:
        runs = run_checks(self.horizon, candidate, self.checks)
        if failed := [run for run in runs if not run.passed]:
            most = self.horizon.workspace.output_chars // len(failed)
            text = "\n\n".join(describe_run(self.horizon, run, most) for run in failed)
            mounted = {f"{point}/" for point in self.horizon.workspace.copy.mount_points}
            if removed := [path for path in candidate.ignored if _may_be_work(path, mounted)]:
                text += f"\n\nRemoved before the checks, as Git would not commit them: {', '.join(removed[:10])}"
            raise Refusal(text, "check", f"failed the check {failed[0].name}")
        return runs

    def _red_and_green(self, candidate: Candidate) -> list[CheckRun]:
        copy, head = self.horizon.workspace.copy, self.horizon.receipt.head
        tests = [change for change in copy.git.changes(head, candidate.work_tree) if covers(self.tests, change.path)]
        tests_alone = copy.tree_with_changes(head, tests)
        self.horizon.workspace.red_copy.expect(tests_alone)
        green = self._green(candidate)
        if not (red := run_red(self.horizon, tests_alone, self.checks)):
            named = ", ".join(change.path for change in tests) or "none has changed"
            raise Refusal(
                f"The checks pass with your tests alone ({named}), without the rest of your change, so the tests do "
                f"not prove it. Write a test in {', '.join(self.tests)} that fails without the change.",
                "red",
                "wrote tests that pass without the change",
            )
        return red + green
