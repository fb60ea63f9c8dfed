"""The receipt: what was approved, what has been done, and where a horizon stopped."""

import shlex
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import takewhile
from typing import Literal, Self

from pydantic import AwareDatetime, Field

from .evidence import CheckRun, TestEvidence
from .migrations import RECEIPT_MIGRATIONS
from .plan import ConversationId, Dependency, Plan, RowId, digest_of, read_plan
from .stored import Document, Frozen, Text, Unreadable, Versioned
from .usage import Usage

State = Literal["approved", "running", "paused", "needs_review", "completed", "abandoned"]
WaitsFor = Literal["", "baseline", "evidence", "actions", "blocked"]
CommitKind = Literal["plan", "dependencies", "row", "blocked", "gate", "fix", "close"]
EvidenceKind = Literal["manual", "waiver", "external_action"]
Severity = Literal["P0", "P1", "P2", "P3"]


def now() -> datetime:
    return datetime.now(UTC)


class Finding(Frozen):
    severity: Severity
    finding: Text
    file: Text | None = None
    line: int | None = None
    repeat: bool = False

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return " ".join(f"{self.severity}{place and f' {place}'}: {self.finding}".split())

    @property
    def blocks(self) -> bool:
        return self.severity != "P3"


class Commit(Frozen):
    """One step of progress. Its `id` is empty where no file changed, so that Git got no commit."""

    kind: CommitKind
    id: str = ""
    parent: str = ""
    tree: str = ""
    # The tree without the host's own edits; empty where the commit holds nothing else.
    work_tree: str = ""
    message: Text = ""
    paths: Sequence[Text] = []
    milestone: str = ""
    item: str = ""
    conversation: str = ""
    opens_review: int | None = None
    checks: Sequence[CheckRun] = []
    # None where no check gave a test report.
    tests: TestEvidence | None = None
    external_actions: Sequence[Text] = []
    # Files within the scope that Git ignores, and that are therefore in no commit.
    left_out: Sequence[Text] = []
    # The packages that it adds, and the image that holds them.
    dependencies: Sequence[Dependency] = []
    image_id: str = ""

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def body(self) -> list[str]:
        """The paragraphs between the subject and the trailers."""
        paragraphs = self.message.rstrip().split("\n\n")[1:]
        return [text.replace("\n", " ") for text in paragraphs if not text.startswith("Tabilet-Horizon: ")]

    @property
    def row(self) -> RowId | None:
        return RowId(milestone=self.milestone, item=self.item) if self.item else None


class Review(Frozen):
    milestone: str
    iteration: int
    head: str
    source: Literal["model", "check"]
    findings: Sequence[Finding]
    checks: Sequence[CheckRun] = []
    # The saved output that says how those checks failed.
    failure_id: str = ""
    repeated: bool = False
    # The person whose manual evidence failed, where that took the place of a model's verdict.
    by: Text = ""

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks]


class HumanEvidence(Frozen):
    source: Literal["human"] = "human"
    kind: EvidenceKind
    milestone: str = ""
    subject: Text
    text: Text
    by: Text
    passed: bool = True
    at: AwareDatetime = Field(default_factory=now)


class Amendment(Frozen):
    change: Text
    digest: str
    at: AwareDatetime = Field(default_factory=now)


class Stopped(Frozen):
    exit: int
    reason: Text
    fix: Text = Field(alias="mend")
    next_words: Text = Field(alias="then")
    waits_for: WaitsFor = ""
    # The name of the limit that was reached, if one was.
    limit: str = ""
    # The working copy's tree at the stop, where nothing was in flight.
    fingerprint: str = ""


class CopyState(Frozen):
    """What the working copy holds."""

    state: Literal["clean", "working", "landing", "rebuilding"] = "clean"
    # Whose uncommitted work it is.
    owner: ConversationId | None = None
    # While landing or rebuilding, the tree of that work: the files on disk may be anything.
    holding: str = ""


class MilestoneProgress(Frozen):
    review_iteration: int = 0
    closed: bool = False


class BlockedRow(Frozen):
    row: RowId
    reason: Text
    dependencies: Sequence[Dependency] = []


class Receipt(Frozen, Versioned):
    MIGRATIONS = RECEIPT_MIGRATIONS
    format: Literal["tabilet.receipt/2"] = Field("tabilet.receipt/2", alias="schema")
    id: str = Field(pattern=r"^[0-9a-f-]{36}$")
    project: str
    state: State = "approved"
    owner: str = ""
    approved_at: AwareDatetime = Field(default_factory=now)
    updated_at: AwareDatetime = Field(default_factory=now)
    digest: str
    # The plan's JSON exactly as it was approved; `plan` is the typed view of it.
    approved: Document = Field(alias="plan")
    head: str
    usage: Usage = Usage()
    stopped: Stopped | None = None
    baseline: Literal["due", "passed", "accepted"] = "due"
    plan_committed: bool = False
    working_copy: CopyState = CopyState()
    landing: Commit | None = None
    commits: Sequence[Commit] = []
    milestones: Mapping[str, MilestoneProgress] = {}
    # For each check, the last commit on which it was accepted. Tests are compared with their outcomes there.
    accepted_at: Mapping[str, str] = {}
    # The commit on which every check has passed.
    verified_head: str | None = None
    head_tests: TestEvidence | None = None
    blocked: Sequence[BlockedRow] = []
    retry_rows: Sequence[RowId] = []
    reviews: Sequence[Review] = []
    evidence: Sequence[HumanEvidence] = []
    amendments: Sequence[Amendment] = []
    recovery_refs: Sequence[str] = []
    added_dependencies: Sequence[Dependency] = []
    # The approved image, extended with those.
    extended_image_id: str = ""
    # The commit by which `undo` reverted it.
    reverted_by: str = ""
    # The commits that were made, and checked, somewhere else.
    imported: Sequence[str] = []
    # The horizon that `recover --replan` ends for this one.
    replaces: str = ""
    # Those of `commits` that the user has since dropped from the branch, or reverted.
    withdrawn: Sequence[str] = []
    # For an arm of a comparison: the ref that takes its commits, and what the others have spent of the shared caps.
    arm_ref: str = ""
    spent_elsewhere: Usage = Usage()

    def checked(self) -> Self:
        if self.digest != digest_of(self.approved):
            raise Unreadable("its plan is not the one that was approved")
        _ = self.plan
        return self

    @cached_property
    def plan(self) -> Plan:
        return read_plan(self.approved)

    @property
    def image_id(self) -> str:
        return self.extended_image_id or self.plan.image_id

    @property
    def standing_commits(self) -> list[Commit]:
        """Those that it may claim."""
        return [commit for commit in self.commits if commit.id not in self.withdrawn]

    @property
    def dependencies_due(self) -> list[Dependency]:
        return [wanted for wanted in self.plan.proposal.dependencies if wanted not in self.added_dependencies]

    @property
    def open(self) -> bool:
        return self.state not in ("completed", "abandoned")

    @property
    def elapsed_seconds(self) -> float:
        return ((now() if self.open else self.updated_at) - self.approved_at).total_seconds() - self.usage.slept_seconds

    def command(self, words: str) -> str:
        """A whole command line that acts on this horizon, from the words after `tabilet`."""
        verb, _, flags = words.partition(" ")
        return " ".join(filter(None, ("tabilet", verb, shlex.quote(self.project), flags, "--receipt", self.id[:8])))

    def progress(self, milestone: str) -> MilestoneProgress:
        return self.milestones.get(milestone) or MilestoneProgress()

    def given(self, kind: str, subject: str, milestone: str = "") -> HumanEvidence | None:
        return next((e for e in self.evidence if (e.kind, e.subject, e.milestone) == (kind, subject, milestone)), None)

    def last_review(self, milestone: str) -> Review | None:
        return next((review for review in reversed(self.reviews) if review.milestone == milestone), None)

    def review_of(self, milestone: str) -> Review:
        """The last one, for a step that only a review leads to."""
        review = self.last_review(milestone)
        assert review, "no review has run"
        return review

    def waiver_of(self, review: Review) -> HumanEvidence | None:
        return self.given("waiver", str(review.iteration), review.milestone)

    def evidence_due(self, milestone: str) -> list[str]:
        """What was seen before a failure was seen of other code than its fix leaves."""
        manual = [given for given in self.evidence if (given.kind, given.milestone) == ("manual", milestone)]
        seen = {given.subject for given in takewhile(lambda given: given.passed, reversed(manual))}
        return [subject for subject in self.plan.proposal.milestone(milestone).manual_evidence if subject not in seen]

    @property
    def external_actions(self) -> list[str]:
        reported = [action for commit in self.standing_commits for action in commit.external_actions]
        return list(dict.fromkeys(self.plan.proposal.external_actions + reported))

    def actions_due(self) -> list[str]:
        return [action for action in self.external_actions if not self.given("external_action", action)]
