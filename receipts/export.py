"""An exported horizon: a zip file with its receipt, journal, saved texts and commits. What arrives is untrusted."""

import hashlib
import io
import re
import zipfile
from pathlib import Path

from ..errors import bad_usage
from .events import CheckEnded
from .journal import HEADER, journal_path, read_journal
from .receipt import Receipt
from .state import horizon_folder, write_private
from .stored import Unreadable

EXPORT_MARK = "tabilet.export-1"
MOST_BYTES = 2 << 30
SAVED_TEXT = re.compile(r"(output|documents)/([0-9a-f]{64})")


def write_export(out: Path, receipt: Receipt, pack: bytes, work: str) -> None:
    """`work` is the commit in `pack` that holds the partial work, if there is any."""
    folder, draft = horizon_folder(receipt.id), io.BytesIO()
    with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in ((EXPORT_MARK, work), ("receipt.json", receipt.model_dump_json()), ("commits.pack", pack)):
            archive.writestr(name, data)
        archive.write(journal_path(receipt.id), "journal.jsonl")
        for path in folder.glob("*/*"):
            if SAVED_TEXT.fullmatch(name := path.relative_to(folder).as_posix()):
                archive.write(path, name)
    write_private(out, draft.getvalue())


def read_export(source: Path, folder: Path) -> tuple[Receipt, str]:
    """The receipt, and the commit of the partial work. Only names that an export has are written to `folder`."""
    try:
        with zipfile.ZipFile(source) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                raise ValueError(f"it holds more than {MOST_BYTES >> 30} GiB")
            for name in ("journal.jsonl", "commits.pack"):
                write_private(folder / name, archive.read(name))
            for saved in filter(None, map(SAVED_TEXT.fullmatch, archive.namelist())):
                if hashlib.sha256(data := archive.read(saved[0])).hexdigest() == saved[2]:
                    write_private(folder / saved[0], data)
            receipt, work = Receipt.read(archive.read("receipt.json")), archive.read(EXPORT_MARK).decode()
        _require_exportable(receipt, work)
    except (Unreadable, OSError, ValueError, LookupError, zipfile.BadZipFile, RuntimeError) as error:
        raise bad_usage(f"{source} cannot be imported: {error}.", "Nothing was changed. Export it again.") from error
    _forget_check_runs(folder / "journal.jsonl")
    return receipt, work


def _require_exportable(receipt: Receipt, work: str) -> None:
    ids = [work, receipt.head, receipt.plan.base, *receipt.accepted_at.values(), *(one.head for one in receipt.reviews)]
    ids += [name for commit in receipt.commits for name in (commit.id, commit.parent)]
    are_ids = all(re.fullmatch("([0-9a-f]{40,64})?", name) for name in ids)
    if receipt.landing or receipt.arm_ref or not receipt.open or not are_ids:
        raise ValueError("its receipt is not one that an export has")


def _forget_check_runs(journal: Path) -> None:
    events, _ = read_journal(journal)
    kept = [event.model_copy(update={"run": None}) if isinstance(event, CheckEnded) else event for event in events]
    write_private(journal, HEADER + b"".join(event.model_dump_json().encode() + b"\n" for event in kept))
