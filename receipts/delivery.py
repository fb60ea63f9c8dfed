"""What has left the machine for a horizon. Each step is written down before it is taken, so none is taken twice."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import Field

from .state import state_folder, write_private
from .stored import Versioned


class Delivery(Versioned):
    format: Literal["tabilet.delivery/1"] = Field("tabilet.delivery/1", alias="schema")
    receipt: str
    remote: str
    # Without any credential.
    address: str
    branch: str
    # The branch that a pull request is to be merged into.
    target: str
    # The horizon's last commit as the branch now has it, and what is pushed for it.
    verified: str
    commit: str
    # How commits are rewritten, and for each one that was, its new ID.
    rewriting: list[str] = []
    new_ids: dict[str, str] = {}
    # True once the remote's ref has been read back.
    pushed: bool = False
    pull_request: int | None = None
    pull_request_address: str = ""
    merged: bool = False
    # What the user said was wrong, when they lifted the hold that its failure caused.
    recovered: str = ""


def _path(receipt_id: str) -> Path:
    return state_folder() / "deliveries" / f"{receipt_id}.json"


def load_delivery(receipt_id: str) -> Delivery | None:
    return Delivery.load(_path(receipt_id), "Move it away.")


def all_deliveries(*, superseded: bool = False) -> list[Delivery]:
    """Each horizon's latest, and if asked, those that went to other places before it."""
    folder = _path("").parent
    paths = [*sorted(folder.glob("earlier/*.json") if superseded else ()), *sorted(folder.glob("*.json"))]
    return [one for path in paths if (one := Delivery.load(path, "Move it away."))]


def save_delivery(delivery: Delivery) -> None:
    path, before = _path(delivery.receipt), load_delivery(delivery.receipt)
    if before and (before.address, before.branch) != (delivery.address, delivery.branch):
        place = hashlib.sha256(f"{before.address} {before.branch}".encode(errors="replace")).hexdigest()[:12]
        write_private(_path(f"earlier/{delivery.receipt}-{place}"), path.read_bytes())
    write_private(path, delivery.model_dump_json(indent=1).encode())
