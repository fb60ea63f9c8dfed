"""`tabilet status`: Markdown first, then receipts. It takes no lock, writes nothing and needs no engine."""

import contextlib
from collections import Counter
from pathlib import Path
from typing import Any

from ...errors import Stop
from ...receipts import store
from ...receipts.receipt import Receipt
from ...sandbox.git import Git
from ..bank.dependencies import Dependencies
from ..bank.memory_bank import Bank, read_checkout
from ..bank.status_file import STATES, item_key
from ..text import one_line
from ..views.screen import Screen

RECEIPTS_SHOWN = 5


def status(project: Path, screen: Screen) -> None:
    found = collect(project)
    screen.emit(found) if screen.as_json else _show(screen, found)


def collect(project: Path) -> dict[str, Any]:
    bank, branch, head = read_checkout(project), None, None
    with contextlib.suppress(Stop):  # a bank can be read without Git
        git = Git(project, project / ".git")
        branch, head = (
            git.line("symbolic-ref", "-q", "--short", "HEAD", accept=(0, 1)) or None,
            git.resolve("HEAD") or None,
        )
    receipts, errors, at_work = [], [], set[str]()
    for entry in store.scan(project):
        if isinstance(entry, Receipt):
            receipts.append(_receipt(entry))
            done = {commit.conversation for commit in entry.commits} - set(entry.retry_rows)
            at_work |= {item_key(key) for key in entry.usage.rows if entry.open and key not in done}
        else:
            errors.append(vars(entry))
    rows = [(milestone.id, row) for milestone in bank.milestones.values() for row in milestone.rows if row.open]
    places = [
        (
            row,
            {"milestone": name, "item": row.item, "file": row.file, "line": row.line},
            item_key(f"row {name}/{row.item}"),
        )
        for name, row in rows
    ]
    gates = [milestone.gate for milestone in bank.milestones.values() if milestone.gate.state]
    return {
        "schema": "tabilet.status/1",
        "project": str(project),
        "branch": branch,
        "head": head,
        "milestones": [_milestone(bank, name) for name in bank.milestones],
        "in_progress": [place for row, place, key in places if row.state == "in_progress" or key in at_work],
        "blocked": [place for row, place, _ in places if row.state == "blocked"],
        "review_count": next(
            (gate.iterations for gate in gates if gate.state == "active"), gates[-1].iterations if gates else 0
        ),
        "receipt": sorted(receipts, key=lambda receipt: receipt["approved_at"]),
        "receipt_errors": errors,
        "state_problems": _problems(bank),
    }


def _problems(bank: Bank) -> list[str]:
    missing = [] if bank.exists else ["There is no memory bank; `tabilet chat --operation init` makes one."]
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


def _receipt(receipt: Receipt) -> dict[str, Any]:
    reason, then = (receipt.stopped.reason, receipt.stopped.then) if receipt.stopped else ("", "")
    if receipt.open and not receipt.stopped:
        from ...receipts.journal import catch_up, journal_path, read_journal
        from ...sandbox.owner import is_dead

        with contextlib.suppress(Stop, OSError):
            catch_up(receipt.usage, read_journal(journal_path(receipt.id))[0])
        if is_dead(receipt.owner):
            reason, then = "The controller ended without warning.", "resume"
    usage = receipt.usage.model_dump(include={"provider_attempts", "commits", "turns", "cost_usd"})
    return {
        "id": receipt.id,
        "title": receipt.plan.proposal.title,
        "state": receipt.state,
        "reason": reason,
        "approved_at": receipt.approved_at.isoformat(),
        "usage": usage
        | {
            "rows": len(receipt.usage.rows),
            "seconds": round(receipt.elapsed_seconds),
            "tokens": receipt.usage.tokens.shown(),
        },
        "limits": receipt.plan.limits.model_dump(),
        "next": receipt.command(then) if then else None,
    }


def _show(screen: Screen, found: dict[str, Any]) -> None:
    screen.show(f"{found['project']} on {found['branch'] or 'no branch'} at {(found['head'] or 'no commit')[:10]}")
    if found["milestones"]:
        screen.heading("Milestones")
    for milestone in found["milestones"]:
        counts = [f"{count} {state.replace('_', ' ')}" for state, count in milestone["rows"].items() if count]
        review = milestone["review"]
        counts += [f"review {review['gate']} ({review['iterations']})"] * bool(review["gate"])
        screen.show(f"  {milestone['id']} {one_line(milestone['title'], 32):<32}  {', '.join(counts) or 'no rows'}")
    unreadable = [f"{e['file']}: {e['error']}. Move it away to clear this." for e in found["receipt_errors"]]
    listed = {
        "In progress": [f"{place['milestone']}/{place['item']}" for place in found["in_progress"]],
        "Blocked": [f"{place['milestone']}/{place['item']}" for place in found["blocked"]],
        "Problems": found["state_problems"] + unreadable,
    }
    for title, lines in listed.items():
        if lines:
            screen.heading(title)
            screen.show("\n".join(f"  {one_line(line)}" for line in lines), "yellow" * (title != "In progress"))
    if receipts := found["receipt"]:
        screen.heading("Horizons")
    for receipt in (r for n, r in enumerate(receipts) if r["next"] or n >= len(receipts) - RECEIPTS_SHOWN):
        title = one_line(receipt["title"], 44)
        screen.show(f"  {receipt['id'][:8]} {receipt['approved_at'][:10]} {receipt['state']:<12} {title}")
        if receipt["next"]:
            screen.show(f"    {one_line(receipt['reason'], 300)}", "yellow")
            screen.show(f"    Next: {receipt['next']}", "bold", wrap=False)
