"""The arguments of `propose`, as the model is shown them, and the stored proposal that they stand for."""

from collections.abc import Sequence

from pydantic import Field

from ...errors import Refusal
from ...receipts.plan import Check, Count, Dependency, Name, Proposal, Word
from ...receipts.record import Record


class ProposedFile(Record):
    path: Name
    content: str | None = None
    old: str | None = None
    new: str | None = None
    delete: bool = False


class ProposedCheck(Record):
    name: Name
    argv: list[Word] = Field(min_length=1)
    provided_by: str | None = None
    report: Word = ""
    cwd: Word = ""
    seconds: Count | None = None


class ProposedDependency(Record):
    name: Name
    version: Word = ""
    dev: bool = False
    into: Word = ""

    def stored(self) -> Dependency:
        try:
            return Dependency(**self.model_dump())
        except ValueError:
            raise Refusal(f"{self.name} {self.version} is not a registry's package and version.") from None


class ProposedRow(Record):
    item: Name
    task: Word = ""
    paths: list[Name]
    tests: list[Name] = []
    checks: list[Name] | None = None
    commit: Name


class ProposedMilestone(Record):
    id: Name
    title: Word = ""
    acceptance: Word = ""
    depends_on: list[Name] = []
    rows: list[ProposedRow]
    fix_paths: list[Name] = []
    manual_evidence: list[Name] = []
    retire: bool = False


class Propose(Record):
    title: Name
    milestones: list[ProposedMilestone]
    checks: list[ProposedCheck] | None = None
    files: list[ProposedFile] = []
    boundary: str = ""
    prepare: list[Word] = []
    caches: list[Name] = []
    external_actions: list[Name] = []
    limits: dict[str, Count] = {}
    dependencies: list[ProposedDependency] = []

    def with_defaults(self, saved_checks: Sequence[Check]) -> Proposal:
        """Checks default to the saved ones, and a row's to all that exist by its turn."""
        given = self.model_dump()
        given["dependencies"] = [wanted.stored() for wanted in self.dependencies]
        if self.checks is None:
            given["checks"] = [check.model_dump() for check in saved_checks]
        rows = [row for milestone in given["milestones"] for row in milestone["rows"]]
        unsaid = [row["checks"] is None for row in rows]
        for row in rows:
            row["checks"] = row["checks"] or []
        proposal = Proposal.model_validate(given)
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
