"""The first message of each of a horizon's conversations."""

import functools
import re
import shlex
from collections.abc import Callable, Sequence

from ...errors import Refusal
from ...receipts.lessons import Lessons
from ...receipts.receipt import Commit, Receipt
from ..bank.memory_bank import Bank
from ..briefing.documents import pinned_texts
from ..briefing.excerpts import files_brief, identifiers
from ..briefing.lessons import lessons_brief
from ..briefing.project import project_brief, request_brief
from ..briefing.rule_files import folder_rules
from ..briefing.surroundings import surroundings
from ..evidence.telling import proof_line, red_output
from ..model.loop import Brief
from ..prompts import prompt
from ..scope import covers
from ..text import bullets, clip, fenced, joined, section, some_of
from ..workspace.workspace import Workspace
from .committer import MILESTONE_TRAILER
from .gate import Gate
from .instructions import rule_sections, specification

HISTORY_SEARCHED = 2000
# A glob that matches more files than this says nothing of which one matters.
NARROW_GLOB = 2


class Briefs:
    def __init__(
        self, receipt: Receipt, workspace: Workspace, project_bank: Callable[[], Bank], history_chars: int
    ) -> None:
        self._receipt = receipt
        self._plan = receipt.plan
        self._workspace = workspace
        self._project_bank = project_bank
        self._history_chars = history_chars
        self._diff_chars = min(120_000, history_chars // 4)
        self._files_at = functools.lru_cache(2)(workspace.git.files)

    def project(self) -> str:
        plan, workspace, head = self._plan, self._workspace, self._receipt.head
        tracked = self._files_at(plan.base if workspace.git.has(plan.base) else head)
        about = project_brief(workspace, self._project_bank(), head, tracked, self._history_chars)
        if plan.operation == "reconcile":  # its request is a review, which nobody has vouched for
            return about
        return joined(about, request_brief(workspace, plan.request, pinned_texts(plan, workspace.folder)))

    def _users_answers(self) -> str:
        return section("What the user said during planning", clip(bullets(self._plan.answers), 8000))

    def _rules_above(self, globs: Sequence[str]) -> list[str]:
        head = self._receipt.head
        return rule_sections(folder_rules(self._workspace.git, head, self._files_at(head), globs))

    def for_work(self, task: str, gate: Gate) -> Brief:
        lessons = lessons_brief(Lessons(self._workspace.objects.repository.root))
        own = joined(task, self._terms(gate), *self._rules_above(gate.scope.globs), lessons, self._files(task, gate))
        return Brief(
            self.project(), joined(prompt("work").strip(), self._users_answers()), joined(own, self.work_so_far())
        )

    def _terms(self, gate: Gate) -> str:
        """The scope and checks, which no conversation is ever without."""
        plan = self._plan
        lines = [f"You may change only: {', '.join(gate.scope.globs) or 'nothing'}"]
        for check in gate.checks:
            lines.append(
                f"Check `{check.name}`: `{shlex.join(check.argv)}`" + (f" in {check.cwd}" if check.cwd else "")
            )
        if gate.tests:
            lines.append(f"A test that you add or change in {', '.join(gate.tests)} must fail without the rest.")
        if plan.proposal.prepare:
            lines.append(f"Before the checks the host runs: `{shlex.join(plan.proposal.prepare)}`")
        if plan.shares:
            lines.append(f"Read-only, and visible to commands but not to file tools: {', '.join(plan.shares)}")
        if names := ", ".join(service.name for service in plan.sandbox.services):
            lines.append(f"Services on localhost, whose logs `read_output` gives by name: {names}")
        if plan.proposal.boundary:
            lines.append(f"Out of bounds: {plan.proposal.boundary}")
        if known := self._known_failures():
            lines.append(f"Already failing, and blocking nothing: {some_of(known)}")
        lines.append(
            f"You have {plan.limits.max_turns_per_row} turns; a command has {plan.limits.max_command_seconds} s."
        )
        return section("Scope and checks", bullets(lines))

    def _known_failures(self) -> list[str]:
        return next((commit.tests.known_failures for commit in reversed(self._receipt.commits) if commit.tests), [])

    def _files(self, task: str, gate: Gate) -> str:
        tracked, focus = self._files_at(self._receipt.head), self._plan.focus
        present, paths = set(tracked), list[str]()
        for glob in gate.scope.globs:
            prefix = glob.partition("*")[0]
            found = (
                [path for path in tracked if path.startswith(prefix) and covers([glob], path)] if "*" in glob else []
            )
            paths += [glob] if glob in present else found if len(found) <= NARROW_GLOB else []
            paths += [path for path in found if path in focus or path in task]
        paths = list(dict.fromkeys(paths))
        names = {
            *identifiers(f"{task}\n{self._plan.request}"),
            *(name for path in paths for name in focus.get(path, ())),
        }
        return files_brief(self._workspace, paths, names, [path for path in paths if covers(gate.tests, path)])

    def work_so_far(self) -> str:
        workspace = self._workspace
        if workspace.is_untouched():
            return ""
        try:
            diff = workspace.git.diff(self._receipt.head, workspace.work_tree())
        except Refusal as refusal:
            return section("Your uncommitted work", refusal.text)
        return section("Your uncommitted work", diff and fenced(workspace.preview(diff, self._diff_chars // 2), "diff"))

    def finished_work(self, bank: Bank, milestone: str) -> str:
        """What reviewers judge and consolidation records. All of them share it, so that it is paid for once."""
        commits = [
            commit for commit in self._receipt.standing_commits if commit.milestone == milestone and commit.checks
        ]
        outdated = [f"{test.test}: {test.why}" for commit in commits if commit.tests for test in commit.tests.outdated]
        rows = clip("\n".join(row.text for row in bank.milestones[milestone].rows), 6000)
        return joined(
            f"# The work on {milestone}",
            section(
                "Old tests that the author declared outdated: check that the task called for it", bullets(outdated)
            ),
            specification(bank, milestone),
            section("Rows", rows),
            section("Taken off the branch by the user, and not to be made again", bullets(self._dropped(milestone))),
            self._users_answers(),
            *self._rules_above(self._plan.proposal.milestone(milestone).fix_scope),
            section("Check evidence", clip("\n".join(map(self._evidence, commits)), 8000)),
            self._diff(milestone),
        )

    def _dropped(self, milestone: str) -> list[str]:
        own = [commit for commit in self._receipt.commits if commit.milestone == milestone and commit.kind == "row"]
        made = {commit.item for commit in own if commit.id not in self._receipt.withdrawn}
        return [commit.subject for commit in own if commit.item not in made]

    def _evidence(self, commit: Commit) -> str:
        reds = [
            red_output(run, commit.tests, self._workspace.outputs)
            for run in commit.checks
            if run.phase in ("red", "prepare")
        ]
        shown = "".join(f"\n  With the tests alone: {text}" for text in reds if text)
        return f"- {commit.subject}: {proof_line(commit.checks, commit.tests)}{shown}"

    def _own_commits(self, milestone: str) -> list[tuple[str, str]]:
        """The parent and ID of each commit that Tabilet made for a milestone, oldest first, in any horizon."""
        git, head = self._workspace.git, self._receipt.head
        if self._plan.keeps_bank_private:
            made = [(commit.parent, commit.id) for commit in self._receipt.standing_commits]
            return made if all(git.has(commit) for _, commit in made) else []
        style = f"--format=%H %P%n%(trailers:key={MILESTONE_TRAILER},valueonly)"
        log = [entry.split("\n") for entry in git.fields("log", "-z", "--reverse", f"-{HISTORY_SEARCHED}", style, head)]
        own = [[*ids.split(), ""] for ids, *milestones in log if milestone in milestones]
        return [(ids[1], ids[0]) for ids in own]

    def _diff(self, milestone: str) -> str:
        workspace, head, own = self._workspace, self._receipt.head, self._own_commits(milestone)
        changed = {change.path for parent, commit in own for change in workspace.git.changes(parent, commit)}
        paths = sorted(path for path in changed if not self._project_bank().belongs_to_host(path))
        if not paths:
            return section("Diff", "No commit of Tabilet's holds this work. Read the code that its rows name.")
        diff = workspace.git.diff(own[0][0], head, *(paths if len(paths) < 1000 else ()))
        shown = fenced(workspace.preview(without_headers(diff), self._diff_chars), "diff")
        return joined(section("Diff", shown), surroundings(workspace, own[0][0], head, paths))


def without_headers(diff: str) -> str:
    """Blob IDs tell a model nothing, and `diff --git` already names the file."""
    return "".join(
        re.sub(r"(?m)^(index |--- |\+\+\+ ).*\n", "", head) + hunks
        for head, hunks in re.findall(r"(?ms)(^diff --git .*?)(^@@ .*?|)(?=^diff --git |\Z)", diff)
    )
