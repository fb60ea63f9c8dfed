"""One delivery: what it would do, and doing exactly that."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ...errors import Exit, Stop
from ...receipts import store
from ...receipts.delivery import Delivery, all_deliveries, load_delivery, save_delivery
from ...receipts.plan import digest_of
from ...receipts.receipt import Receipt
from ...sandbox.git import Git, nul_joined
from ..bank.loading import read_commit
from ..text import one_line
from .description import evidence_text, in_template, inert
from .forges import item_at, place_of, require_forge
from .forges.forge import Forge
from .observation import Hold, repair_name
from .outgoing import SIGN, SIGNOFF, WITHOUT_BANK, Outgoing, outgoing_commits, rewrite
from .users_git import UsersGit, without_credentials

HEADS = "refs/heads/"


@dataclass(frozen=True, kw_only=True)
class DeliveryOptions:
    remote: str | None = None
    branch: str | None = None
    pull_request: bool = False
    signoff: bool = False
    without_bank: bool = False


@dataclass(frozen=True)
class Preview:
    receipt: Receipt
    # As it will be recorded, less the new commits' IDs.
    delivery: Delivery
    commits: list[Outgoing]
    remote_tip: str
    is_default_branch: bool
    # The pull request's text; empty for none.
    description: str

    @property
    def digest(self) -> str:
        where = self.delivery.model_dump(include={"address", "branch", "target", "verified", "rewriting"})
        return digest_of(where | {"commits": [commit.id for commit in self.commits], "text": self.description})


def _no_fast_forward(delivery: Delivery) -> Stop:
    cause = f"{delivery.branch} on {delivery.remote} has commits that this work does not rest on."
    return Stop(Exit.STALE, cause, "Nothing was pushed. Choose another `--branch`; Tabilet never forces.")


def _repaired_by(receipt: Receipt) -> Delivery | None:
    names = [document.name.rpartition("/")[2] for document in receipt.plan.documents]
    return next((one for one in all_deliveries() if repair_name(one) in names and not one.merged), None)


def _usual_remote(users: UsersGit, branch: str) -> str:
    config, remotes = users.repository.config, users.remotes()
    named = (
        config.get(key) for key in (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote")
    )
    return next((name for name in (*named, "origin", *remotes) if name in remotes and name), "origin")


def _new_branch(receipt: Receipt, there: dict[str, str]) -> str:
    name = "tabilet/" + (
        "-".join(re.findall(r"[a-z0-9]+", receipt.plan.proposal.title.lower()))[:50].strip("-") or "work"
    )
    return f"{name}-{receipt.id[:8]}" if f"refs/heads/{name}" in there else name


def _description(users: UsersGit, receipt: Receipt, forge: Forge) -> str:
    asked, issue = item_at(receipt.plan.request), ""
    if asked and asked.kind == "issue" and (place := place_of(asked.repository)):
        issue = f"#{asked.number}" if place == forge.place else asked.address
    templates = users.repository.git.read(receipt.plan.base, *forge.TEMPLATES, most_bytes=10_000)
    return in_template(
        next(iter(templates.values()), b"").decode("utf-8-sig", errors="replace"), evidence_text(receipt, issue)
    )


def _require_no_hold(users: UsersGit, delivery: Delivery) -> None:
    held = Hold(users.repository.root).receipt()
    if (failed := load_delivery(held) if held else None) and (failed.address, failed.branch) != (
        delivery.address,
        delivery.branch,
    ):
        fix = (
            'Deliver its repair to that branch. Once `tabilet ci` passes, run `tabilet ci --recover "WHAT WAS WRONG"`.'
        )
        raise Stop(Exit.GATES, f"Deliveries are on hold, since CI failed for {failed.branch}.", fix)


def _require_deliverable(git: Git, receipt: Receipt) -> None:
    fix = "`tabilet status` lists the horizons; choose one with `--receipt`."
    if receipt.state != "completed" or not receipt.commits or not git.has(receipt.head):
        cause = f"Horizon {receipt.id[:8]} is {receipt.state}, or has no commit here. Only completed work is delivered."
        raise Stop(Exit.STALE, cause, fix)
    tip = git.resolve(f"refs/heads/{receipt.plan.branch}")
    was_moved_back = git.resolve(f"refs/tabilet/undone/{receipt.id[:8]}") and not git.is_ancestor(receipt.head, tip)
    if was_moved_back or (receipt.reverted_by and git.is_ancestor(receipt.reverted_by, tip)):
        raise Stop(Exit.STALE, f"Horizon {receipt.id[:8]} was undone.", fix)


def _destination(users: UsersGit, receipt: Receipt, options: DeliveryOptions) -> tuple[Delivery, dict[str, str]]:
    """Where and how it goes, with the remote's refs. An earlier delivery of it, or of what it repairs, is followed."""
    followed = load_delivery(receipt.id) or _repaired_by(receipt)
    remote = options.remote or (followed.remote if followed else _usual_remote(users, receipt.plan.branch))
    address, there = without_credentials(users.address(remote)), users.remote_refs(remote, "HEAD", f"{HEADS}*")
    branch = (options.branch or (followed.branch if followed else _new_branch(receipt, there))).removeprefix(HEADS)
    if users.attempt("check-ref-format", HEADS + branch)[0] or branch.startswith("-"):
        raise Stop(Exit.USAGE, f"{branch!r} cannot be a branch's name.", "Choose another `--branch`.")
    followed = followed if followed and (followed.address, followed.branch) == (address, branch) else None
    asked = {SIGN: users.setting_is_on("commit.gpgsign"), SIGNOFF: options.signoff, WITHOUT_BANK: options.without_bank}
    began_on = receipt.plan.branch
    delivery = Delivery(
        receipt=receipt.id,
        remote=remote,
        address=address,
        branch=branch,
        target=began_on
        if HEADS + began_on in there and began_on != branch
        else there.get("HEAD", "").removeprefix(HEADS),
        verified=receipt.head,
        commit="",
        rewriting=[name for name, wanted in asked.items() if wanted or (followed and name in followed.rewriting)],
        pull_request=followed.pull_request if followed else None,
    )
    return delivery, there


def _commits_to_send(users: UsersGit, delivery: Delivery, there: dict[str, str]) -> list[Outgoing]:
    """It also gives the delivery the new IDs of earlier ones, so that nothing goes out twice in two forms."""
    git = users.repository.git
    tips = {ref: there[ref] for ref in (HEADS + delivery.branch, HEADS + delivery.target) if ref in there}
    if missing := [ref for ref, tip in tips.items() if not git.has(tip)]:
        users.fetch(delivery.remote, missing)
    for earlier in (one for one in all_deliveries() if one.address == delivery.address):
        is_there = any(git.is_ancestor(earlier.commit, tip) for tip in tips.values())
        if is_there and earlier.receipt == delivery.receipt and set(delivery.rewriting) - {SIGN, *earlier.rewriting}:
            cause = "These commits are there already, in another form."
            raise Stop(Exit.STALE, cause, "Choose a new `--branch`, or leave out `--signoff` and `--without-bank`.")
        if is_there:
            delivery.new_ids |= earlier.new_ids
    receipts = (found for found in store.scan() if isinstance(found, Receipt))
    records = {commit.id: commit for found in receipts for commit in found.commits}
    # A commit that another branch holds must still be rewritten for this one.
    known = tips.values() if delivery.rewriting else [tip for ref, tip in there.items() if ref != "HEAD"]
    return outgoing_commits(git, delivery.verified, [*known, *delivery.new_ids], records)


def preview(users: UsersGit, receipt: Receipt, options: DeliveryOptions) -> Preview:
    """It asks the remote, and changes nothing there."""
    git = users.repository.git
    _require_deliverable(git, receipt)
    delivery, there = _destination(users, receipt, options)
    _require_no_hold(users, delivery)
    commits, remote_tip = _commits_to_send(users, delivery, there), there.get(HEADS + delivery.branch, "")
    stands_for = [remote_tip, *(old for old, new in delivery.new_ids.items() if new == remote_tip)]
    if remote_tip and not any(git.is_ancestor(commit, receipt.head) for commit in stands_for):
        raise _no_fast_forward(delivery)
    if not (options.pull_request or delivery.pull_request):
        return Preview(receipt, delivery, commits, remote_tip, there.get("HEAD") == HEADS + delivery.branch, "")
    if delivery.target in ("", delivery.branch):
        cause = f"A pull request needs another branch than {delivery.branch} to be merged into."
        raise Stop(Exit.USAGE, cause, "Leave out `--branch`.")
    forge = require_forge(delivery.address)
    forge.require_token()
    return Preview(receipt, delivery, commits, remote_tip, False, _description(users, receipt, forge))


def _push_large_files(users: UsersGit, delivery: Delivery, commits: list[Outgoing]) -> None:
    """Git LFS would do this in a hook. Only the user's own commits can hold such files."""
    git = users.repository.git
    own = (commit for commit in commits if not commit.record) if "lfs" in users.repository.filters else ()
    paths = {change.path for commit in own for change in git.changes("".join(commit.parents[:1]), commit.id)}
    if paths and git.filtered(nul_joined(paths), ["lfs"]):
        users.run("lfs", "push", delivery.remote, delivery.commit)


def deliver(users: UsersGit, shown: Preview, verify: Callable[[str], None]) -> Delivery:
    """`verify` runs the checks on a commit whose tree no gate has seen."""
    delivery, git, ref = shown.delivery.model_copy(), users.repository.git, f"refs/heads/{shown.delivery.branch}"
    bank_folder = read_commit(git, delivery.verified).folder
    delivery.new_ids = rewrite(users, shown.commits, delivery.rewriting, delivery.new_ids, bank_folder)
    delivery.commit = delivery.new_ids.get(delivery.verified, delivery.verified)
    if git.changes(delivery.verified, delivery.commit):
        verify(delivery.commit)
    git.run("update-ref", f"refs/tabilet/delivered/{delivery.receipt[:8]}", delivery.commit)
    save_delivery(delivery)
    _push_large_files(users, delivery, shown.commits)
    if shown.remote_tip != delivery.commit and not users.push(delivery.remote, {ref: delivery.commit}):
        raise _no_fast_forward(delivery)
    if users.remote_refs(delivery.remote, ref).get(ref) != delivery.commit:
        raise Stop(Exit.STALE, f"After the push, {ref} on {delivery.remote} is another commit.", "Look at that branch.")
    delivery.pushed = True
    save_delivery(delivery)
    if shown.description:
        _describe(delivery, shown)
        save_delivery(delivery)
    return delivery


def _describe(delivery: Delivery, shown: Preview) -> None:
    """The forge is asked first, so that a second run opens no second pull request. Others' text stays."""
    forge, mark = require_forge(delivery.address), f"<!-- tabilet {delivery.receipt} -->"
    title = inert(one_line(shown.receipt.plan.proposal.title, 200))
    text = f"{mark}\n{shown.description}"
    if not (pull := forge.open_pull(delivery.branch)):
        pull = forge.create_pull(delivery.branch, delivery.target, title, text)
    elif mark not in pull.text:
        added = f"{mark}\n## {title}\n\n{evidence_text(shown.receipt)}"
        forge.describe_pull(pull.number, f"{pull.text}\n\n{added}".lstrip())
    delivery.pull_request = pull.number
    delivery.pull_request_address = pull.address
