"""Uncommitted work: its tree, and keeping it under a ref."""

from ...sandbox import landing
from ...sandbox.working_copy import WorkingCopy
from ..text import one_line
from .ledger import Ledger


def partial_work(ledger: Ledger, copy: WorkingCopy) -> str:
    """The tree of the model's uncommitted work, or "". Hazards are moved to the horizon's quarantine folder."""
    recorded = ledger.recorded_work()
    return copy.stage(copy.survey_by_force(ledger.folder / "quarantine").changed) if recorded is None else recorded


def keep_partial_work(ledger: Ledger, copy: WorkingCopy) -> str:
    """Save all that is uncommitted under a recovery ref. Returns the ref, or "" if there was nothing."""
    receipt, owner = ledger.receipt, ledger.receipt.working_copy.owner
    tree = partial_work(ledger, copy)
    if not tree or not copy.git.changes(receipt.head, tree):
        return ""
    what = owner.key if owner else receipt.plan.proposal.title
    saved = copy.commit(tree, receipt.head, f"Partial work, not verified: {one_line(what, 200)}\n")
    # Named by content, so that doing this twice around a crash leaves one ref.
    ref = f"{landing.RECOVERY_REFS}/{receipt.id[:8]}-{tree[:8]}"
    landing.keep_under_ref(copy.repository, copy.git, saved, receipt.head, ref)
    if ref not in receipt.recovery_refs:
        receipt.recovery_refs.append(ref)
    return ref
