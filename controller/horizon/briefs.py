"""The first message of each of a horizon's conversations."""

import functools
import re
import shlex
from collections.abc import Sequence

from ...errors import Refusal
from ...globs import covers, matching
from ...receipts.plan import ConversationId, Plan
from ...receipts.receipt import Commit
from ...sandbox.git.gateway import Git
from ..agent.briefs.excerpts import files_brief, identifiers, surroundings
from ..agent.briefs.project import folder_rules, lessons_brief, pinned_texts, project_brief, request_brief, root_rules
from ..agent.loop import Brief
from ..agent.prompts import prompt
from ..evidence.telling import proof_line, red_output
from ..text import bullets, clip, fenced, joined, section, some_of
from ..workspace import Workspace
from .agenda import Agenda
from .gate import Gate

# A glob that matches more files than this says nothing of which one matters.
NARROW_GLOB = 2


def specification(agenda: Agenda, milestone: str) -> str:
    return section(f"Specification of {milestone}", clip(agenda.specification(milestone), 12_000))


def _rule_sections(rules: dict[str, str]) -> list[str]:
    return [section(f"The rules in {path}", fenced(clip(text, 12_000), "markdown")) for path, text in rules.items()]


def instructions(git: Git, commit: str, agenda: Agenda, conversation: ConversationId) -> list[str]:
    """What the user's own files tell a conversation to do. If a commit changes that, the model must hear of it."""
    row_id, milestone = conversation.row, conversation.milestone
    globs = agenda.proposal.row(row_id).scope if row_id else agenda.proposal.milestone(milestone).fix_scope
    rules = root_rules(git, commit) | folder_rules(git, commit, git.files(commit), globs)
    row = section("Your row", agenda.row_text(row_id)) if row_id else ""
    return [row, specification(agenda, milestone), *_rule_sections(rules)]


class Briefs:
    def __init__(self, plan: Plan, workspace: Workspace, history_chars: int) -> None:
        self._plan = plan
        self._workspace = workspace
        self._history_chars = history_chars
        self._diff_chars = min(120_000, history_chars // 4)
        self._files_at = functools.lru_cache(2)(workspace.git.files)

    def project(self, agenda: Agenda) -> str:
        plan, workspace, head = self._plan, self._workspace, agenda.receipt.head
        tracked = self._files_at(plan.base if workspace.git.has(plan.base) else head)
        about = project_brief(workspace, agenda.bank, head, tracked, self._history_chars)
        if plan.operation == "reconcile":  # its request is a review, which nobody has vouched for
            return about
        return joined(about, request_brief(workspace, plan.request, pinned_texts(plan, workspace.folder)))

    def _users_answers(self) -> str:
        return section("What the user said during planning", clip(bullets(self._plan.answers), 8000))

    def _rules_above(self, head: str, globs: Sequence[str]) -> list[str]:
        return _rule_sections(folder_rules(self._workspace.git, head, self._files_at(head), globs))

    def for_work(self, task: str, gate: Gate) -> Brief:
        agenda, lessons = gate.agenda, lessons_brief(self._workspace.objects.repository.root)
        own = joined(
            task,
            self._terms(gate),
            *self._rules_above(agenda.receipt.head, gate.globs),
            lessons,
            self._files(task, gate),
        )
        common = joined(prompt("work"), self._users_answers())
        return Brief(self.project(agenda), common, joined(own, self.work_so_far(agenda)))

    def _terms(self, gate: Gate) -> str:
        """The scope and checks, which no conversation is ever without."""
        plan = self._plan
        lines = [f"You may change only: {', '.join(gate.globs) or 'nothing'}"]
        for check in gate.checks:
            place = f" in {check.cwd}" if check.cwd else ""
            lines.append(f"Check `{check.name}`: `{shlex.join(check.argv)}`{place}")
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
        evidence = [commit.tests for commit in gate.agenda.receipt.commits if commit.tests]
        if evidence and (known := evidence[-1].known_failures):
            lines.append(f"Already failing, and blocking nothing: {some_of(known)}")
        limits = plan.limits
        lines.append(f"You have {limits.max_turns_per_row} turns; a command has {limits.max_command_seconds} s.")
        return section("Scope and checks", bullets(lines))

    def _files(self, task: str, gate: Gate) -> str:
        tracked, focus = self._files_at(gate.agenda.receipt.head), self._plan.focus
        present, paths = set(tracked), list[str]()
        for glob in gate.globs:
            found = matching([glob], tracked) if "*" in glob else []
            paths += [glob] if glob in present else found if len(found) <= NARROW_GLOB else []
            paths += [path for path in found if path in focus or path in task]
        paths = list(dict.fromkeys(paths))
        names = identifiers(f"{task}\n{self._plan.request}")
        names += [name for path in paths for name in focus.get(path, ())]
        return files_brief(self._workspace, paths, names, [path for path in paths if covers(gate.tests, path)])

    def work_so_far(self, agenda: Agenda) -> str:
        workspace = self._workspace
        if workspace.is_untouched:
            return ""
        try:
            diff = workspace.git.diff(agenda.receipt.head, workspace.work_tree())
        except Refusal as refusal:
            return section("Your uncommitted work", refusal.text)
        return section("Your uncommitted work", diff and fenced(workspace.preview(diff, self._diff_chars // 2), "diff"))

    def finished_work(self, agenda: Agenda, milestone: str) -> str:
        """What reviewers judge and consolidation records. All of them share it, so that it is paid for once."""
        commits = [one for one in agenda.receipt.standing_commits if one.milestone == milestone and one.checks]
        outdated = [f"{test.test}: {test.why}" for commit in commits if commit.tests for test in commit.tests.outdated]
        rows = clip("\n".join(agenda.row_texts(milestone)), 6000)
        return joined(
            f"# The work on {milestone}",
            section(
                "Old tests that the author declared outdated: check that the task called for it", bullets(outdated)
            ),
            specification(agenda, milestone),
            section("Rows", rows),
            section(
                "Taken off the branch by the user, and not to be made again", bullets(self._dropped(agenda, milestone))
            ),
            self._users_answers(),
            *self._rules_above(agenda.receipt.head, self._plan.proposal.milestone(milestone).fix_scope),
            section("Check evidence", clip("\n".join(map(self._evidence, commits)), 8000)),
            self._diff(agenda, milestone),
        )

    def _dropped(self, agenda: Agenda, milestone: str) -> list[str]:
        own = [commit for commit in agenda.receipt.commits if commit.milestone == milestone and commit.kind == "row"]
        made = {commit.item for commit in own if commit.id not in agenda.receipt.withdrawn}
        return [commit.subject for commit in own if commit.item not in made]

    def _evidence(self, commit: Commit) -> str:
        red_runs = [run for run in commit.checks if run.phase in ("red", "prepare")]
        reds = [red_output(run, commit.tests, self._workspace.outputs) for run in red_runs]
        shown = "".join(f"\n  With the tests alone: {text}" for text in reds if text)
        return f"- {commit.subject}: {proof_line(commit.checks, commit.tests)}{shown}"

    def _diff(self, agenda: Agenda, milestone: str) -> str:
        workspace, head, own = self._workspace, agenda.receipt.head, agenda.own_commits(self._workspace.git, milestone)
        changed = {change.path for parent, commit in own for change in workspace.git.changes(parent, commit)}
        paths = sorted(path for path in changed if not agenda.bank.belongs_to_host(path))
        if not paths:
            return section("Diff", "No commit of Tabilet's holds this work. Read the code that its rows name.")
        diff = workspace.git.diff(own[0][0], head, *(paths if len(paths) < 1000 else ()))
        shown = fenced(workspace.preview(without_headers(diff), self._diff_chars), "diff")
        return joined(section("Diff", shown), surroundings(workspace, own[0][0], head, paths))


def without_headers(diff: str) -> str:
    """Blob IDs tell a model nothing, and `diff --git` already names the file."""
    files = re.findall(r"(?ms)(^diff --git .*?)(^@@ .*?|)(?=^diff --git |\Z)", diff)
    return "".join(re.sub(r"(?m)^(index |--- |\+\+\+ ).*\n", "", head) + hunks for head, hunks in files)
