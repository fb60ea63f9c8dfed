"""Messages from `tabilet tell`. Anyone may add one at any time; only the lock's holder moves them to the journal."""

import time
import uuid
from pathlib import Path

from .state import horizon_folder, write_private


def _folder(receipt_id: str) -> Path:
    return horizon_folder(receipt_id) / "inbox"


def post(receipt_id: str, text: str) -> None:
    write_private(_folder(receipt_id) / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.txt", text.encode(errors="replace"))


def waiting(receipt_id: str) -> list[Path]:
    return sorted(_folder(receipt_id).glob("*.txt"))
