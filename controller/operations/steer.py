"""A word to a horizon that is under way, and taking a finished one's commits back."""

import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ...errors import bad_usage, stale
from ...receipts.delivery import load_delivery
from ...receipts.journal import post_message
from ...receipts.ledger import Ledger
from ...receipts.lock import launcher_lock
from ...receipts.plan import digest_of
from ...receipts.receipt import Commit, Receipt
from ...receipts.state import make_private, state_folder
from ...sandbox.git.landing import Branch
from ...sandbox.git.repository import Repository
from ...sandbox.git.working_copy import WorkingCopy
from ..text import one_line, some_of
from .projects import Where, find_receipt, project_root

LONGEST_MESSAGE = 20_000


def tell(project: Where, message: str, receipt: str | None = None) -> Receipt:
    """The model gets it before its next request, and so does every later conversation."""
    if not message.strip() or len(message) > LONGEST_MESSAGE:
        raise bad_usage(f"A message has 1 to {LONGEST_MESSAGE:,} characters.", 'Write it as: tabilet tell "TEXT"')
    found = find_receipt(project_root(project), receipt, open_only=True)
    post_message(found.id, message.strip())
    return found


@dataclass(frozen=True)
class Undoing:
    """What `undo` would do."""

    receipt: Receipt
    commits: list[Commit]
    tip: str
    # False where they are published or lie under other commits, and so need a revert.
    moves_branch: bool

    @property
    def ref(self) -> str:
        return f"refs/tabilet/undone/{self.receipt.id[:8]}"

    @property
    def digest(self) -> str:
        return digest_of({"undo": [commit.id for commit in self.commits], "tip": self.tip, "moves": self.moves_branch})


def plan_undo(project: Where, receipt: str | None = None) -> Undoing:
    root = project_root(project)
    found, repository = find_receipt(root, receipt, open_only=False), Repository(root)
    if found.open:
        raise stale("That horizon is still open.", f"End it first: `{found.command('recover --abandon')}`.")
    git, tip = repository.git, repository.tip(found.plan.branch)
    since = [f"^{commit.parent}" for commit in found.commits[:1] if git.has(commit.parent)]
    on_branch = set(git.line("rev-list", tip, *since).split()) if tip else set()
    commits = [commit for commit in found.commits if commit.id in on_branch]
    if not commits or (found.reverted_by and git.is_ancestor(found.reverted_by, tip)):
        cause = f"No commit of horizon {found.id[:8]} is in effect on {found.plan.branch}."
        raise stale(cause, "Choose another with `--receipt`; `tabilet status` lists them.")
    parents = [commit.parent for commit in commits]
    is_the_tip = [*parents[1:], tip] == [commit.id for commit in commits] and bool(parents[0])
    is_published = load_delivery(found.id) or git.line("for-each-ref", f"--contains={commits[0].id}", "refs/remotes")
    return Undoing(found, commits, tip, is_the_tip and not is_published)


def undo(undoing: Undoing) -> None:
    """The call is the confirmation. The user's uncommitted changes stay, or else nothing happens."""
    receipt, branch = undoing.receipt, undoing.receipt.plan.branch
    with launcher_lock(Path(receipt.project)):
        repository = Repository(Path(receipt.project))
        repository.git.run("update-ref", undoing.ref, undoing.commits[-1].id)
        if undoing.moves_branch:
            Branch(repository, branch).land(repository.git, undoing.tip, undoing.commits[0].parent)
            return
        with tempfile.TemporaryDirectory(dir=make_private(state_folder())) as folder:
            copy = WorkingCopy(Path(folder), repository, branch)
            copy.clone(undoing.tip)
            with closing(Ledger(receipt)) as ledger:
                ledger.mark_reverted(revert := _revert(copy, undoing))
            Branch(repository, branch).land(copy.git, undoing.tip, revert)


def _unbroken_runs(commits: list[Commit]) -> list[list[Commit]]:
    """The user's own commits may lie between a horizon's."""
    runs: list[list[Commit]] = []
    for commit in commits:
        if runs and runs[-1][-1].id == commit.parent:
            runs[-1].append(commit)
        else:
            runs.append([commit])
    return runs


def _revert(copy: WorkingCopy, undoing: Undoing) -> str:
    tree = undoing.tip
    for run in reversed(_unbroken_runs(undoing.commits)):
        if not (tree := copy.transplant(run[-1].id, copy.git.tree_of(run[0].parent), tree) or ""):
            ids = " ".join(commit.id[:10] for commit in reversed(undoing.commits))
            cause = f"Later commits have changed the same lines as {some_of([commit.id[:10] for commit in run])}."
            raise stale(cause, f"Nothing was changed. Run `git revert {ids}`, and resolve the conflicts.")
    listed = "".join(f"{commit.id[:12]} {commit.subject}\n" for commit in undoing.commits)
    title = one_line(undoing.receipt.plan.proposal.title, 150)
    return copy.commit(tree, undoing.tip, f'Revert "{title}"\n\nThis reverts:\n{listed}')
