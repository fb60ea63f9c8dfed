"""Saves, lists and finds receipts."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import Exit, Stop
from .formats import Document, ForeignFormat, NewerFormat, migrated
from .migrations import RECEIPT_MIGRATIONS
from .plan import digest_of
from .receipt import Receipt, now
from .record import explain
from .state import state_folder, write_private


@dataclass(frozen=True)
class Unreadable:
    file: str
    error: str
    fix: str = "Move it away to clear this."


def receipt_path(receipt_id: str) -> Path:
    return state_folder() / "receipts" / f"{receipt_id}.json"


def save(receipt: Receipt) -> None:
    receipt.updated_at = now()
    write_private(receipt_path(receipt.id), receipt.model_dump_json(indent=1).encode())


def parse(stored: Document, file: str = "") -> Receipt | Unreadable:
    try:
        receipt = Receipt.model_validate(migrated(stored, "receipt", RECEIPT_MIGRATIONS))
        if receipt.digest != digest_of(receipt.approved):
            return Unreadable(file, "its plan is not the one that was approved")
        _ = receipt.plan
    except NewerFormat as newer:
        return Unreadable(file, str(newer), "Upgrade Tabilet to open it.")
    except ForeignFormat as foreign:
        return Unreadable(file, str(foreign))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        return Unreadable(file, f"it is damaged: {explain(error)}")
    return receipt


def _load(path: Path) -> Receipt | Unreadable:
    try:
        found = parse(json.loads(path.read_bytes()), str(path))
    except (OSError, ValueError, RecursionError) as error:
        return Unreadable(str(path), f"it is damaged: {explain(error)}")
    if isinstance(found, Receipt) and found.id != path.stem:
        return Unreadable(str(path), f"it is a copy of receipt {found.id}")
    return found


def scan(prefix: str = "") -> Iterator[Receipt | Unreadable]:
    """One at a time, so that many receipts cost no memory. Unreadable files are left as they are."""
    for path in sorted((state_folder() / "receipts").glob("*.json")):
        if path.name.startswith(prefix):
            yield _load(path)


def find(found: Sequence[Receipt | Unreadable], project: Path, wanted: str | None, *, open_only: bool) -> Receipt:
    """Of a project's receipts, the one whose ID is `wanted`; without one, the only open one, or the latest of all."""
    receipts = sorted((entry for entry in found if isinstance(entry, Receipt)), key=lambda entry: entry.approved_at)
    if not wanted:
        receipts = [receipt for receipt in receipts if receipt.open] if open_only else receipts[-1:]
    if len(receipts) > 1:
        listed = "".join(f"\n  {receipt.id}  {receipt.state}  {receipt.plan.proposal.title}" for receipt in receipts)
        raise Stop(Exit.USAGE, f"Several horizons match:{listed}", "Choose one with `--receipt UUID`.")
    if not receipts:
        what = f"receipt {wanted}" if wanted else "open horizon" if open_only else "horizon"
        skipped = "".join(f"\n  {e.file}: {e.error}. {e.fix}" for e in found if isinstance(e, Unreadable))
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
