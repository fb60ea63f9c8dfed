"""The first message of each conversation: enough that the first turn is already useful."""

import contextlib
import shlex
from collections.abc import Sequence

from ...errors import Refusal
from ...receipts.plan import PlannedMilestone
from ..model.brief import bullets, joined, project_brief, section
from ..text import clip, fenced
from .commits import MILESTONE_TRAILER
from .horizon import Horizon

LESSONS_SHOWN = 5
HISTORY_SEARCHED = 2000


def shared_brief(horizon: Horizon) -> str:
    start = horizon.plan.base if horizon.workspace.copy.git.has(horizon.plan.base) else horizon.receipt.head
    return project_brief(horizon.workspace, horizon.bank, start, horizon.provider.settings.max_history_chars)


def specification(horizon: Horizon, milestone_id: str) -> str:
    text = clip(horizon.bank.specification(milestone_id), 12_000)
    return section(f"Specification of {milestone_id}", text and fenced(text.strip(), "markdown"))


def rows_of(horizon: Horizon, milestone_id: str) -> str:
    milestone = horizon.bank.milestones[milestone_id]
    return section(f"Rows of {milestone.file.path}", clip("\n".join(row.text for row in milestone.rows), 6000))


def terms(horizon: Horizon, globs: Sequence[str], checks: Sequence[str], tests: Sequence[str] = ()) -> str:
    """The scope and checks, which no conversation is ever without."""
    proposal, plan = horizon.proposal, horizon.plan
    lines = [f"You may change only: {', '.join(globs) or 'nothing'}"]
    lines += [f"Check `{name}` must pass: `{shlex.join(proposal.check(name).argv)}`" for name in checks]
    if tests:
        lines.append(f"Red before green: with only your changes to {', '.join(tests)}, a check must fail.")
    if proposal.prepare:
        lines.append(f"Before the checks the host runs: `{shlex.join(proposal.prepare)}`")
    if plan.shares:
        lines.append(f"Read-only, and visible to commands but not to file tools: {', '.join(plan.shares)}")
    if proposal.boundary:
        lines.append(f"Out of bounds: {proposal.boundary}")
    lines.append(f"You have {plan.limits.max_turns_per_row} turns; a command has {plan.limits.max_command_seconds} s.")
    return section("Scope and checks", bullets(lines))


def files_in_scope(horizon: Horizon, globs: Sequence[str]) -> str:
    """The files that the plan names one by one, as far as they are small: the model would read them first."""
    budget, parts = min(32_000, horizon.provider.settings.max_history_chars // 12), []
    for path in (glob for glob in globs if "*" not in glob):
        with contextlib.suppress(Refusal, UnicodeDecodeError):
            if len(data := horizon.workspace.read(path)) <= budget and b"\0" not in data:
                parts.append(section(f"{path}, as it is now", fenced(data.decode("utf-8-sig"))))
                budget -= len(data)
    return joined(*parts)


def lessons(horizon: Horizon) -> str:
    frequent = horizon.lessons.most_frequent()[:LESSONS_SHOWN]
    lines = [f"{lesson.reason[:150]} ({lesson.count}x)" for lesson in frequent]
    return section("Lessons: earlier work here lost turns when it", bullets(lines))


def _diff_budget(horizon: Horizon) -> int:
    return min(120_000, horizon.provider.settings.max_history_chars // 4)


def work_so_far(horizon: Horizon) -> str:
    workspace = horizon.workspace
    if workspace.known_clean:
        return ""
    try:
        diff = workspace.copy.git.diff(horizon.receipt.head, workspace.work_tree())
    except Refusal as refusal:
        return section("Your uncommitted work", refusal.text)
    return section(
        "Your uncommitted work", diff and fenced(workspace.preview(diff, _diff_budget(horizon) // 2), "diff")
    )


def milestone_diff(horizon: Horizon, milestone: PlannedMilestone) -> str:
    """All that Tabilet's commits did for a milestone, in this horizon and earlier ones, the bank aside."""
    git, head = horizon.workspace.copy.git, horizon.receipt.head
    log = [
        entry.split("\n", 1) for entry in git.fields("log", "-z", f"-{HISTORY_SEARCHED}", "--format=%H %P%n%B", head)
    ]
    trailer = f"{MILESTONE_TRAILER}: {milestone.id}"
    own = [ids.split() for ids, message in log if trailer in message.rstrip().rpartition("\n\n")[2].split("\n")]
    parents = [ids[1] if ids[1:] else "" for ids in own]
    changed = {change.path for ids, parent in zip(own, parents, strict=True) for change in git.changes(parent, ids[0])}
    paths = sorted(path for path in changed if not horizon.bank.is_hosts(path))
    if not paths:
        return section("Diff", "No commit of Tabilet's holds this milestone's work. Read the code that its rows name.")
    diff = git.diff(parents[-1], head, *(paths if len(paths) < 1000 else ()))
    return section("Diff", fenced(horizon.workspace.preview(diff, _diff_budget(horizon)), "diff"))
