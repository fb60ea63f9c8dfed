"""Finds a project's horizons, also after the project was moved or renamed."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ...errors import Stop, bad_usage
from ...receipts import store
from ...receipts.receipt import Receipt
from ...receipts.state import make_private, project_folder
from ...receipts.stored import Unreadable
from ...sandbox.git.gateway import Git

Where = str | os.PathLike[str]


def project_root(given: Where) -> Path:
    if not os.path.isdir(given):
        raise bad_usage(f"{given} is not a folder.", "Name the project's root folder.")
    return Path(given).resolve()


def _holds(project: Path, receipt: Receipt) -> bool:
    with contextlib.suppress(Stop, OSError):
        git = Git(project, project / ".git")
        return git.has(receipt.head) if receipt.head else (project / ".git").exists()
    return False


def receipts_of(project: Path, wanted: str | None = None) -> Iterator[Receipt | Unreadable]:
    """Its own, and open ones whose last commit is here and no longer where they say that their project is."""
    for entry in store.scan(wanted or ""):
        if (
            isinstance(entry, Unreadable)
            or entry.project == str(project)
            or (
                entry.open
                and (entry.head or wanted)
                and not _holds(Path(entry.project), entry)
                and _holds(project, entry)
            )
        ):
            yield entry


def find_receipt(project: Path, wanted: str | None, *, open_only: bool) -> Receipt:
    found = list(receipts_of(project, wanted))
    own = [entry for entry in found if not isinstance(entry, Receipt) or entry.project == str(project)]
    has_its_own = any(isinstance(entry, Receipt) and entry.open for entry in own)
    return store.find(own if has_its_own else found, project, wanted, open_only=open_only)


def move_settings(old: Path, new: Path) -> None:
    for kept in project_folder(old).glob("*"):
        if not (project_folder(new) / kept.name).exists():
            kept.rename(make_private(project_folder(new)) / kept.name)
