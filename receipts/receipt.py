"""The receipt: what was approved, what has been done, and where a horizon stopped."""

import shlex
from datetime import UTC, datetime
from typing import Literal

from pydantic import AwareDatetime, Field

from .plan import Plan
from .record import Record, Text
from .usage import Usage

SCHEMA = "tabilet.receipt/1"
State = Literal["approved", "running", "paused", "needs_review", "completed", "abandoned"]
WaitsFor = Literal["", "baseline", "evidence", "actions", "blocked"]
CommitKind = Literal["plan", "row", "blocked", "gate", "fix", "close"]


def now() -> datetime:
    return datetime.now(UTC)


class Finding(Record):
    severity: Literal["P0", "P1", "P2", "P3"] = Field(description="P0, P1 and P2 block the milestone; P3 does not.")
    finding: Text = Field(min_length=1, max_length=4000, description="What is wrong and how to see it.")
    file: Text | None = None
    line: int | None = None
    repeat: bool = Field(False, description="True if this is an earlier finding that still stands.")

    @property
    def blocks(self) -> bool:
        return self.severity != "P3"


class CheckRun(Record):
    """Host evidence: the engine's exit status for one command on one tree."""

    name: str
    argv: list[str]
    phase: Literal["baseline", "prepare", "red", "green"]
    tree: str
    setting: str
    status: int
    cause: Text = ""
    seconds: float
    output_id: str

    @property
    def passed(self) -> bool:
        return self.status == 0


class Commit(Record):
    kind: CommitKind
    id: str
    parent: str
    tree: str
    # The tree without the host's own edits; empty where the commit holds nothing else.
    work_tree: str = ""
    message: Text
    paths: list[Text]
    milestone: str = ""
    item: str = ""
    conversation: str = ""
    opens_review: int | None = None
    checks: list[CheckRun] = []
    external_actions: list[Text] = []

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def body(self) -> list[str]:
        """The paragraphs between the subject and the trailers."""
        return [paragraph.replace("\n", " ") for paragraph in self.message.split("\n\n")[1:-1]]


class Review(Record):
    milestone: str
    iteration: int
    head: str
    source: Literal["model", "check"]
    findings: list[Finding]
    checks: list[CheckRun] = []
    repeated: bool = False

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks]


class HumanEvidence(Record):
    source: Literal["human"] = "human"
    kind: Literal["manual", "waiver", "external_action"]
    milestone: str = ""
    subject: Text
    text: Text
    by: Text
    at: AwareDatetime = Field(default_factory=now)


class Amendment(Record):
    change: Text
    digest: str
    at: AwareDatetime = Field(default_factory=now)


class Stopped(Record):
    exit: int
    reason: Text
    mend: Text
    then: Text
    waits_for: WaitsFor = ""
    # The working copy's tree at the stop, where nothing was in flight.
    fingerprint: str = ""


class Receipt(Record):
    format: Literal["tabilet.receipt/1"] = Field("tabilet.receipt/1", alias="schema")
    id: str = Field(pattern=r"^[0-9a-f-]{36}$")
    project: str
    state: State = "approved"
    owner: str = ""
    approved_at: AwareDatetime = Field(default_factory=now)
    updated_at: AwareDatetime = Field(default_factory=now)
    digest: str
    plan: Plan
    head: str
    usage: Usage = Usage()
    stopped: Stopped | None = None
    baseline: Literal["due", "passed", "accepted"] = "due"
    landing: Commit | None = None
    # Set while the working copy is being rebuilt at `head`: the tree that it must end up holding.
    rebuilding: str | None = None
    commits: list[Commit] = []
    reviews: list[Review] = []
    evidence: list[HumanEvidence] = []
    amendments: list[Amendment] = []
    recovery_refs: list[str] = []
    retry_rows: list[str] = []

    @property
    def open(self) -> bool:
        return self.state not in ("completed", "abandoned")

    @property
    def elapsed_seconds(self) -> float:
        return ((now() if self.open else self.updated_at) - self.approved_at).total_seconds()

    def command(self, words: str) -> str:
        """A whole command line that acts on this horizon, from the words after `tabilet`."""
        verb, _, flags = words.partition(" ")
        return " ".join(filter(None, ("tabilet", verb, shlex.quote(self.project), flags, "--receipt", self.id[:8])))

    def made(self, kind: CommitKind, milestone: str = "") -> list[Commit]:
        return [commit for commit in self.commits if (commit.kind, commit.milestone) == (kind, milestone)]

    def closed(self, milestone: str) -> bool:
        return [commit.kind for commit in self.commits if commit.milestone == milestone][-1:] == ["close"]

    def given(self, kind: str, subject: str, milestone: str = "") -> HumanEvidence | None:
        return next((e for e in self.evidence if (e.kind, e.subject, e.milestone) == (kind, subject, milestone)), None)

    def last_review(self, milestone: str) -> Review | None:
        return next((review for review in reversed(self.reviews) if review.milestone == milestone), None)

    def review_iteration(self, milestone: str) -> int | None:
        """The iteration that this horizon's commits have opened for a milestone."""
        opened = (commit.opens_review for commit in reversed(self.commits) if commit.milestone == milestone)
        return next((iteration for iteration in opened if iteration), None)

    @property
    def external_actions(self) -> list[str]:
        reported = [action for commit in self.commits for action in commit.external_actions]
        return list(dict.fromkeys(self.plan.proposal.external_actions + reported))

    def amend(self, plan: Plan, change: str) -> None:
        """Take a changed plan that the user has confirmed."""
        self.plan, self.digest = plan, plan.digest
        self.amendments.append(Amendment(change=change, digest=self.digest))
