"""The proposal that a planner makes, and the plan that a user approves."""

import hashlib
import json
from typing import Annotated, Literal

from pydantic import Field

from .record import Record

Operation = Literal["init", "propose", "reconcile", "next"]
Name = Annotated[str, Field(min_length=1, max_length=2000, pattern=r"^[^\x00]*$")]
Word = Annotated[str, Field(max_length=20_000, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Field(gt=0, le=10**12)]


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
    content: str | None = Field(None, description="The whole new text.")
    old: str | None = Field(None, description="Text that occurs exactly once; give `new` with it.")
    new: str | None = None
    delete: bool = False


class Check(Record):
    name: Name
    argv: list[Word] = Field(min_length=1, description="Run from the project's root, without a shell or network.")
    provided_by: str | None = Field(
        None, description="The item of the row that creates this check or first makes it pass."
    )


class PlannedRow(Record):
    item: Name = Field(description="The row's first cell in its status file.")
    paths: list[Name] = Field(description="Globs from the root that the row may change. Only ** crosses folders.")
    checks: list[Name] = Field(description="Names of the checks that must pass before its commit.")
    commit: Name = Field(description="The commit's subject line.")
    tests: list[Name] = Field([], description="Globs of the test files that must fail without the rest of the change.")

    @property
    def scope(self) -> list[str]:
        return list(dict.fromkeys(self.paths + self.tests))


class PlannedMilestone(Record):
    id: Name
    rows: list[PlannedRow] = Field(description="In the order of work. Empty only to review and close finished work.")
    manual_evidence: list[Name] = Field([], description="What only a person can confirm before it closes.")
    retire: bool = Field(False, description="Move it to the history once it has closed.")
    fix_paths: list[Name] = Field([], description="Globs that review fixes may change besides the rows' paths.")

    @property
    def fix_scope(self) -> list[str]:
        return list(dict.fromkeys([glob for row in self.rows for glob in row.scope] + self.fix_paths))


class Proposal(Record):
    title: Name
    files: list[FileChange] = Field([], description="Changes to AGENTS.md and the memory bank, applied in order.")
    checks: list[Check]
    milestones: list[PlannedMilestone]
    boundary: str = Field("", description="What this horizon deliberately leaves out.")
    prepare: list[Word] = Field([], description="An argv that makes the ignored files that checks need.")
    caches: list[Name] = Field([], description="Ignored folders that keep their content between commands.")
    external_actions: list[Name] = Field([], description="What a person must do afterwards: push, deploy, publish.")
    limits: dict[str, Count] = Field({}, description="Only limits that must be higher than their defaults.")

    def check(self, name: str) -> Check:
        return next(check for check in self.checks if check.name == name)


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

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.model_dump(), sort_keys=True).encode()).hexdigest()


class PlanFile(Record):
    format: Literal["tabilet.plan/1"] = Field("tabilet.plan/1", alias="schema")
    digest: str
    plan: Plan
