"""`tabilet export` and `tabilet import`."""

import shlex
from pathlib import Path

from ...api import moving
from ...text import one_line, some_of
from ...views.proposal import show_terms
from ...views.screen import Screen
from ..console import confirmed


def export(project: Path, receipt_id: str | None, out: Path, screen: Screen) -> None:
    receipt = moving.export_horizon(project, out, receipt_id)
    said = f"Written to {out}. Once it is imported elsewhere, do not go on with it here."
    screen.done(
        {"event": "exported", "receipt": receipt.id, "file": str(out)},
        said,
        f"tabilet import --from {shlex.quote(str(out))}",
    )


def bring_in(project: Path, source: Path, engine_socket: str | None, approve: str | None, screen: Screen) -> None:
    with moving.open_export(project, source, engine_socket) as arrival:
        screen.heading(f"Import: {one_line(arrival.receipt.plan.proposal.title)} ({arrival.receipt.state})")
        show_terms(screen, arrival.receipt.plan)
        if arrival.image_changed:
            screen.show("  ! Its own image is not on this machine, so it goes on in that one.", "yellow")
        if old := arrival.replaced:
            kept = "Its partial work is kept under a recovery ref."
            screen.show(f"  ! It takes the place of the same horizon in {old.project}. {kept}", "yellow")
        screen.heading(f"Commits that land on {arrival.receipt.plan.branch}, which no gate here has seen")
        for line, paths in arrival.commits:
            screen.show(f"  {line[:10]} {one_line(line.partition(' ')[2])}\n    {some_of(paths, len(paths))}")
        screen.show(f"  Uncommitted work: {some_of(arrival.work, 20) or 'none'}")
        if confirmed(screen, arrival.digest, approve):
            receipt = arrival.accept()
            command = receipt.command("recover" if receipt.state == "needs_review" else "resume")
            screen.done({"event": "imported", "receipt": receipt.id}, "Imported.", command)
