"""The steps that a horizon can take, as data."""

from dataclasses import dataclass

from ...receipts.ids import ConversationId, RowId


@dataclass(frozen=True)
class Rebuild:
    pass


@dataclass(frozen=True)
class FinishLanding:
    pass


@dataclass(frozen=True)
class Shelve:
    """The copy holds work that is no longer next."""

    owner: ConversationId


@dataclass(frozen=True)
class RunBaseline:
    pass


@dataclass(frozen=True)
class CommitPlan:
    pass


@dataclass(frozen=True)
class AddDependencies:
    pass


@dataclass(frozen=True)
class RunRow:
    row: RowId


@dataclass(frozen=True)
class OpenReview:
    milestone: str


@dataclass(frozen=True)
class RunReview:
    milestone: str
    iteration: int


@dataclass(frozen=True)
class FixFindings:
    milestone: str
    iteration: int


@dataclass(frozen=True)
class StopReview:
    milestone: str


@dataclass(frozen=True)
class CloseMilestone:
    milestone: str


@dataclass(frozen=True)
class VerifyHead:
    pass


@dataclass(frozen=True)
class Complete:
    pass


@dataclass(frozen=True)
class BranchMoved:
    pass


@dataclass(frozen=True)
class BankUnusable:
    faults: tuple[str, ...]


@dataclass(frozen=True)
class RowsStuck:
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class EvidenceDue:
    milestone: str


@dataclass(frozen=True)
class ActionsDue:
    pass


Pause = BranchMoved | BankUnusable | RowsStuck | EvidenceDue | ActionsDue
Step = (
    Rebuild
    | FinishLanding
    | Shelve
    | RunBaseline
    | CommitPlan
    | AddDependencies
    | RunRow
    | OpenReview
    | RunReview
    | FixFindings
    | StopReview
    | CloseMilestone
    | VerifyHead
    | Complete
    | Pause
)


def writer_of(step: Step) -> ConversationId | None:
    """The conversation whose uncommitted work the copy may hold during this step."""
    match step:
        case RunRow(row):
            return row.conversation
        case FixFindings(milestone, iteration):
            return ConversationId(role="fix", milestone=milestone, iteration=iteration)
        case CloseMilestone(milestone):
            return ConversationId(role="consolidate", milestone=milestone)
    return None
