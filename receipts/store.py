"""Lists and finds receipts. Only the ledger writes one."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import bad_usage, stale
from .receipt import Receipt
from .state import state_folder
from .stored import Unreadable


def receipt_path(receipt_id: str) -> Path:
    return state_folder() / "receipts" / f"{receipt_id}.json"


def scan(prefix: str = "") -> Iterator[Receipt | Unreadable]:
    """One at a time, so that many receipts cost no memory. Unreadable files are left as they are."""
    for path in sorted((state_folder() / "receipts").glob("*.json")):
        if path.name.startswith(prefix):
            try:
                if (receipt := Receipt.read(path)).id != path.stem:
                    raise Unreadable(f"it is a copy of receipt {receipt.id}")
                yield receipt
            except Unreadable as why:
                why.file = str(path)
                yield why


def readable(prefix: str = "") -> Iterator[Receipt]:
    return (found for found in scan(prefix) if isinstance(found, Receipt))


def find(found: Sequence[Receipt | Unreadable], project: Path, wanted: str | None, *, open_only: bool) -> Receipt:
    """Of a project's receipts, the one whose ID is `wanted`; without one, the only open one, or the latest of all."""
    receipts = sorted((entry for entry in found if isinstance(entry, Receipt)), key=lambda entry: entry.approved_at)
    if not wanted:
        receipts = [receipt for receipt in receipts if receipt.open] if open_only else receipts[-1:]
    if len(receipts) > 1:
        listed = "".join(f"\n  {receipt.id}  {receipt.state}  {receipt.plan.proposal.title}" for receipt in receipts)
        raise bad_usage(f"Several horizons match:{listed}", "Choose one with `--receipt UUID`.")
    if not receipts:
        what = f"receipt {wanted}" if wanted else "open horizon" if open_only else "horizon"
        skipped = "".join(f"\n  {e.file}: {e}. {e.fix}" for e in found if isinstance(e, Unreadable))
        raise stale(
            f"{project} has no {what}."
            + (f" These files cannot be read, and were left alone:{skipped}" if skipped else ""),
            "Run `tabilet status` to see its horizons, or `tabilet chat` to plan from the commits that have landed.",
        )
    if open_only and not receipts[0].open:
        raise stale(f"Horizon {receipts[0].id} is {receipts[0].state}.", "Start another with `tabilet chat`.")
    return receipts[0]
