"""A project's bank and horizons. It takes no lock, writes nothing and needs no engine."""

import contextlib
from collections import Counter
from pathlib import Path
from typing import Any

from ...errors import Stop
from ...receipts import store
from ...receipts.plan import uses_bank
from ...receipts.receipt import Receipt
from ...sandbox.git.gateway import Git
from ..bank.dependencies import Dependencies
from ..bank.memory_bank import Bank, read_checkout
from ..bank.status_file import STATES, item_key
from .projects import Where, project_root, receipts_of

# Git is asked about the latest alone, so that old horizons cost no time.
RECEIPTS_CHECKED = 5


def status(project: Where) -> dict[str, Any]:
    """The object that `tabilet status --json` prints."""
    root = project_root(project)
    bank = read_checkout(root)
    branch = head = None
    with contextlib.suppress(Stop):  # a bank can be read without Git
        git = Git(root, root / ".git")
        branch = git.line("symbolic-ref", "-q", "--short", "HEAD", accept=(0, 1)) or None
        head = git.resolve("HEAD") or None
    last_commits: dict[str, tuple[str, str]] = {}
    receipts, errors, at_work = [], [], set[tuple[str, str]]()
    for entry in receipts_of(root):
        if not isinstance(entry, Receipt):
            errors.append({"file": entry.file, "error": str(entry), "fix": entry.fix})
            continue
        receipts.append(_receipt(entry, root))
        if entry.commits:
            last_commits[entry.id] = entry.commits[-1].id, entry.plan.branch
        if entry.open and (owner := entry.working_copy.owner) and uses_bank(entry.plan.operation):
            at_work.add((owner.milestone, item_key(owner.item)))
    receipts.sort(key=lambda receipt: receipt["approved_at"])
    for shown in receipts[-RECEIPTS_CHECKED:]:
        shown["on_branch"] = _is_on_branch(root, *last_commits[shown["id"]]) if shown["id"] in last_commits else None
    in_progress, blocked = [], []
    for name, milestone in bank.milestones.items():
        for row in (row for row in milestone.rows if row.open):
            place = {"milestone": name, "item": row.item, "file": row.file, "line": row.line}
            if row.state == "in_progress" or (at_work and (name, item_key(row.item)) in at_work):
                in_progress.append(place)
            if row.state == "blocked":
                blocked.append(place)
    gates = [milestone.gate for milestone in bank.milestones.values() if milestone.gate.state]
    active = [gate for gate in gates if gate.state == "active"]
    return {
        "schema": "tabilet.status/1",
        "project": str(root),
        "branch": branch,
        "head": head,
        "milestones": [_milestone(bank, name) for name in bank.milestones],
        "in_progress": in_progress,
        "blocked": blocked,
        "review_count": next((gate.iterations for gate in active or gates[-1:]), 0),
        "receipt": receipts,
        "receipt_errors": errors,
        "state_problems": _problems(bank, has_worked=bool(receipts)),
    }


def _is_on_branch(root: Path, commit: str, branch: str) -> bool | None:
    with contextlib.suppress(Stop):
        git = Git(root, root / ".git")
        return git.is_ancestor(commit, git.resolve(f"refs/heads/{branch}"))
    return None


def waiting_everywhere() -> list[dict[str, Any]]:
    """The open horizons of every project, as `tabilet status --all` lists them."""
    found = (entry for entry in store.readable() if entry.open)
    listed = [_receipt(entry, Path(entry.project)) | {"project": entry.project} for entry in found]
    return sorted(listed, key=lambda receipt: receipt["approved_at"])


def _problems(bank: Bank, *, has_worked: bool) -> list[str]:
    hint = "There is no memory bank. `tabilet do` needs none; `tabilet chat` makes one."
    missing = [] if bank.exists or has_worked else [hint]
    return missing + [str(problem) for problem in bank.problems + Dependencies(bank).problems()]


def _milestone(bank: Bank, name: str) -> dict[str, Any]:
    milestone = bank.milestones[name]
    counts = Counter(row.state for row in milestone.rows)
    return {
        "id": name,
        "title": milestone.entry.title or milestone.entry.summary,
        "file": milestone.file.path,
        "rows": {state: counts[state] for state in STATES.values()},
        "review": {"gate": milestone.gate.state or None, "iterations": milestone.gate.iterations},
    }


def _receipt(receipt: Receipt, project: Path) -> dict[str, Any]:
    reason = receipt.stopped.reason if receipt.stopped else ""
    next_words = receipt.stopped.next_words if receipt.stopped else ""
    if receipt.open and not receipt.stopped:
        from ...receipts.journal import journal_path, read_journal
        from ...receipts.ledger import as_of
        from ...sandbox.containers.owner import is_dead

        with contextlib.suppress(Stop, OSError):
            events, _ = read_journal(journal_path(receipt.id))
            receipt = as_of(receipt, events)
        if is_dead(receipt.owner):
            reason = "The controller ended without warning."
            next_words = "resume"
    if receipt.project != str(project):
        from ...receipts.ledger import seen_at

        reason = f"It began in {receipt.project}, from where the project has moved. {reason}"
        receipt = seen_at(receipt, project)
    usage = receipt.usage.model_dump(include={"provider_attempts", "commits", "turns", "models"})
    return {
        "id": receipt.id,
        "title": receipt.plan.proposal.title,
        "state": receipt.state,
        "reason": reason,
        "approved_at": receipt.approved_at.isoformat(),
        "usage": usage
        | {
            "cost_usd": receipt.usage.shown_cost,
            "rows": len(receipt.usage.rows),
            "seconds": round(receipt.elapsed_seconds),
            "tokens": receipt.usage.tokens.shown(),
        },
        "limits": receipt.plan.limits.model_dump(),
        "next": receipt.command(next_words) if next_words else None,
    }
