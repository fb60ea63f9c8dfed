"""Pushing a completed horizon, watching its CI, and merging it. Each call that acts is its own confirmation."""

from dataclasses import dataclass
from pathlib import Path

from ...errors import Exit, Stop
from ...receipts.delivery import Delivery, load_delivery, save_delivery
from ...receipts.lock import launcher_lock
from ...receipts.receipt import Receipt
from ...receipts.state import horizon_folder, write_private
from ...sandbox.repository import Repository
from ..delivery import pushing
from ..delivery.forges import require_forge
from ..delivery.observation import Hold, Observation, observe, repair_document, repair_name, verdict_of
from ..delivery.pushing import DeliveryOptions, Preview
from ..delivery.users_git import UsersGit
from ..evidence.checker import Job
from ..evidence.claim import CheckFailed, Claim, Reference
from ..evidence.proof import Prover
from .launch import Site, notify, terms_of
from .options import Controls
from .projects import Where, find_receipt, project_root, receipts_of

__all__ = ["CiResult", "DeliveryOptions", "Preview", "ci", "deliver", "lift_hold", "merge", "plan_delivery"]


def plan_delivery(project: Where, options: DeliveryOptions, receipt: str | None = None) -> Preview:
    root = project_root(project)
    return pushing.preview(UsersGit(Repository(root)), find_receipt(root, receipt, open_only=False), options)


def deliver(shown: Preview, engine_socket: str | None = None, controls: Controls | None = None) -> Delivery:
    root = Path(shown.receipt.project)
    with launcher_lock(root):
        return pushing.deliver(
            UsersGit(Repository(root)),
            shown,
            lambda commit: _verify(shown.receipt, commit, engine_socket, controls or Controls()),
        )


def _verify(receipt: Receipt, commit: str, engine_socket: str | None, controls: Controls) -> None:
    plan = receipt.plan
    notify(controls, "Running the checks on the tree that will be pushed")
    with Site(Path(receipt.project), engine_socket, controls) as site:
        workspace = site.new_workspace(site.engine.image(receipt.image_id), plan.shares, plan.sandbox, commit)
        last = receipt.head if site.repository.git.has(receipt.head) else commit
        workspace.git.receive(site.repository.git, last)
        checker = site.checker(workspace, terms_of(plan), plan.limits.max_command_seconds)
        verified, tree = (workspace.objects.tree_with_files(one, {}) for one in (last, commit))
        before = {check.name: Reference(Job(check, verified, last), ()) for check in plan.proposal.checks}
        try:
            Prover(workspace, checker, lambda _: None, lambda: None).prove(
                Claim(plan.proposal.checks, commit, tree, before, (), ()), only_green=True
            )
        except CheckFailed as failure:
            raise Stop(
                Exit.GATES,
                f"In the form in which it would be pushed, the work {failure.reason}.",
                "Nothing was pushed. If it needs the bank, deliver it `--with-bank`; if you rebased it, fix that.",
            ) from None


@dataclass(frozen=True)
class CiResult:
    project: Path
    delivery: Delivery
    seen: Observation
    # The failing logs and the review comments, for a horizon that is to repair it.
    repair: Path | None
    on_hold: bool

    @property
    def exit(self) -> Exit:
        return {"passed": Exit.OK, "pending": Exit.SETUP, "failed": Exit.GATES}[self.seen.verdict]

    @property
    def obstacle(self) -> str:
        """Why it may not be merged, if it may not."""
        if self.seen.verdict != "passed":
            return f"its checks have {'failed' if self.seen.verdict == 'failed' else 'not all reported'}"
        if self.seen.pull_request != "open":
            return (
                "it has no pull request"
                if self.seen.pull_request == "none"
                else f"its pull request is {self.seen.pull_request}"
            )
        return "a reviewer wants changes" if "wants changes" in self.seen.reviews.values() else ""


def _latest_delivery(root: Path, wanted: str | None) -> Delivery:
    own = sorted(
        (found for found in receipts_of(root, wanted) if isinstance(found, Receipt)),
        key=lambda found: found.approved_at,
    )
    ids = [found.id for found in own] or [Hold(root).receipt()]
    if not (pushed := [one for one in map(load_delivery, filter(None, ids)) if one and one.pushed]):
        raise Stop(Exit.STALE, "No horizon of this project has been delivered.", "Run `tabilet deliver`.")
    return pushed[-1]


def ci(project: Where, receipt: str | None = None) -> CiResult:
    """A failure puts a hold on the repository's other deliveries."""
    root = project_root(project)
    delivery, repair = _latest_delivery(root, receipt), None
    seen = observe(forge := require_forge(delivery.address), delivery)
    if seen.verdict == "failed" and seen.pull_request in ("none", "open", "conflicting") and not delivery.recovered:
        Hold(root).put(delivery.receipt)
    if seen.verdict == "failed" or "wants changes" in seen.reviews.values():
        repair = horizon_folder(delivery.receipt) / repair_name(delivery)
        write_private(repair, repair_document(forge, delivery, seen).encode(errors="replace"))
    return CiResult(root, delivery, seen, repair, bool(Hold(root).receipt()))


def lift_hold(result: CiResult, reason: str) -> None:
    hold = Hold(result.project)
    if not (failed := load_delivery(hold.receipt()) if hold.receipt() else None):
        raise Stop(Exit.USAGE, "No delivery is on hold.", "Leave out `--recover`.")
    forge, ref = require_forge(failed.address), f"refs/heads/{failed.branch}"
    tip = UsersGit(Repository(result.project)).remote_refs(failed.remote, ref).get(ref)
    is_dropped = not tip or (failed.pull_request and forge.pull(failed.pull_request).state in ("closed", "merged"))
    if not is_dropped and verdict_of(forge.checks(tip or "")) != "passed":
        raise Stop(
            Exit.GATES,
            f"The hold stays until a later run for {failed.branch} has passed.",
            "Push a repair, run its CI again, or close its pull request.",
        )
    if not reason.strip():
        raise Stop(Exit.USAGE, "Lifting a hold needs a reason.", "Say what was wrong.")
    failed.recovered = reason
    save_delivery(failed)
    hold.lift()


def merge(result: CiResult) -> Delivery:
    """At exactly the commit that was observed, and only if it is still green."""
    now = ci(result.project, result.delivery.receipt)
    if now.seen.pull_request != "merged":
        require_mergeable(now)
        require_forge(now.delivery.address).merge(now.delivery.pull_request or 0, result.delivery.commit)
    now.delivery.merged = True
    save_delivery(now.delivery)
    return now.delivery


def require_mergeable(result: CiResult) -> None:
    if result.obstacle and result.seen.pull_request != "merged":
        raise Stop(
            result.exit or Exit.STALE, f"It cannot be merged: {result.obstacle}.", "`tabilet ci` shows where it stands."
        )
