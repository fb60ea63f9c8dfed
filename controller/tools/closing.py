"""The arguments of the tools that speak to the host or the user, as the model is shown them."""

from pydantic import Field, model_validator

from ...receipts.plan import Dependency, Name
from ...receipts.receipt import Finding, Severity
from ...receipts.record import Record, Text
from .proposing import ProposedDependency


class AskUser(Record):
    question: str


class GiveUp(Record):
    reason: str


class RunCheck(Record):
    name: str


class Outdated(Record):
    test: Name = Field(description="A test's ID, or a file's path for all in it.")
    why: Name


class Finish(Record):
    summary: str = Field(description="What changed and why, in a sentence or two: the commit's body.")
    subject: str = Field("", description="For a review fix only: the commit's subject.")
    outdated_tests: list[Outdated] = Field([], description="Old tests that the task removes or makes false.")
    external_actions: list[Name] = []


class Block(Record):
    reason: str = Field(min_length=1, description="What stands in the way, and what would remove it.")
    dependencies: list[ProposedDependency] = []

    @model_validator(mode="after")
    def _names_packages(self) -> "Block":
        for wanted in self.dependencies:
            Dependency(**wanted.model_dump())
        return self


class ReportedFinding(Record):
    severity: Severity
    finding: Text = Field(min_length=1, max_length=4000)
    file: Text | None = None
    line: int | None = None
    repeat: bool = False
    wording_only: bool = False

    def stored(self) -> Finding:
        severity: Severity = "P3" if self.wording_only else self.severity
        return Finding(severity=severity, finding=self.finding, file=self.file, line=self.line, repeat=self.repeat)


class Verdict(Record):
    findings: list[ReportedFinding] = Field(max_length=50)


class DownstreamNote(Record):
    milestone: str
    note: Name


class Consolidate(Record):
    summary: str
    downstream_notes: list[DownstreamNote] = []
