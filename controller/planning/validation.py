"""Turns a proposal into a plan, or into the reasons why the user must not see it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ...errors import Refusal
from ...receipts.plan import Limits, Operation, Plan, Proposal
from ...sandbox.probe import missing_programs
from ..bank.memory_bank import Bank
from ..limits import USER_ONLY
from ..scope import covers
from ..tools.workspace import Workspace
from .bank_rules import edit_faults, order_faults, rows_left, workable
from .files import planned_files
from .terms import is_projects_own, term_faults


@dataclass(frozen=True)
class Draft:
    """A valid plan, with the bank as it will be once the plan is committed."""

    plan: Plan
    bank: Bank


@dataclass
class Ground:
    """What a plan is made on, and what the user has asked of it."""

    workspace: Workspace
    bank: Bank
    operation: Operation
    request: str
    image: str
    shares: list[str]
    default_limits: Limits
    chosen_limits: Mapping[str, float] = field(default_factory=dict)
    milestone: str | None = None

    @cached_property
    def base(self) -> str:
        return self.workspace.copy.head()

    @cached_property
    def tracked(self) -> list[str]:
        return self.workspace.copy.git.files(self.base)


def validate(ground: Ground, proposal: Proposal) -> Draft:
    before, copy = ground.bank, ground.workspace.copy
    files = planned_files(proposal, before)
    after = Bank({path: data for path, data in {**before.files, **files}.items() if data is not None})
    limits, limit_faults = _limits(ground, proposal, after, plans=bool(files))
    faults = [
        *_operation_faults(ground, proposal, files),
        *edit_faults(before, after, proposal, ground.operation),
        *order_faults(after, proposal),
        *term_faults(proposal, ground.shares, ground.tracked),
        *limit_faults,
    ]
    if faults := list(dict.fromkeys(faults or _program_faults(ground, proposal))):
        raise Refusal(
            "The proposal is not valid. Mend these and propose again:\n" + "\n".join(f"- {f}" for f in faults[:40])
        )
    plan = Plan(
        operation=ground.operation,
        request=ground.request,
        milestone=ground.milestone,
        proposal=proposal,
        diff=copy.git.diff(ground.base, copy.tree_with_files(ground.base, files), most_bytes=-1),
        branch=copy.branch,
        base=ground.base,
        image=ground.image,
        image_id=ground.workspace.image.id,
        shares=ground.shares,
        limits=limits,
    )
    return Draft(plan, after)


def _operation_faults(ground: Ground, proposal: Proposal, files: Mapping[str, bytes | None]) -> Iterator[str]:
    named, tracked = [milestone.id for milestone in proposal.milestones], set(ground.tracked)
    if not named and not files:
        yield "The proposal changes nothing and runs nothing. If there is nothing to do, call stop."
    for path in files:
        parents = [path[:at] for at, character in enumerate(path) if character == "/"]
        if (path in tracked and path not in ground.bank.files) or any(p in tracked or p in files for p in parents):
            yield f"{path} is a symbolic link, or lies behind a link or a file, so planning cannot write it."
    if files.get("AGENTS.md", b"" if "AGENTS.md" in tracked or ground.operation != "init" else None) is None:
        yield "The project must have an AGENTS.md."
    for row in (row for milestone in proposal.milestones for row in milestone.rows):
        if row.scope and all(map(ground.bank.is_hosts, row.scope)):
            yield f"The row {row.item} could change only files that belong to planning and the host. Use `files`."
    if ground.milestone and named != [ground.milestone]:
        yield f"The user asked for {ground.milestone} alone."
    if ground.operation == "next":
        if files:
            yield "Next changes no file. Leave `files` empty."
        first = workable(ground.bank)[:1]
        if first and named and named[0] not in (first[0].id, ground.milestone) and named[0] not in ground.request:
            yield f"{first[0].id} has priority and has work that is ready, so it comes first."


def _limits(ground: Ground, proposal: Proposal, bank: Bank, *, plans: bool) -> tuple[Limits, list[str]]:
    open_to_planner = [name for name in Limits.model_fields if name not in USER_ONLY]
    faults = [
        f"`limits` can hold only: {', '.join(open_to_planner)}." for n in proposal.limits if n not in open_to_planner
    ]
    proposed = {name: value for name, value in proposal.limits.items() if name in open_to_planner}
    limits = ground.default_limits.model_copy(update={**proposed, **ground.chosen_limits})
    rows = sum(len(milestone.rows) for milestone in proposal.milestones)
    closing = [m for m in proposal.milestones if m.id in bank.milestones and not rows_left(bank.milestones[m.id], m)]
    least = {
        "max_rows": rows,
        "max_commits": plans + rows + len(closing) + sum(not milestone.rows for milestone in closing),
        "max_provider_attempts": 2 * rows + 3 * len(closing),
    }
    for name, needed in least.items():
        if getattr(limits, name) < needed and name not in ground.chosen_limits:
            faults.append(f"This plan needs {name} of at least {needed}. Raise it in `limits`, or plan less.")
    return limits, faults


def _program_faults(ground: Ground, proposal: Proposal) -> list[str]:
    scope = [glob for milestone in proposal.milestones for glob in milestone.fix_scope]
    programs = {"prepare": proposal.prepare[0]} if proposal.prepare else {}
    for check in proposal.checks:
        program = check.argv[0]
        made_later = is_projects_own(program) and (
            proposal.prepare or (check.provided_by and covers(scope, program.removeprefix("./")))
        )
        if not made_later:
            programs[f"the check {check.name}"] = program
    missing = missing_programs(ground.workspace.pool, sorted(set(programs.values())))
    return [
        f"The program {program!r} of {user} is not in the image. Use one that is, or stop and say what the image lacks."
        for user, program in programs.items()
        if program in missing
    ]
