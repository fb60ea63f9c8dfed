"""`tabilet audit enable`, `disable` and `status`."""

from pathlib import Path

from ....errors import Exit, Stop
from ....receipts.audit import DATABASE, IGNORE_FILE, AuditGap, is_enabled, switch
from ...views.screen import Screen


def audit(project: Path, *, enabled: bool | None) -> None:
    if enabled and not (project / ".git").exists():
        raise Stop(Exit.SETUP, f"{project} is not the top of a Git repository.", "Name the project's root folder.")
    try:
        if enabled is not None:
            switch(project, enabled=enabled)
        Screen().show(f"The audit is {'enabled' if is_enabled(project) else 'disabled'} ({DATABASE}).")
    except AuditGap as gap:
        if enabled is not None:
            raise Stop(Exit.SETUP, f"Audit gap: {gap}.", "Move that file away, then try again.") from gap
        Screen().show(f"Audit gap: {gap}.")
    if enabled:
        Screen().show(f"{IGNORE_FILE} keeps it out of Git; commit that file when it suits you.")
