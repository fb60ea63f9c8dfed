"""What a delivery would send, and the commits that are made for it: signed, signed off, or without the bank."""

import os
import re
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from ...receipts.delivery import Delivery
from ...receipts.receipt import Commit
from ...sandbox.git.gateway import Change, Git, nul_joined
from ..bank.memory_bank import read_commit
from ..text import one_line
from .users_git import UsersGit

BANK_FOLDER = "tabilet"
SIGN, SIGNOFF, WITHOUT_BANK = "sign", "signoff", "without-bank"


@dataclass(frozen=True)
class Outgoing:
    """A commit of the branch, in the form in which it would leave."""

    id: str
    parents: list[str]
    subject: str
    # The horizon's record of it, if a horizon on this machine made it.
    record: Commit | None
    tree: str
    # What it changes there.
    paths: list[str]
    is_rewritten: bool
    # True where the bank was all that it changed.
    is_left_out: bool


def not_yet_there(git: Git, tips: Iterable[str], there: Iterable[str]) -> list[str]:
    """Git's own answer to which commits a push of `tips` sends, oldest first."""
    asked = "".join([*(f"{tip}\n" for tip in tips), *(f"^{commit}\n" for commit in there)]).encode()
    return git.line("rev-list", "--reverse", "--topo-order", "--ignore-missing", "--stdin", stdin=asked).split()


def _without_bank(git: Git, commit: str, changes: list[Change], onto: list[str], bank: tuple[str, ...]) -> str:
    """The first tree of `onto`, with the changes that are not the bank's. A merge may bring the remote's own bank."""
    withheld = {change.path for change in changes if change.path.startswith(bank)}
    for merged in onto[1:]:
        withheld &= {change.path for change in git.changes(merged, commit)}
    kept = [f"{change.new_mode} {change.new_blob}\t{change.path}" for change in changes if change.path not in withheld]
    with tempfile.TemporaryDirectory() as folder:
        scratch = git.using(GIT_INDEX_FILE=f"{folder}/index")
        scratch.run("read-tree", onto[0])
        scratch.run("update-index", "-z", "--index-info", stdin=nul_joined(kept))
        return scratch.line("write-tree")


def outgoing_commits(
    git: Git, ids: list[str], delivery: Delivery, published: Collection[str], records: Mapping[str, Commit]
) -> list[Outgoing]:
    """Every tree is settled here, before the preview. Of `ids`, other branches of the remote hold the `published`."""
    how, found = delivery.rewriting, dict[str, Outgoing]()
    bank = tuple(f"{folder}/" for folder in (BANK_FOLDER, read_commit(git, delivery.verified).folder))

    def tree_there(commit: str) -> str:
        return found[commit].tree if commit in found else git.tree_id(delivery.new_ids.get(commit, commit))

    asked = "".join(f"{commit}\n" for commit in ids).encode()
    log = git.fields("log", "-z", "--no-walk=unsorted", "--format=%H %T %P%n%s", "--stdin", stdin=asked) if ids else []
    for header, _, subject in (entry.partition("\n") for entry in log):
        commit, own_tree, *parents = header.split()
        record, onto = records.get(commit), [tree_there(parent) for parent in parents or [""]]
        has_moved = any(found[one].is_rewritten if one in found else one in delivery.new_ids for one in parents)
        is_ours = bool(how and record)
        if commit in published and not (is_ours or has_moved):
            continue
        tree = own_tree
        if WITHOUT_BANK in how:
            is_plan = record and record.kind == "plan"
            tree = _without_bank(git, commit, [] if is_plan else git.changes("".join(parents[:1]), commit), onto, bank)
        is_rewritten = is_ours or has_moved or tree != own_tree
        found[commit] = Outgoing(
            id=commit,
            parents=parents,
            subject=one_line(subject, 100),
            record=record,
            tree=tree,
            paths=[change.path for change in git.changes(onto[0], tree)],
            is_rewritten=is_rewritten,
            is_left_out=is_rewritten and WITHOUT_BANK in how and len(parents) == 1 and tree == onto[0],
        )
    return list(found.values())


def _message(users: UsersGit, commit: Outgoing, how: Collection[str]) -> bytes:
    message = users.repository.git.run("cat-file", "commit", commit.id).partition(b"\n\n")[2]
    if commit.record and WITHOUT_BANK in how:
        message = re.sub(rb"(?m)^Tabilet-\w+: .*\n", b"", message).rstrip() + b"\n"
    if commit.record and SIGNOFF in how:
        trailer = os.fsencode(f"Signed-off-by: {users.repository.identity('committer')}\n")
        follows_trailers = re.search(rb"\n\n([\w-]+: .*\n)+\Z", message)
        message += trailer if follows_trailers else b"\n" + trailer
    return message


def rewrite(users: UsersGit, commits: list[Outgoing], delivery: Delivery) -> dict[str, str]:
    """For each commit that cannot go as it is, the one that stands for it. No ref moves."""
    git, new_ids = users.repository.git, dict(delivery.new_ids)
    for commit in (commit for commit in commits if commit.is_rewritten):
        parents = [new_ids.get(parent, parent) for parent in commit.parents]
        if commit.is_left_out:
            new_ids[commit.id] = parents[0]
            continue
        name, email, date = git.line("log", "-1", "--format=%an%n%ae%n%ad", "--date=raw", commit.id).split("\n")
        author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
        new_ids[commit.id] = users.commit(commit.tree, parents, _message(users, commit, delivery.rewriting), **author)
    return new_ids
