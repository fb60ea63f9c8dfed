"""Pushing a completed horizon, watching its CI, and merging it. Each call that acts is its own confirmation."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...errors import Exit, Stop, bad_usage, stale
from ...receipts.delivery import Delivery, load_delivery, save_delivery
from ...receipts.lock import launcher_lock
from ...receipts.plan import digest_of
from ...receipts.receipt import Receipt
from ...receipts.state import horizon_folder, write_private
from ...sandbox.git.repository import Repository
from ..delivery import pushing
from ..delivery.forges import require_forge
from ..delivery.observation import Hold, Observation, observe, repair_document, repair_name, verdict_of
from ..delivery.pushing import DeliveryOptions, Preview
from ..delivery.users_git import UsersGit
from ..evidence.claim import CheckFailed, Claim, Reference
from ..evidence.proof import prove
from .options import Controls, LaunchOptions
from .projects import Where, find_receipt, project_root, receipts_of
from .wiring import Setting, scratch_checker


def plan_delivery(project: Where, options: DeliveryOptions, receipt: str | None = None) -> Preview:
    root = project_root(project)
    return pushing.preview(UsersGit(Repository(root)), find_receipt(root, receipt, open_only=False), options)


def deliver(shown: Preview, engine_socket: str | None = None, controls: Controls | None = None) -> Delivery:
    root = Path(shown.receipt.project)
    with launcher_lock(root):
        verify = partial(_verify, shown.receipt, engine_socket=engine_socket, controls=controls or Controls())
        return pushing.deliver(UsersGit(Repository(root)), shown, verify)


def _verify(receipt: Receipt, commit: str, engine_socket: str | None, controls: Controls) -> None:
    checks, setting = receipt.plan.proposal.checks, Setting.of(receipt.plan, receipt.image_id)
    controls.notify("Running the checks on the tree that will be pushed")
    with scratch_checker(
        Path(receipt.project), commit, setting, LaunchOptions(engine_socket=engine_socket), controls
    ) as checker:
        git, users_git = checker.source.git, checker.source.repository.git
        git.receive(users_git, verified := receipt.head if users_git.has(receipt.head) else commit)
        before = {check.name: Reference(checker.job_on(verified, check)) for check in checks}
        try:
            prove(checker, Claim(checks, commit, git.tree_id(commit), before), only_green=True)
        except CheckFailed as failure:
            fix = "Nothing was pushed. If it needs the bank, deliver it `--with-bank`; if you rebased it, fix that."
            cause = f"In the form in which it would be pushed, the work {failure.reason}."
            raise Stop(Exit.GATES, cause, fix) from None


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
            state = self.seen.pull_request
            return "it has no pull request" if state == "none" else f"its pull request is {state}"
        return "a reviewer wants changes" if "wants changes" in self.seen.reviews.values() else ""

    @property
    def merge_digest(self) -> str:
        return digest_of(self.delivery.model_dump(include={"address", "pull_request", "commit", "target"}))

    def require_mergeable(self) -> None:
        if self.obstacle and self.seen.pull_request != "merged":
            cause = f"It cannot be merged: {self.obstacle}."
            raise Stop(self.exit or Exit.STALE, cause, "`tabilet ci` shows where it stands.")


def _latest_delivery(root: Path, wanted: str | None) -> Delivery:
    own = [found for found in receipts_of(root, wanted) if isinstance(found, Receipt)]
    own.sort(key=lambda found: found.approved_at)
    ids = [found.id for found in own] or [Hold(root).receipt()]
    if not (pushed := [one for one in map(load_delivery, filter(None, ids)) if one and one.pushed]):
        raise stale("No horizon of this project has been delivered.", "Run `tabilet deliver`.")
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
        raise bad_usage("No delivery is on hold.", "Leave out `--recover`.")
    forge, ref = require_forge(failed.address), f"refs/heads/{failed.branch}"
    tip = UsersGit(Repository(result.project)).remote_refs(failed.remote, ref).get(ref)
    is_dropped = not tip or (failed.pull_request and forge.pull(failed.pull_request).state in ("closed", "merged"))
    if not is_dropped and verdict_of(forge.checks(tip or "")) != "passed":
        cause = f"The hold stays until a later run for {failed.branch} has passed."
        raise Stop(Exit.GATES, cause, "Push a repair, run its CI again, or close its pull request.")
    if not reason.strip():
        raise bad_usage("Lifting a hold needs a reason.", "Say what was wrong.")
    failed.recovered = reason
    save_delivery(failed)
    hold.lift()


def merge(result: CiResult) -> Delivery:
    """At exactly the commit that was observed, and only if it is still green."""
    now = ci(result.project, result.delivery.receipt)
    if now.seen.pull_request != "merged":
        now.require_mergeable()
        require_forge(now.delivery.address).merge(now.delivery.pull_request or 0, result.delivery.commit)
    now.delivery.merged = True
    save_delivery(now.delivery)
    return now.delivery
