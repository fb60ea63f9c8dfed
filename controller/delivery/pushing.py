"""One delivery: what it would do, and doing exactly that."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ...errors import Exit, Stop
from ...receipts import store
from ...receipts.delivery import Delivery, all_deliveries, load_delivery, save_delivery
from ...receipts.plan import digest_of
from ...receipts.receipt import Receipt
from ..bank.loading import read_commit
from ..text import one_line
from .description import TEMPLATES, evidence_text, in_template, inert
from .forges import ITEM, require_forge
from .observation import Hold, repair_name
from .outgoing import SIGN, SIGNOFF, WITHOUT_BANK, Outgoing, outgoing_commits, rewrite
from .users_git import UsersGit, without_credentials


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


def _description(users: UsersGit, receipt: Receipt) -> str:
    asked = ITEM.fullmatch(receipt.plan.request.strip())
    issue = without_credentials(f"{asked[1]}/issues/{asked[3]}") if asked and asked[2] == "issues" else ""
    templates = users.repository.git.read(receipt.plan.base, *TEMPLATES, most_bytes=10_000)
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


def preview(users: UsersGit, receipt: Receipt, options: DeliveryOptions) -> Preview:
    """It asks the remote, and changes nothing there."""
    git, own = users.repository.git, load_delivery(receipt.id)
    if receipt.state != "completed" or not receipt.commits or not git.has(receipt.head):
        cause = f"Horizon {receipt.id[:8]} is {receipt.state}, or has no commit here. Only completed work is delivered."
        raise Stop(Exit.STALE, cause, "`tabilet status` lists the horizons; choose one with `--receipt`.")
    followed = own or _repaired_by(receipt)
    remote = options.remote or (followed.remote if followed else _usual_remote(users, receipt.plan.branch))
    address, there = without_credentials(users.address(remote)), users.remote_refs(remote, "HEAD", "refs/heads/*")
    branch = (options.branch or (followed.branch if followed else _new_branch(receipt, there))).removeprefix(
        "refs/heads/"
    )
    if users.attempt("check-ref-format", f"refs/heads/{branch}")[0] or branch.startswith("-"):
        raise Stop(Exit.USAGE, f"{branch!r} cannot be a branch's name.", "Choose another `--branch`.")
    followed = followed if followed and (followed.address, followed.branch) == (address, branch) else None
    default = there.pop("HEAD", "").removeprefix("refs/heads/")
    asked = {SIGN: users.setting_is_on("commit.gpgsign"), SIGNOFF: options.signoff, WITHOUT_BANK: options.without_bank}
    delivery = Delivery(
        receipt=receipt.id,
        remote=remote,
        address=address,
        branch=branch,
        target=receipt.plan.branch
        if f"refs/heads/{receipt.plan.branch}" in there and receipt.plan.branch != branch
        else default,
        verified=receipt.head,
        commit="",
        rewriting=[name for name, wanted in asked.items() if wanted or (followed and name in followed.rewriting)],
        pull_request=followed.pull_request if followed else None,
    )
    _require_no_hold(users, delivery)
    if missing := [
        ref
        for ref in (f"refs/heads/{name}" for name in (branch, delivery.target))
        if ref in there and not git.has(there[ref])
    ]:
        users.fetch(remote, missing)
    # What went out in another form must not go out a second time.
    tips = (
        [tip for tip in set(there.values()) if git.has(tip)]
        if len(there) < 50
        else [there[f"refs/heads/{name}"] for name in (branch, delivery.target) if f"refs/heads/{name}" in there]
    )
    for earlier in all_deliveries():
        if earlier.address == address and earlier.new_ids and any(git.is_ancestor(earlier.commit, tip) for tip in tips):
            delivery.new_ids |= earlier.new_ids
    records = {
        c.id: c
        for found in store.scan()
        if isinstance(found, Receipt)
        for c in found.commits
        if c.id not in found.imported
    }
    commits = outgoing_commits(git, receipt.head, [*there.values(), *delivery.new_ids], records)
    remote_tip = there.get(f"refs/heads/{branch}", "")
    stands_for = [remote_tip, *(old for old, new in delivery.new_ids.items() if new == remote_tip)]
    if remote_tip and not any(git.is_ancestor(commit, receipt.head) for commit in stands_for):
        raise _no_fast_forward(delivery)
    if not (options.pull_request or delivery.pull_request):
        return Preview(receipt, delivery, commits, remote_tip, branch == default, "")
    if delivery.target in ("", branch):
        raise Stop(
            Exit.USAGE, f"A pull request needs another branch than {branch} to be merged into.", "Leave out `--branch`."
        )
    require_forge(address).require_token()
    return Preview(receipt, delivery, commits, remote_tip, False, _description(users, receipt))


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
    text = f"{mark}\n{shown.description}"
    if not (pull := forge.open_pull(delivery.branch)):
        title = inert(one_line(shown.receipt.plan.proposal.title, 200))
        pull = forge.send(
            "POST", "/pulls", {"title": title, "body": text, "head": delivery.branch, "base": delivery.target}
        ).json()
    elif mark not in (before := pull.get("body") or ""):
        more = f"{mark}\n## {inert(one_line(shown.receipt.plan.proposal.title, 200))}\n\n{evidence_text(shown.receipt)}"
        forge.send("PATCH", f"/pulls/{pull['number']}", {"body": f"{before}\n\n{more}".lstrip()})
    delivery.pull_request = pull["number"]
    delivery.pull_request_address = pull["html_url"]
