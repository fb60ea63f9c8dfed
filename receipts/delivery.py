"""What has left the machine for a horizon. Each step is written down before it is taken, so none is taken twice."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from .formats import load_stored
from .record import Stored
from .state import state_folder, write_private


class Delivery(Stored):
    format: Literal["tabilet.delivery/1"] = Field("tabilet.delivery/1", alias="schema")
    receipt: str
    remote: str
    # Without any credential.
    address: str
    branch: str
    # The branch that a pull request is to be merged into.
    target: str
    # The horizon's last verified commit, and what is pushed for it.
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
    return load_stored(_path(receipt_id), Delivery, "delivery", [], "Move it away.")


def all_deliveries() -> list[Delivery]:
    return [one for path in sorted(_path("").parent.glob("*.json")) if (one := load_delivery(path.stem))]


def save_delivery(delivery: Delivery) -> None:
    write_private(_path(delivery.receipt), delivery.model_dump_json(indent=1).encode())
