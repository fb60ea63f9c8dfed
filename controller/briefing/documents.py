"""The `--context` documents that a plan pins, kept in its horizon's folder."""

from collections.abc import Mapping
from pathlib import Path

from ...receipts.plan import Plan
from ...receipts.state import write_private


def keep_texts(texts: Mapping[str, str], folder: Path) -> None:
    for digest, text in texts.items():
        write_private(folder / "documents" / digest, text.encode())


def pinned_texts(plan: Plan, folder: Path) -> dict[str, str]:
    paths = {document.name: folder / "documents" / document.sha256 for document in plan.documents}
    gone = "[The saved text of this document has been deleted. If the task needs it, call block.]"
    return {name: path.read_bytes().decode() if path.exists() else gone for name, path in paths.items()}
