"""What a user who was away reads first."""

import shlex

from ...receipts.receipt import Receipt
from ..text import one_line
from .screen import Screen
from .words import duration, usage_line


def show_summary(screen: Screen, receipt: Receipt) -> None:
    state = receipt.state.replace("_", " ").capitalize()
    screen.heading(f"{state}: {one_line(receipt.plan.proposal.title)}")
    for commit in receipt.commits:
        proof = ", ".join(f"{one_line(run.name)} {'green' if run.passed else 'red'}" for run in commit.checks)
        screen.show(f"  {commit.id[:10]} {commit.subject}" + (f"  ({proof})" if proof else ""))
    for milestone in receipt.plan.proposal.milestones:
        if review := receipt.last_review(milestone.id):
            waived = receipt.given("waiver", str(review.iteration), milestone.id)
            verdict = "waived" if waived else "has open findings" if review.blocking else "passed"
            screen.show(
                f"  Review of {milestone.id}: {verdict} at iteration {review.iteration} ({review.source} evidence)"
            )
        if receipt.state == "completed" and not receipt.closed(milestone.id):
            screen.show(f"  This horizon did not close {milestone.id}.")
    for evidence in receipt.evidence:
        screen.show(
            f"  {evidence.kind.replace('_', ' ').capitalize()}, from {one_line(evidence.by)}: {one_line(evidence.text)}"
        )
    for ref in receipt.recovery_refs:
        screen.show(f"  Partial work: {ref}")
    screen.show(f"  {duration(receipt.elapsed_seconds)}, {usage_line(receipt.usage)}".replace("; ", "\n  "))
    if receipt.stopped:
        screen.stopped(receipt.stopped.reason, receipt.stopped.mend, receipt.command(receipt.stopped.then))
    else:
        command = f"tabilet status {shlex.quote(receipt.project)}" if receipt.open else receipt.command("report")
        screen.show(f"Next: {command}", "bold", wrap=False)
