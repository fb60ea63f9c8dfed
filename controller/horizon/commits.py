"""The host's commits: intent on disk first, then the landing, then the working copy."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from ...receipts.events import Dropped, Notice
from ...receipts.receipt import Commit, CommitKind
from ...sandbox import landing
from ...sandbox.working_copy import WorkingCopy
from ..model.meter import CapReached
from ..text import one_line
from .gates import Verified
from .horizon import Horizon
from .ledger import Ledger

MILESTONE_TRAILER = "Tabilet-Milestone"


def check_commit_cap(horizon: Horizon) -> None:
    if horizon.receipt.usage.commits >= horizon.plan.limits.max_commits:
        raise CapReached(horizon.plan.limits, "max_commits")


def commit(horizon: Horizon, kind: CommitKind, tree: str, subject: str, body: Sequence[str] = (), **facts: Any) -> None:
    """Commit `tree` as the user and land it. `facts` are the other fields of its record."""
    check_commit_cap(horizon)
    receipt, copy = horizon.receipt, horizon.workspace.copy
    trailers = {
        "Tabilet-Horizon": receipt.id,
        MILESTONE_TRAILER: facts.get("milestone"),
        "Tabilet-Row": facts.get("item"),
    }
    paragraphs = [textwrap.fill(one_line(text, 2000), 72, break_long_words=False) for text in body if text.strip()]
    footer = "\n".join(f"{name}: {one_line(value)}" for name, value in trailers.items() if value)
    message = "\n\n".join([one_line(subject, 200), *paragraphs, footer]) + "\n"
    receipt.landing = Commit(
        kind=kind,
        id=copy.commit(tree, receipt.head, message),
        parent=receipt.head,
        tree=tree,
        message=message,
        paths=[change.path for change in copy.git.changes(receipt.head, tree)],
        **facts,
    )
    horizon.ledger.save()
    landing.land(horizon.repository, copy.git, horizon.plan.branch, receipt.head, receipt.landing.id)
    _record_landing(horizon, receipt.landing)


def commit_verified(
    horizon: Horizon, kind: CommitKind, verified: Verified, subject: str, body: Sequence[str], **facts: Any
) -> None:
    """Commit exactly the tree that passed the gates, with its evidence."""
    candidate = verified.candidate
    commit(horizon, kind, candidate.tree, subject, body, work_tree=candidate.work_tree, checks=verified.checks, **facts)


def commit_files(
    horizon: Horizon,
    kind: CommitKind,
    files: Mapping[str, bytes | None],
    subject: str,
    body: Sequence[str] = (),
    **facts: Any,
) -> None:
    """Commit edits of the host's alone."""
    commit(horizon, kind, horizon.workspace.copy.tree_with_files(horizon.receipt.head, files), subject, body, **facts)


def finish_landing(horizon: Horizon, pending: Commit) -> None:
    """Complete a landing that an earlier launch recorded, from wherever it got to."""
    repository, branch, copy = horizon.repository, horizon.plan.branch, horizon.workspace.copy
    landing.finish_interrupted(repository, branch, pending.parent, pending.id)
    if not landing.has_landed(repository, branch, pending.id):
        landing.land(repository, copy.git, branch, pending.parent, pending.id)
    _record_landing(horizon, pending)


def _record_landing(horizon: Horizon, landed: Commit) -> None:
    workspace = horizon.workspace
    workspace.copy.advance(landed.id)
    workspace.mark_clean()
    workspace.refresh_mounts()
    horizon.ledger.record_landed(landed)
    horizon.ledger.save()


def partial_work(ledger: Ledger, copy: WorkingCopy) -> str:
    """The tree of the model's uncommitted work, or "". Hazards are moved to the horizon's quarantine folder."""
    recorded = ledger.recorded_work()
    return copy.stage(copy.survey_by_force(ledger.folder / "quarantine").changed) if recorded is None else recorded


def keep_partial_work(ledger: Ledger, copy: WorkingCopy, why: str) -> str:
    """Save all that is uncommitted under a recovery ref. Returns the ref, or "" if there was nothing."""
    receipt = ledger.receipt
    tree = partial_work(ledger, copy)
    if not tree or not copy.git.changes(receipt.head, tree):
        return ""
    saved = copy.commit(tree, receipt.head, f"Partial work, not verified: {one_line(why, 200)}\n")
    # Named by content, so that doing this twice around a crash leaves one ref.
    ref = landing.keep_under_ref(copy.repository, copy.git, saved, receipt.head, f"{receipt.id[:8]}-{tree[:8]}")
    if ref not in receipt.recovery_refs:
        receipt.recovery_refs.append(ref)
    return ref


def shelve(horizon: Horizon, key: str) -> None:
    """Clear the copy of a conversation's work that is not to be committed now, keeping it under a ref."""
    if ref := keep_partial_work(horizon.ledger, horizon.workspace.copy, key):
        horizon.ledger.record(Notice(text=f"The partial work on {key} is no longer next, and is kept under {ref}."))
    rebuild(horizon, "")
    horizon.ledger.record(Dropped(key=key))


def rebuild(horizon: Horizon, holding: str) -> None:
    """Set the copy to the last commit, with the tree `holding` as its files. Safe to cut short at any point."""
    receipt, workspace = horizon.receipt, horizon.workspace
    receipt.rebuilding = holding
    horizon.ledger.save()
    workspace.copy.reset(receipt.head, holding)
    workspace.touched()
    workspace.refresh_mounts()
    receipt.rebuilding = None
    horizon.ledger.save()
