"""What a forge says of a delivered commit, and the hold that a failure puts on further deliveries."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from ...receipts.delivery import Delivery
from ...receipts.state import repository_folder, write_private
from ..text import joined
from .forges.forge import Forge, ForgeCheck, Verdict


@dataclass(frozen=True)
class Observation:
    checks: list[ForgeCheck]
    reviews: dict[str, str]
    # "none" without a pull request; else open, closed, merged, conflicting, or moved if its head is another commit.
    pull_request: str

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.checks)


def verdict_of(checks: list[ForgeCheck]) -> Verdict:
    """Where no check has really run, that is no success."""
    found = {check.verdict for check in checks} - {"skipped"}
    return "failed" if "failed" in found else "passed" if found == {"passed"} else "pending"


def observe(forge: Forge, delivery: Delivery) -> Observation:
    checks = forge.checks(delivery.commit)
    if not delivery.pull_request:
        return Observation(checks, {}, "none")
    required = forge.required_checks(delivery.target)
    missing = [name for name in required if not any(one.name == name or fnmatchcase(one.name, name) for one in checks)]
    checks += [ForgeCheck(name, "pending", "It is required, and has not started.") for name in missing]
    pull = forge.pull(delivery.pull_request)
    state = pull.state if pull.commit == delivery.commit else "moved"
    return Observation(checks, forge.reviews(delivery.pull_request), state)


def repair_document(forge: Forge, delivery: Delivery, seen: Observation) -> str:
    failed = [check for check in seen.checks if check.verdict == "failed"][:5]
    logs = (
        joined(f"# The check {one.name} failed", one.detail, forge.job_log(one.job) if one.job else "")
        for one in failed
    )
    return joined(*logs, forge.discussion(delivery.pull_request, is_pull=True) if delivery.pull_request else "")


def repair_name(delivery: Delivery) -> str:
    """A horizon that was given the document of this name is the delivery's repair."""
    return f"repair-{delivery.receipt[:8]}.md"


class Hold:
    """The ID of the horizon whose delivery failed. All of a repository's worktrees share it."""

    def __init__(self, project: Path) -> None:
        self._path = repository_folder(project) / "hold"

    def receipt(self) -> str:
        return self._path.read_text() if self._path.exists() else ""

    def put(self, receipt_id: str) -> None:
        if not self.receipt():
            write_private(self._path, receipt_id.encode())

    def lift(self) -> None:
        self._path.unlink(missing_ok=True)
