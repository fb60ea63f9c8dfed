"""What a plan is made on. For `do` that is the request and the code; `bank_basis.py` adds the memory bank."""

import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...errors import bad_usage
from ...receipts.plan import Check, Dependency, Limits, Operation, Proposal, ReferenceServer, RowId
from ...sandbox.containers.probe import missing_programs
from ...sandbox.git.repository import Repository
from ..agent.prompts import prompt
from ..bank.memory_bank import Bank, Files, read_commit
from ..limits import default_limits
from ..workspace import Workspace

ONLY_MILESTONE = "M01"


@dataclass(kw_only=True)
class PlanningContext:
    """What a plan is made on, and what the user has asked of it."""

    workspace: Workspace
    operation: Operation
    request: str = ""
    image: str
    default_limits: Limits = field(default_factory=default_limits)
    chosen_limits: Mapping[str, float] = field(default_factory=dict)
    milestone: str | None = None
    saved_checks: Sequence[Check] = ()
    # Why these packages cannot be added, if they cannot.
    dependency_fault: Callable[[Sequence[Dependency]], str] = lambda _: "No package can be added here."
    # For those that the project has already, by `spec`.
    versions_of: Callable[[Sequence[Dependency]], dict[str, str]] = lambda _: {}
    references: Sequence[ReferenceServer] = ()
    _has_program: dict[str, bool] = field(default_factory=dict)

    @property
    def shares(self) -> list[str]:
        return list(self.workspace.checker.terms.shares)

    @cached_property
    def bank(self) -> Bank:
        return read_commit(self.workspace.git, self.base)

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


@dataclass(frozen=True)
class Outline:
    """What a proposal means for the project's records."""

    faults: list[str]
    # The milestones that it finishes, and that are therefore reviewed.
    reviewed: list[str]
    # Those whose closing is a commit.
    closed: list[str] = field(default_factory=list)
    # What the planning commit writes.
    files: Files = field(default_factory=dict)
    # The rows whose words are the bank's, and not the proposal's.
    row_texts: Mapping[RowId, str] = field(default_factory=dict)


class Basis:
    def require_plannable(
        self, repository: Repository, commit: str, operation: Operation, milestone: str | None, claim: str | None
    ) -> None:
        """Before any request is paid for."""
        if claim:
            raise bad_usage("`do` has no milestone that others could know.", "Use `tabilet chat` with `--claim`.")
        if milestone:
            fix = f"Run `tabilet chat {shlex.quote(str(repository.root))} --operation next`."
            raise bad_usage("`do` uses no memory bank, so it takes no --milestone.", fix)

    def instructions(self, operation: Operation) -> str:
        return prompt("plan-do")

    def state(self, context: PlanningContext) -> str:
        """What the planner must know besides the code."""
        return ""

    def outline(self, context: PlanningContext, proposal: Proposal) -> Outline:
        return Outline(list(_faults(proposal)), [ONLY_MILESTONE])


def _faults(proposal: Proposal) -> Iterator[str]:
    has_work = proposal.dependencies or any(proposal.rows())
    if [milestone.id for milestone in proposal.milestones] != [ONLY_MILESTONE] or not has_work:
        yield f"Give one milestone, {ONLY_MILESTONE}, with at least one row unless it only changes `dependencies`."
    elif not (proposal.milestones[0].title and proposal.milestones[0].acceptance):
        yield f"The milestone {ONLY_MILESTONE} needs `title` and `acceptance`."
    if proposal.files or any(milestone.retire or milestone.depends_on for milestone in proposal.milestones):
        yield "There is no bank here: leave out `files`, `retire` and `depends_on`."
    bare = [row.item for _, row in proposal.rows() if not (row.task and row.scope)]
    yield from (f"The row {item} needs a `task` and `paths`." for item in bare)
