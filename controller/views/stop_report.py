"""What `recover` shows before a person chooses."""

from ...receipts.receipt import Receipt
from ..api.stopped import StopReport
from ..text import one_line
from .screen import Screen


def show_stop_report(screen: Screen, receipt: Receipt, report: StopReport) -> None:
    screen.heading(f"Horizon {receipt.id[:8]}: {one_line(receipt.plan.proposal.title)}")
    screen.show(receipt.stopped.reason if receipt.stopped else "The controller ended without warning.")
    listed = {
        "Uncertain": report.uncertain,
        "Open review findings": list(map(str, report.open_review.blocking)) if report.open_review else [],
        f"New commits on {receipt.plan.branch}, which going on adopts": report.new_commits,
    }
    for title, lines in listed.items():
        if lines:
            screen.heading(title)
            screen.show("\n".join(f"  {one_line(line)}" for line in lines))
    screen.heading("Partial work")
    screen.diff(report.partial_diff or "  none")
    if receipt.stopped and receipt.stopped.waits_for == "blocked":
        screen.show("  A blocked row starts anew. Its earlier work stays under its ref.")
