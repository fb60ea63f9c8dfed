"""What a delivery would send, and the commits that are made for it: signed, signed off, or without the bank."""

import os
import re
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ...receipts.receipt import Commit
from ...sandbox.git import Git, nul_joined
from ..text import one_line
from .users_git import UsersGit

BANK_FOLDER = "tabilet/"
SIGN, SIGNOFF, WITHOUT_BANK = "sign", "signoff", "without-bank"


@dataclass(frozen=True)
class Outgoing:
    id: str
    parents: list[str]
    subject: str
    # The horizon's record of it, if a horizon on this machine made it.
    record: Commit | None


def outgoing_commits(git: Git, tip: str, there: Collection[str], records: Mapping[str, Commit]) -> list[Outgoing]:
    """Oldest first. `there` are commits that the remote has, or has a rewritten form of."""
    asked = "\n".join([tip, *(f"^{commit}" for commit in there), ""]).encode()
    listed = git.fields(
        "log", "-z", "--reverse", "--topo-order", "--format=%H %P%n%s", "--ignore-missing", "--stdin", stdin=asked
    )
    entries = [(ids.split(), subject) for ids, _, subject in (entry.partition("\n") for entry in listed)]
    return [Outgoing(ids[0], ids[1:], one_line(subject, 100), records.get(ids[0])) for ids, subject in entries]


def _tree_without_bank(git: Git, commit: Outgoing, parent: str, bank_folders: tuple[str, ...]) -> str:
    """The new parent's tree, with those of the commit's changes that are not the bank's."""
    changes = (
        [] if commit.record and commit.record.kind == "plan" else git.changes("".join(commit.parents[:1]), commit.id)
    )
    kept = [f"{c.new_mode} {c.new_blob}\t{c.path}" for c in changes if not c.path.startswith(bank_folders)]
    with tempfile.TemporaryDirectory() as folder:
        scratch = git.using(GIT_INDEX_FILE=f"{folder}/index")
        scratch.run("read-tree", git.tree_of(parent))
        scratch.run("update-index", "-z", "--index-info", stdin=nul_joined(kept))
        return scratch.line("write-tree")


def _message(users: UsersGit, commit: Outgoing, how: Collection[str]) -> bytes:
    message = users.repository.git.run("cat-file", "commit", commit.id).partition(b"\n\n")[2]
    if commit.record and WITHOUT_BANK in how:
        message = re.sub(rb"(?m)^Tabilet-\w+: .*\n", b"", message).rstrip() + b"\n"
    if commit.record and SIGNOFF in how:
        who = users.repository.identity()
        trailer = os.fsencode(f"Signed-off-by: {who['GIT_COMMITTER_NAME']} <{who['GIT_COMMITTER_EMAIL']}>\n")
        follows_trailers = re.search(rb"\n\n([\w-]+: .*\n)+\Z", message)
        message += trailer if follows_trailers else b"\n" + trailer
    return message


def rewrite(
    users: UsersGit, commits: list[Outgoing], how: Collection[str], earlier: Mapping[str, str], bank_folder: str
) -> dict[str, str]:
    """For each commit that cannot go as it is, the one that stands for it. No ref moves."""
    git, new_ids = users.repository.git, dict(earlier)
    for commit in commits:
        parents = [new_ids.get(parent, parent) for parent in commit.parents]
        if parents == commit.parents and not (how and commit.record):
            continue
        first, tree = "".join(parents[:1]), git.resolve(f"{commit.id}^{{tree}}")
        if WITHOUT_BANK in how:
            tree = _tree_without_bank(git, commit, first, (BANK_FOLDER, f"{bank_folder}/"))
            if commit.record and first and tree == git.resolve(f"{first}^{{tree}}"):
                new_ids[commit.id] = first
                continue
        name, email, date = git.line("log", "-1", "--format=%an%n%ae%n%ad", "--date=raw", commit.id).split("\n")
        author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
        new_ids[commit.id] = users.commit(tree, parents, _message(users, commit, how), **author)
    return new_ids
