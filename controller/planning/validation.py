"""Turns a proposal into a plan, or into the reasons why the user must not see it."""

import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...errors import Refusal
from ...receipts.plan import Check, Dependency, Limits, Operation, Plan, Proposal, ReferenceServer, SandboxTerms
from ...sandbox.probe import missing_programs
from ..bank.memory_bank import Bank
from ..bank.planned_files import planned_files
from ..limits import USER_ONLY
from ..scope import covers
from ..text import bullets
from ..workspace.workspace import Workspace
from .bank_rules import edit_faults, order_faults, rows_left, workable
from .terms import is_projects_own, term_faults

PRIVATE_MILESTONE = "M01"


@dataclass(frozen=True)
class Draft:
    """A valid plan, with the bank as it will be once the plan is committed."""

    plan: Plan
    bank: Bank


@dataclass
class PlanningContext:
    """What a plan is made on, and what the user has asked of it."""

    workspace: Workspace
    project_bank: Bank
    operation: Operation
    request: str
    image: str
    shares: list[str]
    default_limits: Limits
    chosen_limits: Mapping[str, float] = field(default_factory=dict)
    milestone: str | None = None
    saved_checks: Sequence[Check] = ()
    sandbox: SandboxTerms = field(default_factory=SandboxTerms)
    # Why these packages cannot be added, if they cannot.
    dependency_fault: Callable[[Sequence[Dependency]], str] = lambda _: "No package can be added here."
    references: Sequence[ReferenceServer] = ()
    _has_program: dict[str, bool] = field(default_factory=dict)

    @cached_property
    def bank(self) -> Bank:
        """The bank that the plan adds to."""
        return Bank({}) if self.operation == "do" else self.project_bank

    @cached_property
    def base(self) -> str:
        return self.workspace.objects.head()

    @cached_property
    def tracked(self) -> list[str]:
        return self.workspace.git.files(self.base)

    def missing_programs(self, programs: Collection[str]) -> list[str]:
        """Nothing changes while a plan is made, so each program is looked for once."""
        if unknown := sorted(set(programs) - self._has_program.keys()):
            missing = missing_programs(self.workspace.containers, unknown)
            self._has_program |= {program: program not in missing for program in unknown}
        return [program for program in programs if not self._has_program[program]]


def validate(context: PlanningContext, proposal: Proposal, *, approved: bool = False) -> Draft:
    before, objects, private = context.bank, context.workspace.objects, context.operation == "do"
    if private:
        _refuse(list(_private_faults(proposal)))
    files = planned_files(proposal, before)
    after, committed = before.with_files(files), {} if private else files
    limits, limit_faults = _limits(context, proposal, after, plans=bool(committed))
    _refuse(
        [
            *_operation_faults(context, proposal, committed),
            *edit_faults(before, after, proposal, context.operation),
            *order_faults(after, proposal),
            *term_faults(proposal, context.shares, context.tracked, approved=approved),
            *limit_faults,
            *filter(None, [context.dependency_fault(proposal.dependencies)] if proposal.dependencies else []),
        ]
    )
    _refuse(_program_faults(context, proposal) + ([] if approved else _ignored_path_faults(context, proposal)))
    plan = Plan(
        operation=context.operation,
        request=context.request,
        milestone=context.milestone,
        proposal=proposal,
        diff=objects.git.diff(context.base, objects.tree_with_files(context.base, committed), most_bytes=-1),
        branch=objects.branch,
        base=context.base,
        image=context.image,
        image_id=context.workspace.sandbox.image_id,
        shares=context.shares,
        limits=limits,
        sandbox=context.sandbox,
        author=objects.repository.identity("author"),
    )
    return Draft(plan, after)


def _refuse(faults: list[str]) -> None:
    if faults:
        raise Refusal(
            f"The proposal is not valid. Fix these and propose again:\n{bullets(list(dict.fromkeys(faults))[:40])}"
        )


def _private_faults(proposal: Proposal) -> Iterator[str]:
    if [milestone.id for milestone in proposal.milestones] != [PRIVATE_MILESTONE] or not proposal.milestones[0].rows:
        yield f"Give one milestone, {PRIVATE_MILESTONE}, with at least one row."
    if proposal.files or any(milestone.retire or milestone.depends_on for milestone in proposal.milestones):
        yield "There is no bank here: leave out `files`, `retire` and `depends_on`."
    yield from (
        f"The row {row.item} needs a `task` and `paths`." for _, row in proposal.rows() if not (row.task and row.scope)
    )


def _ignored_path_faults(context: PlanningContext, proposal: Proposal) -> list[str]:
    scope = [glob for milestone in proposal.milestones for glob in milestone.fix_scope]
    if any(glob.endswith(".gitignore") for glob in scope):
        return []
    ignored = context.workspace.git.ignore_sources(glob for glob in scope if "*" not in glob)
    return [
        f"{rules} makes Git ignore {path}, so no commit could hold it. Choose another path, or change that file."
        for path, rules in ignored.items()
    ]


def _operation_faults(context: PlanningContext, proposal: Proposal, files: Mapping[str, bytes | None]) -> Iterator[str]:
    named, tracked = [milestone.id for milestone in proposal.milestones], set(context.tracked)
    if not named and not files:
        yield "The proposal changes nothing and runs nothing. If there is nothing to do, call stop."
    for path in files:
        parents = [path[:at] for at, character in enumerate(path) if character == "/"]
        if (path in tracked and path not in context.bank.files) or any(p in tracked or p in files for p in parents):
            yield f"{path} is a symbolic link, or lies behind a link or a file, so planning cannot write it."
    is_deleted = "AGENTS.md" in files and files["AGENTS.md"] is None
    if is_deleted or (context.operation == "init" and "AGENTS.md" not in {*files, *tracked}):
        yield "The project must have an AGENTS.md."
    for row in (row for milestone in proposal.milestones for row in milestone.rows):
        if row.scope and all(map(context.project_bank.belongs_to_host, row.scope)):
            yield f"The row {row.item} could change only files that belong to planning and the host. Use `files`."
    if context.milestone and named != [context.milestone]:
        yield f"The user asked for {context.milestone} alone."
    if context.operation == "next":
        if files:
            yield "Next changes no file. Leave `files` empty."
        first = workable(context.bank)[:1]
        if first and named and named[0] not in (first[0].id, context.milestone) and named[0] not in context.request:
            yield f"{first[0].id} has priority and has work that is ready, so it comes first."


def _limits(context: PlanningContext, proposal: Proposal, bank: Bank, *, plans: bool) -> tuple[Limits, list[str]]:
    open_to_planner = [name for name in Limits.model_fields if name not in USER_ONLY]
    faults = [
        f"`limits` can hold only: {', '.join(open_to_planner)}." for n in proposal.limits if n not in open_to_planner
    ]
    proposed = {name: value for name, value in proposal.limits.items() if name in open_to_planner}
    limits = context.default_limits.model_copy(update={**proposed, **context.chosen_limits})
    rows = sum(len(milestone.rows) for milestone in proposal.milestones)
    closing = [m for m in proposal.milestones if m.id in bank.milestones and not rows_left(bank.milestones[m.id], m)]
    bookkeeping = int(plans) + len(closing) + sum(not milestone.rows for milestone in closing)
    least = {
        "max_rows": rows,
        "max_commits": rows + bool(proposal.dependencies) + (0 if context.operation == "do" else bookkeeping),
        "max_provider_attempts": 2 * rows + 3 * len(closing),
    }
    for name, needed in least.items():
        if getattr(limits, name) < needed and name not in context.chosen_limits:
            faults.append(f"This plan needs {name} of at least {needed}. Raise it in `limits`, or plan less.")
    return limits, faults


def _program_faults(context: PlanningContext, proposal: Proposal) -> list[str]:
    scope = [glob for milestone in proposal.milestones for glob in milestone.fix_scope]
    programs = {"prepare": proposal.prepare[0]} if proposal.prepare else {}
    for check in proposal.checks:
        program = check.argv[0]
        if is_projects_own(program):
            program = f"./{posixpath.normpath(posixpath.join(check.cwd, program))}"
        made_later = is_projects_own(program) and (
            proposal.prepare or (check.provided_by and covers(scope, program.removeprefix("./")))
        )
        if not made_later:
            programs[f"the check {check.name}"] = program
    if proposal.dependencies:  # they may bring the programs
        return []
    missing = context.missing_programs(programs.values())
    return [
        f"The program {program!r} of {user} is not in the image. Use one that is, or stop and say what the image lacks."
        for user, program in programs.items()
        if program in missing
    ]
