"""A horizon's whole life. `next_step` reads only its arguments, so resuming is no second path."""

import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from ...errors import Exit, Stop, needs_review
from ...receipts.plan import ConversationId, Role
from ...receipts.receipt import Receipt, WaitsFor
from ...sandbox.git.landing import branch_moved
from ..text import indented
from .agenda import MOST_REVIEWS, Agenda


@dataclass(frozen=True)
class Facts:
    """What only Git can say."""

    branch_moved: bool = False
    # Milestones whose code, specification or failing check is no longer what their last review judged.
    outdated_reviews: Collection[str] = ()
    # Milestones that another horizon closed while this one was paused.
    closed_elsewhere: Collection[str] = ()


class Do(Enum):
    REBUILD = auto()
    FINISH_LANDING = auto()
    # The copy holds work that is no longer next.
    SHELVE = auto()
    RUN_BASELINE = auto()
    COMMIT_PLAN = auto()
    ADD_DEPENDENCIES = auto()
    RUN_ROW = auto()
    OPEN_REVIEW = auto()
    RUN_REVIEW = auto()
    FIX_FINDINGS = auto()
    STOP_REVIEW = auto()
    CLOSE_MILESTONE = auto()
    VERIFY_HEAD = auto()
    COMPLETE = auto()
    PAUSE_FOR_BRANCH = auto()
    PAUSE_FOR_BANK = auto()
    PAUSE_FOR_ROWS = auto()
    PAUSE_FOR_EVIDENCE = auto()
    PAUSE_FOR_ACTIONS = auto()


# The steps in which a model changes the working copy.
WRITING_ROLES: dict[Do, Role] = {Do.RUN_ROW: "row", Do.FIX_FINDINGS: "fix", Do.CLOSE_MILESTONE: "consolidate"}


@dataclass(frozen=True)
class Step:
    do: Do
    milestone: str = ""
    item: str = ""
    iteration: int = 0

    @property
    def writer(self) -> ConversationId | None:
        """The conversation whose uncommitted work the copy may hold during this step."""
        role = WRITING_ROLES.get(self.do)
        return role and ConversationId(role=role, milestone=self.milestone, item=self.item, iteration=self.iteration)


def next_step(agenda: Agenda, facts: Facts) -> Step:
    receipt, copy = agenda.receipt, agenda.receipt.working_copy
    if copy.state == "rebuilding":
        return Step(Do.REBUILD)
    if copy.state == "landing":
        return Step(Do.FINISH_LANDING)
    if not _plan_is_due(receipt) and agenda.faults():
        return Step(Do.PAUSE_FOR_BANK)
    if step := next((step for step in _ready_steps(agenda, facts) if copy.owner in (None, step.writer)), None):
        return Step(Do.PAUSE_FOR_BRANCH) if facts.branch_moved else step
    if copy.owner:  # the user's commits have made that work pointless, or premature
        return Step(Do.SHELVE)
    if agenda.why_stuck():
        return Step(Do.PAUSE_FOR_ROWS)
    if receipt.verified_head != receipt.head and receipt.plan.proposal.milestones:
        return Step(Do.VERIFY_HEAD)
    return Step(Do.PAUSE_FOR_ACTIONS if receipt.actions_due() else Do.COMPLETE)


def _plan_is_due(receipt: Receipt) -> bool:
    return bool(receipt.plan.diff) and not receipt.plan_committed


def _ready_steps(agenda: Agenda, facts: Facts) -> Iterator[Step]:
    receipt, milestones = agenda.receipt, agenda.proposal.milestones
    if receipt.baseline == "due" and milestones:
        yield Step(Do.RUN_BASELINE)
    if _plan_is_due(receipt) or receipt.dependencies_due:
        yield Step(Do.COMMIT_PLAN if _plan_is_due(receipt) else Do.ADD_DEPENDENCIES)
        return
    for planned in milestones:
        ready = (row for row in planned.rows if agenda.is_ready(planned.row_id(row)))
        yield from (Step(Do.RUN_ROW, planned.id, row.item) for row in ready)
        closed = receipt.progress(planned.id).closed or planned.id in facts.closed_elsewhere
        if not closed and agenda.is_closable(planned.id):
            yield _closing_step(receipt, planned.id, facts)


def _closing_step(receipt: Receipt, milestone: str, facts: Facts) -> Step:
    iteration, last = receipt.progress(milestone).review_iteration, receipt.last_review(milestone)
    if iteration and (not last or last.iteration < iteration):
        return Step(Do.RUN_REVIEW, milestone, iteration=iteration)
    if not last:
        return Step(Do.OPEN_REVIEW, milestone)
    unresolved = bool(last.blocking) and not receipt.waiver_of(last)
    if unresolved and not last.repeated and last.iteration < MOST_REVIEWS:
        return Step(Do.FIX_FINDINGS, milestone, iteration=last.iteration)
    if milestone in facts.outdated_reviews:
        return Step(Do.OPEN_REVIEW, milestone)
    if unresolved:
        return Step(Do.STOP_REVIEW, milestone)
    return Step(Do.PAUSE_FOR_EVIDENCE if receipt.evidence_due(milestone) else Do.CLOSE_MILESTONE, milestone)


class Waiting(Stop):
    """A pause for something that only a person can give."""

    def __init__(self, waits_for: WaitsFor, cause: str, fix: str, next_words: str = "") -> None:
        super().__init__(Exit.SETUP, cause, fix, next_words)
        self.waits_for = waits_for


def stop_for(pause: Step, agenda: Agenda) -> Stop:
    receipt, actions = agenda.receipt, indented(agenda.receipt.actions_due())
    match pause.do:
        case Do.PAUSE_FOR_BRANCH:
            return branch_moved(receipt.plan.branch)
        case Do.PAUSE_FOR_BANK:
            fix = "Fix that, keeping an unwanted row as `[X]`, commit and continue; or abandon the horizon."
            return needs_review(f"The memory bank cannot be worked from:{indented(agenda.faults())}", fix)
        case Do.PAUSE_FOR_EVIDENCE:
            cause = f"{pause.milestone} needs manual evidence:{indented(receipt.evidence_due(pause.milestone))}"
            return Waiting("evidence", cause, "Check these. Then say of each `pass` or `fail`, and what you saw.")
        case Do.PAUSE_FOR_ACTIONS:
            cause = f"The work is done. These external actions are yours; Tabilet never performs them:{actions}"
            return Waiting("actions", cause, "Acknowledge them to finish the horizon.")
        case _:
            reasons = indented(agenda.why_stuck()) + (f"\nExternal actions, not performed:{actions}" if actions else "")
            approved = receipt.plan.proposal.dependencies
            asked_for = (wanted for row in receipt.blocked for wanted in row.dependencies)
            if needed := [wanted for wanted in asked_for if not any(map(wanted.is_same_package, approved))]:
                flags = " ".join(f"--add-dependency {shlex.quote(wanted.spec)}" for wanted in needed)
                cause = f"The work needs packages that you have not approved:{reasons}"
                return Waiting("blocked", cause, "Look each one up before you add it.", f"amend {flags}")
            return Waiting(
                "blocked",
                f"All that could be done is done. Blocked, or waiting for what is blocked:{reasons}",
                "Remove the obstacle (`tabilet amend` changes paths, checks and the image) and try again, "
                "or end the horizon with `tabilet recover --abandon`.",
                "recover --continue",
            )
