"""What the user is told at each pause that `next_step` can choose."""

import shlex

from ...errors import Exit, Stop
from ...receipts.receipt import Receipt
from ...sandbox.landing import branch_moved
from ..text import indented
from . import steps
from .ledger import Waiting


def stop_for(pause: steps.Pause, receipt: Receipt) -> Stop:
    actions = indented(receipt.actions_due())
    match pause:
        case steps.BranchMoved():
            return branch_moved(receipt.plan.branch)
        case steps.BankUnusable(faults):
            fix = "Fix that, keeping an unwanted row as `[X]`, commit and continue; or abandon the horizon."
            return Stop(Exit.REVIEW, f"The memory bank cannot be worked from:{indented(faults)}", fix, "recover")
        case steps.EvidenceDue(milestone):
            due = indented(receipt.evidence_due(milestone))
            return Waiting(
                "evidence", f"{milestone} needs manual evidence:{due}", "Check these, then say what you saw."
            )
        case steps.ActionsDue():
            cause = f"The work is done. These external actions are yours; Tabilet never performs them:{actions}"
            return Waiting("actions", cause, "Acknowledge them to finish the horizon.")
        case steps.RowsStuck(reasons):
            also = f"\nExternal actions, not performed:{actions}" if actions else ""
            approved = receipt.plan.proposal.dependencies
            asked_for = (wanted for row in receipt.blocked for wanted in row.dependencies)
            if needed := [wanted for wanted in asked_for if not any(map(wanted.is_same_package, approved))]:
                flags = " ".join(f"--add-dependency {shlex.quote(wanted.spec)}" for wanted in needed)
                cause = f"The work needs packages that you have not approved:{indented(reasons)}{also}"
                return Waiting("blocked", cause, "Look each one up before you add it.", f"amend {flags}")
            return Waiting(
                "blocked",
                f"All that could be done is done. Blocked, or waiting for what is blocked:{indented(reasons)}{also}",
                "Remove the obstacle (`tabilet amend` changes paths, checks and the image) and try again, "
                "or end the horizon with `tabilet recover --abandon`.",
                "recover --continue",
            )
