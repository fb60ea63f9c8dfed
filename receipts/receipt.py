"""The receipt: what was approved, what has been done, and where a horizon stopped."""

import shlex
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from pydantic import AwareDatetime, Field

from .evidence import CheckRun, TestEvidence
from .formats import Document
from .ids import ConversationId, RowId
from .plan import Dependency, Plan, digest_of, read_plan
from .record import Stored, Text
from .usage import Usage

State = Literal["approved", "running", "paused", "needs_review", "completed", "abandoned"]
WaitsFor = Literal["", "baseline", "evidence", "actions", "blocked"]
CommitKind = Literal["plan", "dependencies", "row", "blocked", "gate", "fix", "close"]
Severity = Literal["P0", "P1", "P2", "P3"]


def now() -> datetime:
    return datetime.now(UTC)


class Finding(Stored):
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


class Commit(Stored):
    """One step of progress. Its `id` is empty where it changed only a private bank, and so made no Git commit."""

    kind: CommitKind
    id: str = ""
    parent: str = ""
    tree: str = ""
    # The tree without the host's own edits; empty where the commit holds nothing else.
    work_tree: str = ""
    message: Text = ""
    paths: list[Text] = []
    milestone: str = ""
    item: str = ""
    conversation: str = ""
    opens_review: int | None = None
    checks: list[CheckRun] = []
    # None where no check gave a test report.
    tests: TestEvidence | None = None
    external_actions: list[Text] = []
    # Files within the scope that Git ignores, and that are therefore in no commit.
    left_out: list[Text] = []
    # The packages that it adds, and the image that holds them.
    dependencies: list[Dependency] = []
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


class Review(Stored):
    milestone: str
    iteration: int
    head: str
    source: Literal["model", "check"]
    findings: list[Finding]
    checks: list[CheckRun] = []
    # The saved output that says how those checks failed.
    failure_id: str = ""
    repeated: bool = False

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks]


class HumanEvidence(Stored):
    source: Literal["human"] = "human"
    kind: Literal["manual", "waiver", "external_action"]
    milestone: str = ""
    subject: Text
    text: Text
    by: Text
    at: AwareDatetime = Field(default_factory=now)


class Amendment(Stored):
    change: Text
    digest: str
    at: AwareDatetime = Field(default_factory=now)


class Stopped(Stored):
    exit: int
    reason: Text
    fix: Text = Field(alias="mend")
    next_words: Text = Field(alias="then")
    waits_for: WaitsFor = ""
    # The name of the limit that was reached, if one was.
    limit: str = ""
    # The working copy's tree at the stop, where nothing was in flight.
    fingerprint: str = ""


class CopyState(Stored):
    """What the working copy holds. Only the ledger changes this."""

    state: Literal["clean", "working", "landing", "rebuilding"] = "clean"
    # Whose uncommitted work it is.
    owner: ConversationId | None = None
    # While landing or rebuilding, the tree of that work: the files on disk may be anything.
    holding: str = ""
    # While landing, the private bank as it will be afterwards.
    bank: dict[str, str] | None = None


class MilestoneProgress(Stored):
    review_iteration: int = 0
    closed: bool = False


class BlockedRow(Stored):
    row: RowId
    reason: Text
    dependencies: list[Dependency] = []


class Receipt(Stored):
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
    commits: list[Commit] = []
    milestones: dict[str, MilestoneProgress] = {}
    # For each check, the last commit on which it was accepted. Tests are compared with their outcomes there.
    accepted_at: dict[str, str] = {}
    # The commit on which every check has passed.
    verified_head: str | None = None
    head_tests: TestEvidence | None = None
    # The bank of a horizon that keeps it out of the project. It lives here so that it changes with each commit at once.
    bank: dict[str, str] = {}
    blocked: list[BlockedRow] = []
    retry_rows: list[RowId] = []
    reviews: list[Review] = []
    evidence: list[HumanEvidence] = []
    amendments: list[Amendment] = []
    recovery_refs: list[str] = []
    added_dependencies: list[Dependency] = []
    # The approved image, extended with those.
    extended_image_id: str = ""
    # The commit by which `undo` reverted it.
    reverted_by: str = ""
    # The commits that were made, and checked, somewhere else.
    imported: list[str] = []
    # The horizon that `recover --replan` ends for this one.
    replaces: str = ""
    # Those of `commits` that the user has since dropped from the branch, or reverted.
    withdrawn: list[str] = []
    # For an arm of a comparison: the ref that takes its commits, and what the others have spent of the shared caps.
    arm_ref: str = ""
    spent_elsewhere: Usage = Usage()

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

    def waiver_of(self, review: Review) -> HumanEvidence | None:
        return self.given("waiver", str(review.iteration), review.milestone)

    def evidence_due(self, milestone: str) -> list[str]:
        wanted = self.plan.proposal.milestone(milestone).manual_evidence
        return [subject for subject in wanted if not self.given("manual", subject, milestone)]

    @property
    def external_actions(self) -> list[str]:
        reported = [action for commit in self.standing_commits for action in commit.external_actions]
        return list(dict.fromkeys(self.plan.proposal.external_actions + reported))

    def actions_due(self) -> list[str]:
        return [action for action in self.external_actions if not self.given("external_action", action)]

    def amend(self, plan: Plan, change: str) -> None:
        """Take a changed plan that the user has confirmed."""
        approved = plan.document()
        if plan.image_id != self.plan.image_id:
            self.extended_image_id = ""
        vars(self).update(approved=approved, digest=digest_of(approved), plan=plan, verified_head=None)
        self.amendments.append(Amendment(change=change, digest=self.digest))
