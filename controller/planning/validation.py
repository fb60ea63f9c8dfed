"""Turns a proposal into a plan, or into the reasons why the user must not see it."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import Refusal
from ...globs import covers
from ...receipts.plan import Limits, Plan, Proposal
from ..bank.status_file import item_key
from ..limits import USER_ONLY
from ..scope import path_fault
from ..text import bullets, some_of
from .bank_basis import basis_of
from .basis import Outline, PlanningContext


@dataclass(frozen=True)
class Draft:
    """A valid plan."""

    plan: Plan
    outline: Outline


class InvalidProposal(Refusal):
    def __init__(self, faults: Sequence[str]) -> None:
        self.faults = bullets(list(dict.fromkeys(faults))[:40])
        super().__init__(f"The proposal is not valid. Fix these and propose again:\n{self.faults}")


def validate(context: PlanningContext, proposal: Proposal, *, approved: bool = False) -> Draft:
    objects, outline = context.workspace.objects, basis_of(context.operation).outline(context, proposal)
    limits, limit_faults = _limits(context, proposal, outline)
    faults = [
        *outline.faults,
        *(
            f"The row {row.item} could change only files that belong to planning and the host. Use `files`."
            for _, row in proposal.rows()
            if row.scope and all(map(context.bank.belongs_to_host, row.scope))
        ),
        *term_faults(proposal, context.shares, context.tracked, approved=approved),
        *limit_faults,
        *filter(None, [context.dependency_fault(proposal.dependencies)] if proposal.dependencies else []),
    ]
    # These ask a container and Git, which can be asked only about terms that are sound.
    if not faults:
        faults = _program_faults(context, proposal) + ([] if approved else _ignored_path_faults(context, proposal))
    if faults:
        raise InvalidProposal(faults)
    plan = Plan(
        operation=context.operation,
        request=context.request,
        milestone=context.milestone,
        proposal=proposal,
        diff=objects.git.diff(context.base, objects.tree_with_files(context.base, outline.files), most_bytes=-1),
        branch=objects.branch,
        base=context.base,
        image=context.image,
        image_id=context.workspace.sandbox.image.id,
        shares=context.shares,
        limits=limits,
        sandbox=context.workspace.sandbox.terms,
        references=list(context.references),
        old_versions=context.versions_of(proposal.dependencies) if proposal.dependencies else {},
        author=objects.repository.identity("author"),
    )
    return Draft(plan, outline)


def _ignored_path_faults(context: PlanningContext, proposal: Proposal) -> list[str]:
    scope = [glob for milestone in proposal.milestones for glob in milestone.fix_scope]
    if any(glob.endswith(".gitignore") for glob in scope):
        return []
    ignored = context.workspace.git.ignore_sources(glob for glob in scope if "*" not in glob)
    return [
        f"{rules} makes Git ignore {path}, so no commit could hold it. Choose another path, or change that file."
        for path, rules in ignored.items()
    ]


def _limits(context: PlanningContext, proposal: Proposal, outline: Outline) -> tuple[Limits, list[str]]:
    open_to_planner = [name for name in Limits.model_fields if name not in USER_ONLY]
    unknown = proposal.limits.keys() - open_to_planner
    faults = [f"`limits` can hold only: {', '.join(open_to_planner)}."] if unknown else []
    proposed = {name: value for name, value in proposal.limits.items() if name in open_to_planner}
    limits = context.default_limits.model_copy(update={**proposed, **context.chosen_limits})
    rows = sum(len(milestone.rows) for milestone in proposal.milestones)
    # A review that no row's commit precedes is opened by a commit of its own.
    bookkeeping = bool(outline.files) + sum(1 if proposal.milestone(name).rows else 2 for name in outline.closed)
    least = {
        "max_rows": rows,
        "max_commits": rows + bool(proposal.dependencies) + bookkeeping,
        "max_provider_attempts": 2 * rows + 3 * len(outline.reviewed),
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
        is_provided = check.provided_by and covers(scope, program.removeprefix("./"))
        made_later = is_projects_own(program) and (proposal.prepare or is_provided)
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


def is_projects_own(program: str) -> bool:
    """A program with a relative path comes from the working copy, not from the image."""
    return "/" in program and not program.startswith("/")


def term_faults(
    proposal: Proposal, shares: Sequence[str], tracked: Sequence[str], *, approved: bool = False
) -> list[str]:
    """In a plan that is `approved` already, a `provided_by` that fits two rows means the first."""
    faults = _check_faults(proposal, approved) + _path_faults(proposal, tracked)
    return faults + _cache_faults(proposal, shares, tracked)


def _check_faults(proposal: Proposal, approved: bool) -> list[str]:
    rows, checks = list(proposal.rows()), {check.name: check for check in proposal.checks}
    names = [f"check {check.name}" for check in proposal.checks] + [f"milestone {m.id}" for m in proposal.milestones]
    names += [f"row {row_id.milestone}/{item_key(row_id.item)}" for row_id, _ in rows]
    faults = [f"The {name} is listed twice." for name, uses in Counter(names).items() if uses > 1]
    if proposal.milestones and not checks:
        faults.append("Give at least one check.")
    for check in proposal.checks:
        if not check.argv[0] or "=" in check.argv[0] or check.argv[0].startswith("-"):
            faults.append(f"The check {check.name} must start with a program. To set a variable, start with `env`.")
        if check.provided_by is not None and not (providers := proposal.providers_of(check)):
            faults.append(f"`provided_by` of the check {check.name} must be a row of this proposal, such as M01/T1.")
        elif check.provided_by is not None and len(providers) > 1 and not approved:
            fitting = some_of(list(map(str, providers)))
            faults.append(f"`provided_by` of the check {check.name} fits {fitting}: choose one.")
        for field, path in (("cwd", check.cwd), ("report", check.report)):
            if path not in ("", ".") and (fault := path_fault(path)):
                faults.append(f"`{field}` of the check {check.name} {fault}.")
    reached = set()
    for row_id, row in rows:
        reached.add(row_id)
        if not row.checks:
            faults.append(f"The row {row.item} needs at least one check.")
        if "\n" in row.item or "\r" in row.item:
            faults.append(f"The item {row.item!r} must be one line.")
        for name in row.checks:
            if name not in checks:
                faults.append(f"The row {row.item} names the check {name}, which is not in `checks`.")
            elif not reached.issuperset(proposal.providers_of(checks[name])[:1]):
                faults.append(f"The row {row.item} needs the check {name}, which only a later row provides.")
    return faults


def _path_faults(proposal: Proposal, tracked: Sequence[str]) -> list[str]:
    faults = []
    for glob in dict.fromkeys(glob for milestone in proposal.milestones for glob in milestone.fix_scope):
        if fault := path_fault(glob):
            faults.append(f"The path {glob!r} {fault}.")
        elif "*" not in glob and any(path.startswith(f"{glob}/") for path in tracked):
            faults.append(f"The path {glob!r} is a folder. Write {glob}/** for all that is in it.")
    return faults


def _cache_faults(proposal: Proposal, shares: Sequence[str], tracked: Sequence[str]) -> list[str]:
    faults = []
    for cache in proposal.caches:
        if fault := path_fault(cache):
            faults.append(f"The cache {cache!r} {fault}.")
        elif set(cache) & set("*?") or cache.endswith("/") or proposal.caches.count(cache) > 1:
            faults.append(f"The cache {cache!r} must be one plain folder name, given once, with no slash at its end.")
        elif any(f"{share}/".startswith(f"{cache}/") for share in shares):
            faults.append(f"The cache {cache!r} would cover a shared folder. Name a folder inside the share.")
        elif any(f"{path}/".startswith(f"{cache}/") or cache.startswith(f"{path}/") for path in tracked):
            faults.append(f"The cache {cache!r} would hide tracked files. A cache is an ignored folder.")
    return faults
