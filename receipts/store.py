"""Saves, lists and finds receipts."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import Exit, Stop
from .receipt import SCHEMA, Receipt, now
from .record import explain
from .state import state_folder, write_private


@dataclass(frozen=True)
class Unreadable:
    file: str
    error: str


def receipt_path(receipt_id: str) -> Path:
    return state_folder() / "receipts" / f"{receipt_id}.json"


def save(receipt: Receipt) -> None:
    receipt.updated_at = now()
    write_private(receipt_path(receipt.id), receipt.model_dump_json(indent=1).encode())


def _load(path: Path) -> Receipt | Unreadable:
    try:
        data = json.loads(path.read_bytes())
        if not isinstance(data, dict) or data.get("schema") != SCHEMA:
            return Unreadable(str(path), f"its schema is not {SCHEMA}; another tool or version made it")
        receipt = Receipt.model_validate(data)
    except (OSError, ValueError, RecursionError) as error:
        return Unreadable(str(path), f"it is damaged: {explain(error)}")
    if receipt.id != path.stem:
        return Unreadable(str(path), f"it is a copy of receipt {receipt.id}")
    if receipt.digest != receipt.plan.digest:
        return Unreadable(str(path), "its plan is not the one that was approved")
    return receipt


def scan(project: Path | None = None, prefix: str = "") -> Iterator[Receipt | Unreadable]:
    """One at a time, so that many receipts cost no memory. Unreadable files are left as they are."""
    for path in sorted((state_folder() / "receipts").glob("*.json")):
        if path.name.startswith(prefix):
            found = _load(path)
            if isinstance(found, Unreadable) or project is None or found.project == str(project):
                yield found


def find(project: Path, wanted: str | None, *, open_only: bool = True) -> Receipt:
    """The receipt whose ID starts with `wanted`; without one, the only open horizon, or the latest of any state."""
    found = list(scan(project, wanted or ""))
    receipts = sorted((entry for entry in found if isinstance(entry, Receipt)), key=lambda entry: entry.approved_at)
    if not wanted:
        receipts = [receipt for receipt in receipts if receipt.open] if open_only else receipts[-1:]
    if len(receipts) > 1:
        listed = "".join(f"\n  {receipt.id}  {receipt.state}  {receipt.plan.proposal.title}" for receipt in receipts)
        raise Stop(Exit.USAGE, f"Several horizons match:{listed}", "Choose one with `--receipt UUID`.")
    if not receipts:
        what = f"receipt {wanted}" if wanted else "open horizon" if open_only else "horizon"
        skipped = "".join(f"\n  {entry.file}: {entry.error}" for entry in found if isinstance(entry, Unreadable))
        raise Stop(
            Exit.STALE,
            f"{project} has no {what}."
            + (f" These files cannot be read, and were left alone:{skipped}" if skipped else ""),
            "Run `tabilet status` to see its horizons, or `tabilet chat` to plan from the commits that have landed.",
        )
    if open_only and not receipts[0].open:
        raise Stop(
            Exit.STALE, f"Horizon {receipts[0].id} is {receipts[0].state}.", "Start another with `tabilet chat`."
        )
    return receipts[0]
