"""One delivery: what it would do, and doing exactly that."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ...errors import Exit, Stop, bad_usage, stale
from ...receipts import store
from ...receipts.debug_log import without_credentials
from ...receipts.delivery import Delivery, all_deliveries, load_delivery, save_delivery
from ...receipts.ledger import less_commits
from ...receipts.plan import digest_of
from ...receipts.receipt import Receipt
from ...sandbox.git.gateway import Git, nul_joined
from ...sandbox.git.repository import Repository
from ...sandbox.git.rewrites import standing_on
from ..text import one_line, some_of
from .description import evidence_text, in_template, inert
from .forges import item_at, place_of, require_forge
from .forges.forge import Forge
from .observation import Hold, repair_name
from .outgoing import SIGN, SIGNOFF, WITHOUT_BANK, Outgoing, not_yet_there, outgoing_commits, rewrite
from .users_git import UsersGit

HEADS = "refs/heads/"


@dataclass(frozen=True, kw_only=True)
class DeliveryOptions:
    remote: str | None = None
    branch: str | None = None
    pull_request: bool = False
    signoff: bool = False
    without_bank: bool = False
    # Send a bank that an earlier delivery to this remote withheld.
    with_bank: bool = False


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
        commits = [(commit.id, commit.tree) for commit in self.leaving]
        return digest_of(where | {"commits": commits, "text": self.description})

    @property
    def leaving(self) -> list[Outgoing]:
        return [commit for commit in self.commits if not commit.is_left_out]


def _no_fast_forward(delivery: Delivery) -> Stop:
    cause = f"{delivery.branch} on {delivery.remote} has commits that this work does not rest on."
    return stale(cause, "Nothing was pushed. Choose another `--branch`; Tabilet never forces.")


def _repaired_by(receipt: Receipt) -> Delivery | None:
    names = [document.name.rpartition("/")[2] for document in receipt.plan.documents]
    return next((one for one in all_deliveries() if repair_name(one) in names and not one.merged), None)


def _usual_remote(users: UsersGit, branch: str) -> str:
    config, remotes = users.repository.config, users.remotes()
    named = map(config.get, (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote"))
    return next((name for name in (*named, "origin", *remotes) if name in remotes and name), "origin")


def _new_branch(receipt: Receipt, there: dict[str, str]) -> str:
    words = re.findall(r"[a-z0-9]+", receipt.plan.proposal.title.lower())
    name = f"tabilet/{'-'.join(words)[:50].strip('-') or 'work'}"
    return f"{name}-{receipt.id[:8]}" if f"refs/heads/{name}" in there else name


def _description(users: UsersGit, receipt: Receipt, forge: Forge) -> str:
    asked, issue = item_at(receipt.plan.request), ""
    if asked and asked.kind == "issue" and (place := place_of(asked.repository)):
        issue = f"#{asked.number}" if place == forge.place else asked.address
    templates = users.repository.git.read(receipt.plan.base, *forge.TEMPLATES, most_bytes=10_000)
    template = next(iter(templates.values()), b"").decode("utf-8-sig", errors="replace")
    return in_template(template, evidence_text(receipt, issue))


def _require_no_hold(users: UsersGit, delivery: Delivery) -> None:
    held = Hold(users.repository.root).receipt()
    failed = load_delivery(held) if held else None
    if failed and (failed.address, failed.branch) != (delivery.address, delivery.branch):
        fix = 'Deliver its repair there. Once `tabilet ci` passes, run `tabilet ci --recover "WHAT WAS WRONG"`.'
        raise Stop(Exit.GATES, f"Deliveries are on hold, since CI failed for {failed.branch}.", fix)


def as_it_stands(repository: Repository, receipt: Receipt) -> tuple[Receipt, str]:
    """The receipt less what the user has since taken back, and the commit at which its work now ends."""
    git, made = repository.git, [commit.id for commit in receipt.commits]
    for tip in (repository.tip(receipt.plan.branch), git.resolve("HEAD")):
        if standing := standing_on(git, tip, made, receipt.plan.base):
            is_whole = git.is_ancestor(receipt.head, tip)
            end = receipt.head if is_whole else git.line("rev-list", "-1", "--topo-order", *standing.values())
            # Its end may lie before a revert, and then holds what the branch no longer does.
            if standing.keys() != standing_on(git, end, made, receipt.plan.base).keys():
                end = tip
            return less_commits(receipt, [one for one in made if one not in standing]), end
    return less_commits(receipt, made), ""


def _deliverable(repository: Repository, receipt: Receipt) -> tuple[Receipt, str]:
    git, name = repository.git, f"Horizon {receipt.id[:8]}"
    fix = "`tabilet status` lists the horizons; choose one with `--receipt`."
    if receipt.state != "completed":
        raise stale(f"{name} is {receipt.state}. Only completed work is delivered.", fix)
    tip = repository.tip(receipt.plan.branch)
    if receipt.reverted_by and git.is_ancestor(receipt.reverted_by, tip):
        raise stale(f"{name} was undone.", fix)
    if receipt.arm_ref and git.resolve(receipt.arm_ref) == receipt.head and git.is_ancestor(receipt.plan.base, tip):
        return receipt, receipt.head
    receipt, end = as_it_stands(repository, receipt)
    if not end:
        cause = f"{name} has no commit on {receipt.plan.branch}: its work was undone, squashed or dropped."
        raise stale(cause, f"Switch to a branch that holds it, or push what you made of it yourself. {fix}")
    return receipt, end


def _destination(
    users: UsersGit, receipt: Receipt, end: str, options: DeliveryOptions
) -> tuple[Delivery, dict[str, str]]:
    """Where and how it goes, with the remote's refs. An earlier delivery of it, or of what it repairs, is followed."""
    followed = load_delivery(receipt.id) or _repaired_by(receipt)
    remote = options.remote or (followed.remote if followed else _usual_remote(users, receipt.plan.branch))
    address, there = without_credentials(users.address(remote)), users.remote_refs(remote, "HEAD", f"{HEADS}*")
    branch = (options.branch or (followed.branch if followed else _new_branch(receipt, there))).removeprefix(HEADS)
    if users.attempt("check-ref-format", HEADS + branch)[0] or branch.startswith("-"):
        raise bad_usage(f"{branch!r} cannot be a branch's name.", "Choose another `--branch`.")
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
        verified=end,
        commit="",
        rewriting=[name for name, wanted in asked.items() if wanted or (followed and name in followed.rewriting)],
        pull_request=followed.pull_request if followed else None,
    )
    if options.with_bank and WITHOUT_BANK in delivery.rewriting:
        cause = f"`--with-bank` cannot go with `--without-bank`, or to a branch that was delivered so: {branch}."
        raise bad_usage(cause, "Choose a new `--branch`.")
    return delivery, there


def _forms_there(git: Git, delivery: Delivery, earlier: list[Delivery], tips: list[str]) -> dict[str, str]:
    """What stands on these tips for commits that went out rewritten, so that nothing goes out twice in two forms."""
    new_ids: dict[str, str] = {}
    for tip in tips:
        for one in (one for one in earlier if git.is_ancestor(one.commit, tip)):
            if one.receipt == delivery.receipt and set(delivery.rewriting) - {SIGN, *one.rewriting}:
                cause = "These commits are there already, in another form."
                raise stale(cause, "Choose a new `--branch`, or leave out `--signoff` and `--without-bank`.")
            new_ids |= one.new_ids
    missing = set(not_yet_there(git, new_ids.values(), tips))
    return {old: new for old, new in new_ids.items() if new not in missing}


def _commits_to_send(users: UsersGit, delivery: Delivery, there: dict[str, str], *, with_bank: bool) -> list[Outgoing]:
    """It also completes the delivery: with the new IDs of earlier ones, and with their choice to withhold the bank."""
    git = users.repository.git
    tips = {ref: there[ref] for ref in (HEADS + delivery.target, HEADS + delivery.branch) if ref in there}
    if missing := [ref for ref, tip in tips.items() if not git.has(tip)]:
        users.fetch(delivery.remote, missing)
    earlier = [one for one in all_deliveries(superseded=True) if one.address == delivery.address]
    earlier = [one for one in earlier if not (with_bank and WITHOUT_BANK in one.rewriting)]
    withheld = {old for one in earlier if WITHOUT_BANK in one.rewriting for old in one.new_ids}
    unpublished = set(not_yet_there(git, [delivery.verified], _branch_tips(there)))
    if withheld & unpublished and WITHOUT_BANK not in delivery.rewriting:
        delivery.rewriting.append(WITHOUT_BANK)
    delivery.new_ids = _forms_there(git, delivery, earlier, list(tips.values()))
    ids = not_yet_there(git, [delivery.verified], [*tips.values(), *delivery.new_ids])
    records = {commit.id: commit for found in store.readable() for commit in found.commits}
    return outgoing_commits(git, ids, delivery, set(ids) - unpublished, records)


def _branch_tips(there: dict[str, str]) -> list[str]:
    return [tip for ref, tip in there.items() if ref != "HEAD"]


def preview(users: UsersGit, receipt: Receipt, options: DeliveryOptions) -> Preview:
    """It asks the remote, and changes nothing there."""
    git = users.repository.git
    receipt, end = _deliverable(users.repository, receipt)
    delivery, there = _destination(users, receipt, end, options)
    _require_no_hold(users, delivery)
    commits = _commits_to_send(users, delivery, there, with_bank=options.with_bank)
    remote_tip = there.get(HEADS + delivery.branch, "")
    stands_for = [remote_tip, *(old for old, new in delivery.new_ids.items() if new == remote_tip)]
    if remote_tip and not any(git.is_ancestor(commit, end) for commit in stands_for):
        raise _no_fast_forward(delivery)
    if not (options.pull_request or delivery.pull_request):
        return Preview(receipt, delivery, commits, remote_tip, there.get("HEAD") == HEADS + delivery.branch, "")
    if delivery.target in ("", delivery.branch):
        cause = f"A pull request needs another branch than {delivery.branch} to be merged into."
        raise bad_usage(cause, "Leave out `--branch`.")
    forge = require_forge(delivery.address)
    forge.require_token()
    return Preview(receipt, delivery, commits, remote_tip, False, _description(users, receipt, forge))


def _push_large_files(users: UsersGit, delivery: Delivery, commits: list[Outgoing]) -> None:
    """Git LFS would do this in a hook. Only the user's own commits can hold such files."""
    git = users.repository.git
    own = (commit for commit in commits if not commit.record) if "lfs" in users.repository.filters else ()
    paths = {path for commit in own for path in commit.paths}
    if paths and git.filtered(nul_joined(paths), ["lfs"]):
        users.run("lfs", "push", delivery.remote, delivery.commit)


def _require_only_what_was_shown(users: UsersGit, delivery: Delivery, shown: Preview) -> None:
    """The last word on what leaves is Git's, against the remote as it is now."""
    listed = {delivery.new_ids.get(commit.id, commit.id) for commit in shown.leaving}
    there = _branch_tips(users.remote_refs(delivery.remote, f"{HEADS}*"))
    if unlisted := set(not_yet_there(users.repository.git, [delivery.commit], there)) - listed:
        cause = f"The push would also send {some_of([one[:10] for one in sorted(unlisted)])}, which was not shown."
        raise stale(cause, "Nothing was pushed. Run `git fetch`, and deliver again.")


def deliver(users: UsersGit, shown: Preview, verify: Callable[[str], None]) -> Delivery:
    """`verify` runs the checks on a commit whose tree no gate has seen."""
    delivery, git, ref = shown.delivery.model_copy(), users.repository.git, f"refs/heads/{shown.delivery.branch}"
    delivery.new_ids = rewrite(users, shown.commits, delivery)
    delivery.commit = delivery.new_ids.get(delivery.verified, delivery.verified)
    if not git.has(shown.receipt.head) or git.changes(shown.receipt.head, delivery.commit):
        verify(delivery.commit)
    _require_only_what_was_shown(users, delivery, shown)
    git.run("update-ref", f"refs/tabilet/delivered/{delivery.receipt[:8]}", delivery.commit)
    save_delivery(delivery)
    _push_large_files(users, delivery, shown.commits)
    if shown.remote_tip != delivery.commit and not users.push(delivery.remote, {ref: delivery.commit}):
        raise _no_fast_forward(delivery)
    if users.remote_refs(delivery.remote, ref).get(ref) != delivery.commit:
        raise stale(f"After the push, {ref} on {delivery.remote} is another commit.", "Look at that branch.")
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
