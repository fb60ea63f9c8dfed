"""The plan that a user approves. The digest is of its JSON as approved, so later fields cannot change it."""

import hashlib
import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, field_validator

from .stored import Document, NewerFormat, Record, Text, Versioned
from .usage import Usage

Role = Literal["plan", "row", "review", "fix", "consolidate"]
Operation = Literal["init", "propose", "reconcile", "next", "do"]
Name = Annotated[str, Field(min_length=1, max_length=2000, pattern=r"^[^\x00]*$")]
Word = Annotated[str, Field(max_length=20_000, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Field(gt=0, le=10**12)]


class RowId(Record):
    model_config = ConfigDict(frozen=True)
    milestone: str
    item: str

    def __str__(self) -> str:
        return f"{self.milestone}/{self.item}"

    @property
    def conversation(self) -> "ConversationId":
        return ConversationId(role="row", milestone=self.milestone, item=self.item)


class ConversationId(Record):
    model_config = ConfigDict(frozen=True)
    role: Role
    milestone: str = ""
    item: str = ""
    iteration: int = 0
    lens: str = ""

    @property
    def row(self) -> RowId | None:
        return RowId(milestone=self.milestone, item=self.item) if self.role == "row" else None

    @property
    def key(self) -> str:
        """As events and scripts name it: `plan`, `row M01/T1`, `review M01 2 correctness`."""
        parts = (self.role, self.row or self.milestone, self.iteration, self.lens)
        return " ".join(str(part) for part in parts if part)


def uses_bank(operation: Operation) -> bool:
    return operation != "do"


class Limits(Record):
    max_rows: Count = 5
    max_commits: Count = 15
    max_provider_attempts: Count = 100
    max_turns_per_row: Count = 40
    max_command_seconds: Count = 300
    max_runtime_seconds: Count = 7200
    max_total_tokens: Count | None = None
    max_cost_usd: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


class FileChange(Record):
    path: Name
    content: str | None = None
    old: str | None = None
    new: str | None = None
    delete: bool = False


class Check(Record):
    name: Name
    argv: list[Word] = Field(min_length=1)
    provided_by: str | None = None
    # A glob of the JUnit XML that it writes.
    report: Word = ""
    cwd: Word = ""
    seconds: Count | None = None


class Dependency(Record):
    """A package in a registry. Neither part can name a path, an address or an option."""

    model_config = ConfigDict(frozen=True)
    name: str = Field(max_length=214, pattern=r"^@?\w[\w.-]*(/[\w.~-]+)*(\[[\w,-]+\])?$")
    version: str = Field("", max_length=100, pattern=r"^([<>=!~^]* ?v?\d[\w.*+-]*(, ?| )?)*$")
    dev: bool = False
    # In a repository with several parts: the folder or, at the top, the stack that needs it.
    into: str = Field("", pattern=r"^[\w./-]*$")

    @field_validator("name")
    @classmethod
    def _is_no_file(cls, name: str) -> str:
        if ".." in name or name.endswith((".whl", ".tgz", ".gz", ".zip", ".tar", ".git")):
            raise ValueError("give a package's name in its registry")
        return name

    def __str__(self) -> str:
        remarks = ("(for development)" if self.dev else "", self.into and f"into {self.into}")
        return " ".join(filter(None, (self.name, self.version, *remarks)))

    def is_same_package(self, other: "Dependency") -> bool:
        return (self.name.lower(), self.into) == (other.name.lower(), other.into)

    @property
    def spec(self) -> str:
        """As `amend --add-dependency` takes it."""
        return ":".join(filter(None, ("dev" if self.dev else "", self.into, f"{self.name}@{self.version}".rstrip("@"))))

    @classmethod
    def parse(cls, spec: str) -> "Dependency":
        found = re.fullmatch(r"(?s)(dev:)?(?:([\w./-]+):)?(@?[^@<>=!~^ ]*)[@ ]?(.*)", spec.strip())
        assert found, "the pattern matches anything"
        return cls(name=found[3], version=found[4], dev=bool(found[1]), into=found[2] or "")


class Service(Record):
    name: str = Field(pattern=r"^[A-Za-z0-9][\w.-]*$")
    image: str
    image_id: str = ""
    command: list[Word] = []
    environment: dict[str, Word] = {}
    ports: list[int] = []
    health: list[Word] = []


class SandboxTerms(Record):
    """What the user has chosen for every container."""

    env: dict[str, Word] = {}
    services: list[Service] = []
    cpus: Count = 4
    memory_gib: Count = 8
    processes: Count = 512


class PlannedRow(Record):
    item: Name
    paths: list[Name]
    checks: list[Name]
    commit: Name
    tests: list[Name] = []
    # Where the bank lacks the row, the host writes it from this.
    task: Word = ""

    @property
    def scope(self) -> list[str]:
        return list(dict.fromkeys(self.paths + self.tests))


class PlannedMilestone(Record):
    id: Name
    rows: list[PlannedRow]
    manual_evidence: list[Name] = []
    retire: bool = False
    fix_paths: list[Name] = []
    title: Word = ""
    acceptance: Word = ""
    depends_on: list[Name] = []

    @property
    def fix_scope(self) -> list[str]:
        return list(dict.fromkeys([glob for row in self.rows for glob in row.scope] + self.fix_paths))

    def row_id(self, row: PlannedRow) -> RowId:
        return RowId(milestone=self.id, item=row.item)


class Proposal(Record):
    title: Name
    files: list[FileChange] = []
    checks: list[Check]
    milestones: list[PlannedMilestone]
    boundary: str = ""
    prepare: list[Word] = []
    caches: list[Name] = []
    external_actions: list[Name] = []
    limits: dict[str, Count] = {}
    dependencies: list[Dependency] = []

    def check(self, name: str) -> Check:
        return next(check for check in self.checks if check.name == name)

    def milestone(self, milestone_id: str) -> PlannedMilestone:
        return next(milestone for milestone in self.milestones if milestone.id == milestone_id)

    def row(self, row_id: RowId) -> PlannedRow:
        return next(row for row in self.milestone(row_id.milestone).rows if row.item == row_id.item)

    def rows(self) -> Iterator[tuple[RowId, PlannedRow]]:
        return ((milestone.row_id(row), row) for milestone in self.milestones for row in milestone.rows)

    def providers_of(self, check: Check) -> list[RowId]:
        """The rows that `provided_by` may mean. A valid proposal leaves at most one."""
        if not check.provided_by:
            return []
        ids = [row_id for row_id, _ in self.rows()]
        return [row for row in ids if str(row) == check.provided_by] or [r for r in ids if r.item == check.provided_by]


class PinnedDocument(Record):
    """A `--context` document. Its text is kept beside the plan, which stays small."""

    name: str
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")


class ClaimTerms(Record):
    remote: str
    # For each claim that this one displaces, by its commit: the milestone and who held it.
    takes_over: dict[str, str] = {}


class ReferenceTool(Record):
    name: str
    description: str = ""
    parameters: Document = {}


class ReferenceServer(Record):
    """An MCP server that the user has named. Its tools are as they were when the user looked at them."""

    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,19}$")
    command: list[Word] = []
    address: str = ""
    # The variables that a command is given; and for an address, the one that holds its token. Never their values.
    variables: list[str] = []
    tools: list[ReferenceTool] = []
    roles: list[Literal["plan", "row", "fix", "review"]] = []
    max_calls: Count = 20
    # The tool by which the host alone stores a reviewed milestone's closing summary.
    retain_tool: str = ""


class Plan(Record):
    """All that a confirmation covers."""

    operation: Operation
    request: str
    milestone: str | None
    proposal: Proposal
    diff: str
    branch: str
    base: str
    image: str
    image_id: str
    shares: list[str]
    limits: Limits
    documents: list[PinnedDocument] = []
    # What the user said during planning.
    answers: list[str] = []
    # For each file, the definitions that the planner looked at.
    focus: dict[str, list[str]] = {}
    sandbox: SandboxTerms = SandboxTerms()
    claim: ClaimTerms | None = None
    references: list[ReferenceServer] = []
    # As `Name <address>`. Where it is empty, Git is asked at each commit.
    author: Text = ""
    # The installed version of each dependency that is an upgrade, by its `spec`.
    old_versions: dict[str, str] = {}

    def describe(self, wanted: Dependency) -> str:
        return f"{wanted}, in place of {old}" if (old := self.old_versions.get(wanted.spec)) else str(wanted)

    def name_of(self, row: RowId) -> str:
        """As the user sees it. Without a bank, the one milestone is not worth naming."""
        return str(row) if uses_bank(self.operation) else row.item

    def of_milestone(self, milestone: str) -> str:
        return f" of {milestone}" if uses_bank(self.operation) else ""

    def document(self) -> Document:
        return self.model_dump(mode="json")


def digest_of(document: Document) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def read_plan(document: Document) -> Plan:
    """A term that this version does not know is one that it could not honour."""
    try:
        return Plan.model_validate(document)
    except ValidationError as error:
        if all(fault["type"] in ("extra_forbidden", "literal_error") for fault in error.errors()):
            raise NewerFormat(f"its plan has {'.'.join(map(str, error.errors()[0]['loc']))}") from None
        raise


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class PlanFile(Versioned):
    """A plan on its way from `plan` to `run`."""

    # Format 2 only added terms, each with a default.
    MIGRATIONS = (dict,)
    format: Literal["tabilet.plan/2"] = Field("tabilet.plan/2", alias="schema")
    digest: str
    document: Document = Field(alias="plan")
    # The text of each pinned document, by its SHA-256.
    texts: dict[str, str] = {}
    # What planning spent, which counts toward the caps.
    planning: Usage = Usage()

    @classmethod
    def of(cls, plan: Plan, texts: dict[str, str], planning: Usage | None = None) -> Self:
        document = plan.document()
        spent = (planning or Usage()).spending()
        return cls(digest=digest_of(document), document=document, texts=texts, planning=spent)

    @cached_property
    def plan(self) -> Plan:
        return read_plan(self.document)

    def checked(self) -> Self:
        _ = self.plan
        return self

    def is_intact(self) -> bool:
        texts_hold = all(text_digest(self.texts.get(one.sha256, "")) == one.sha256 for one in self.plan.documents)
        return texts_hold and digest_of(self.document) == self.digest
