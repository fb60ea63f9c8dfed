"""`tabilet tell` and `tabilet undo`."""

from pathlib import Path

from ...api import steering
from ...views.screen import Screen
from ..console import confirmed


def tell(project: Path, message: str, receipt_id: str | None, screen: Screen) -> None:
    receipt = steering.tell(project, message, receipt_id)
    command = receipt.command(receipt.stopped.next_words if receipt.stopped else "log")
    screen.done({"event": "told", "receipt": receipt.id}, "The model gets it before its next request.", command)


def undo(project: Path, receipt_id: str | None, approve: str | None, screen: Screen) -> None:
    undoing = steering.plan_undo(project, receipt_id)
    branch = undoing.receipt.plan.branch
    screen.heading(f"Undo: {undoing.receipt.plan.proposal.title}")
    for commit in undoing.commits:
        screen.show(f"  {commit.id[:10]} {commit.subject}")
    if undoing.moves_branch:
        screen.show(f"This moves {branch} back to {undoing.commits[0].parent[:10]}.")
    else:
        screen.show(f"They are published, or lie under other commits, so this adds a revert to {branch}.")
    screen.show(f"They stay under {undoing.ref}.")
    if confirmed(screen, undoing.digest, approve):
        steering.undo(undoing)
        how = "moved" if undoing.moves_branch else "reverted"
        screen.done({"event": "undone", "how": how, "ref": undoing.ref}, "Undone.", f"git log {undoing.ref}")
