"""Messages from `tabilet tell`. Anyone may add one at any time; only the lock's holder moves them to the journal."""

import time
import uuid
from pathlib import Path

from .state import horizon_folder, write_private

FOLDER = "inbox"


def post(receipt_id: str, text: str) -> None:
    write_private(
        horizon_folder(receipt_id) / FOLDER / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.txt",
        text.encode(errors="replace"),
    )


def waiting(horizon: Path) -> list[Path]:
    return sorted((horizon / FOLDER).glob("*.txt"))
