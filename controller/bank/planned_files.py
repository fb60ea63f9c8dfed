"""The files that a proposal would write."""

import re
from collections.abc import Mapping

from ...errors import Refusal
from ...receipts.plan import FileChange, Proposal
from ..editing import edited, rewritten
from ..scope import path_fault
from .authoring import with_planned_rows
from .memory_bank import DOCUMENT_FOLDERS, FILE_BYTES, HISTORY_FOLDERS, Bank, NotLoaded


def _refuse_foreign(path: str, folder: str, existing: Mapping[str, bytes]) -> None:
    folders = tuple(f"{root}/" for root in (folder, *DOCUMENT_FOLDERS))
    in_bank = path.startswith(folders) and path.endswith(".md")
    if path_fault(path) or not (path == "AGENTS.md" or in_bank) or not path.isprintable():
        raise Refusal(f"Planning cannot change {path}: only AGENTS.md, and Markdown files in {', '.join(folders)}.")
    frozen = path in existing and re.fullmatch(r"tabilet/docs/archive-.*\.md", path)
    if frozen or path.startswith(tuple(f"{history}/" for history in HISTORY_FOLDERS)):
        raise Refusal(f"Planning cannot change {path}: history and archives are frozen.")


def _applied(change: FileChange, current: bytes | None) -> bytes | None:
    path, replaces = change.path, change.old is not None and change.new is not None
    if [change.content is not None, replaces, change.delete].count(True) != 1:
        raise Refusal(f"The entry for {path} needs exactly one of: `content`; `old` and `new`; `delete`.")
    if isinstance(current, NotLoaded):
        raise Refusal(f"Planning cannot change {path}: it is {current.why}.")
    if change.content is not None:
        return rewritten(current or b"", change.content, path)
    if current is None:
        raise Refusal(f"{path} does not exist. Give a new file as `content`.")
    return None if change.delete else edited(current, change.old or "", change.new or "", path)


def planned_files(proposal: Proposal, bank: Bank) -> dict[str, bytes | None]:
    """Each changed path with its new bytes, or None where it is deleted."""
    existing, folder, files = bank.files, bank.folder, dict[str, bytes | None]()
    for change in proposal.files:
        _refuse_foreign(change.path, folder, existing)
        content = files[change.path] = _applied(change, files.get(change.path, existing.get(change.path)))
        if content and (b"\0" in content or len(content) > FILE_BYTES):
            raise Refusal(f"{change.path} must be text of at most {FILE_BYTES >> 20} MiB.")
    files |= with_planned_rows(bank.with_files(files), proposal.milestones)
    return {path: content for path, content in files.items() if content != existing.get(path)}
