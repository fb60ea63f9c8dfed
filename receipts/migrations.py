"""Brings receipts of older formats up to date. Each step works on plain JSON, so later models cannot change it."""

import json

from .state import horizon_folder
from .stored import Document, Migration


def _journal_of(receipt: Document) -> list[Document]:
    events = []
    try:
        with (horizon_folder(receipt["id"]) / "journal.jsonl").open("rb") as file:
            for line in file:
                events.append(json.loads(line))
    except (OSError, ValueError):  # the ledger reports damage when it opens the journal
        pass
    return events[1:]


def _writers(receipt: Document) -> dict[str, Document]:
    """Each conversation that can have changed the working copy, by its key."""
    writers: dict[str, Document] = {}
    for milestone in receipt["plan"]["proposal"]["milestones"]:
        name = milestone["id"]
        writers[f"consolidate {name}"] = {"role": "consolidate", "milestone": name}
        for row in milestone["rows"]:
            writers[f"row {name}/{row['item']}"] = {"role": "row", "milestone": name, "item": row["item"]}
    for review in receipt["reviews"]:
        name, iteration = review["milestone"], review["iteration"]
        writers[f"fix {name} {iteration}"] = {"role": "fix", "milestone": name, "iteration": iteration}
    return writers


def _working_copy(receipt: Document) -> Document:
    """Format 1 left this to be worked out from the journal, and ran checks in the working copy itself."""
    writers = _writers(receipt)
    owner, under_check = "", ""
    for event in _journal_of(receipt):
        if event["event"] == "opened" and event["key"] in writers:
            owner = event["key"]
        elif event["event"] == "committed" or (event["event"] == "dropped" and event["key"] == owner):
            owner = ""
        elif event["event"] in ("check_started", "check_ended", "recovered"):
            under_check = event.get("restore", "")
    if receipt["rebuilding"] is not None:
        return {"state": "rebuilding", "owner": writers.get(owner), "holding": receipt["rebuilding"]}
    if landing := receipt["landing"]:
        return {"state": "landing", "owner": writers.get(landing["conversation"]), "holding": landing["work_tree"]}
    if under_check:
        return {"state": "rebuilding", "owner": writers.get(owner), "holding": under_check if owner else ""}
    return {"state": "working", "owner": writers[owner]} if owner else {"state": "clean"}


def _receipt_2(receipt: Document) -> Document:
    milestones: dict[str, Document] = {}
    blocked = []
    for commit in (commit for commit in receipt["commits"] if commit["milestone"]):
        progress = milestones.setdefault(commit["milestone"], {"review_iteration": 0})
        progress["review_iteration"] = commit["opens_review"] or progress["review_iteration"]
        progress["closed"] = commit["kind"] == "close"
        if commit["kind"] == "blocked":
            row = {"milestone": commit["milestone"], "item": commit["item"]}
            blocked.append({"row": row, "reason": " ".join(" ".join(commit["message"].split("\n\n")[1:-1]).split())})
    retried = [writer for key, writer in _writers(receipt).items() if key in receipt["retry_rows"]]
    is_open = receipt["state"] not in ("completed", "abandoned")
    # Format 1 kept no outcomes, and ran only some checks at each commit: the others last passed where it began.
    accepted_at = {run["name"]: commit["id"] for commit in receipt["commits"] for run in commit["checks"]}
    usage = receipt.get("usage", {})
    # Format 1 knew a cost only under a cap.
    is_unpriced = usage.get("tokens", {}).get("input") and not usage.get("cost_usd")
    return {name: value for name, value in receipt.items() if name != "rebuilding"} | {
        "usage": usage | {"unpriced": 1 if is_unpriced else 0},
        "working_copy": _working_copy(receipt) if is_open else {"state": "clean"},
        "plan_committed": any(commit["kind"] == "plan" for commit in receipt["commits"]),
        "milestones": milestones,
        "blocked": blocked,
        "accepted_at": accepted_at,
        "retry_rows": [{"milestone": writer["milestone"], "item": writer["item"]} for writer in retried],
    }


RECEIPT_MIGRATIONS: list[Migration] = [_receipt_2]
