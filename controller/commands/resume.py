"""`tabilet resume`."""

from pathlib import Path

from ...errors import Exit
from ...receipts.receipt import HumanEvidence
from ...sandbox.working_copy import WorkingCopy
from ..cli.options import LaunchFlags
from ..horizon.closure import actions_due, evidence_due
from ..horizon.ledger import Ledger
from ..horizon.recovery import prove_checkpoint, reopen_copy
from ..text import one_line
from ..views.screen import Screen
from ..views.summary import show_summary
from .launch import Launch, conclude, stopped_horizon


def resume(project: Path, receipt_id: str | None, flags: LaunchFlags, screen: Screen) -> None:
    with stopped_horizon(project, receipt_id, screen) as ledger, Launch(project, flags, screen) as launch:
        receipt = ledger.receipt
        copy = WorkingCopy(ledger.folder, launch.repository, receipt.plan.branch)
        reopen_copy(ledger, copy)
        if not prove_checkpoint(ledger, copy):
            show_summary(screen, receipt)
            if screen.as_json:
                screen.emit({"event": "state", "receipt": receipt.id, "state": receipt.state, "exit": Exit.REVIEW})
            raise SystemExit(Exit.REVIEW)
        if launch.repository.tip(receipt.plan.branch) == receipt.head:  # else the next step says that it moved
            _take_what_is_due(ledger, screen, launch.repository.user)
        launch.go_on(ledger, copy)
    conclude(screen, receipt)


def _take_what_is_due(ledger: Ledger, screen: Screen, user: str) -> None:
    """Ask for what the horizon waits for. If it is not given, the horizon will simply pause again."""
    receipt = ledger.receipt
    waits_for = receipt.stopped.waits_for if receipt.stopped else ""
    if waits_for == "baseline":
        receipt.baseline = "accepted"
    elif waits_for == "evidence":
        reviewed = (
            m for m in receipt.plan.proposal.milestones if receipt.last_review(m.id) and evidence_due(receipt, m)
        )
        screen.drop_typed_ahead()
        for milestone in list(reviewed)[:1]:
            for wanted in evidence_due(receipt, milestone):
                screen.show(f"Manual evidence for {milestone.id}: {one_line(wanted)}", "bold")
                if not (answer := (screen.read("What did you check and see? ") or "").strip()):
                    return
                ledger.add_evidence(
                    HumanEvidence(kind="manual", milestone=milestone.id, subject=wanted, text=answer, by=user)
                )
    elif waits_for == "actions":
        screen.heading("External actions, which Tabilet has not performed")
        for action in actions_due(receipt):
            screen.show(f"  {one_line(action)}")
        screen.show("Confirm that you will handle them, and the horizon is complete.")
        if screen.confirmed():
            for action in actions_due(receipt):
                ledger.add_evidence(
                    HumanEvidence(kind="external_action", subject=action, text=f"acknowledged: {action}", by=user)
                )
        else:
            raise SystemExit(Exit.OK)
