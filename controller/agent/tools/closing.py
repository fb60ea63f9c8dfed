"""The arguments of the tools that speak to the host or the user, as the model is shown them."""

from collections.abc import Sequence

from pydantic import Field

from ....receipts.plan import Check, Dependency, Name, PlannedMilestone, PlannedRow, Proposal
from ....receipts.receipt import Finding, Severity
from ....receipts.stored import Record, Text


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
    dependencies: list[Dependency] = []


class ReportedFinding(Record):
    severity: Severity
    finding: Text = Field(min_length=1, max_length=4000)
    file: Text | None = None
    line: int | None = None
    repeat: bool = False
    wording_only: bool = False

    def stored(self) -> Finding:
        severity: Severity = "P3" if self.wording_only and self.severity != "P0" else self.severity
        return Finding(severity=severity, finding=self.finding, file=self.file, line=self.line, repeat=self.repeat)


class Verdict(Record):
    findings: list[ReportedFinding] = Field(max_length=50)


class DownstreamNote(Record):
    milestone: str
    note: Name


class Consolidate(Record):
    summary: str
    downstream_notes: list[DownstreamNote] = []


class ProposedRow(PlannedRow):
    checks: list[Name] | None = None  # type: ignore[assignment]


class ProposedMilestone(PlannedMilestone):
    rows: list[ProposedRow]  # type: ignore[assignment]


class Propose(Proposal):
    """A proposal in which the checks may be left unsaid."""

    milestones: list[ProposedMilestone]  # type: ignore[assignment]
    checks: list[Check] | None = None  # type: ignore[assignment]

    def with_defaults(self, saved_checks: Sequence[Check]) -> Proposal:
        """Checks default to the saved ones, and a row's to all that exist by its turn."""
        given = self.model_dump()
        if self.checks is None:
            given["checks"] = [check.model_dump() for check in saved_checks]
        rows = [row for milestone in given["milestones"] for row in milestone["rows"]]
        unsaid = [row["checks"] is None for row in rows]
        for row in rows:
            row["checks"] = row["checks"] or []
        proposal = Proposal.model_validate(given)
        for milestone in proposal.milestones if proposal.dependencies else ():
            if not (milestone.rows or milestone.fix_paths):  # nobody knows yet what the packages will break
                milestone.fix_paths = ["**"]
        named = {name for row in rows for name in row["checks"]} - {check.name for check in proposal.checks}
        proposal.checks += [check for check in saved_checks if check.name in named]
        reached = set()
        for (row_id, row), takes_all in zip(proposal.rows(), unsaid, strict=True):
            reached.add(row_id)
            if takes_all:
                row.checks = [
                    check.name for check in proposal.checks if reached.issuperset(proposal.providers_of(check))
                ]
        return proposal
