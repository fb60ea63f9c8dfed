"""Approved packages are added by the host, from the approved commit, so no code of a model's runs with a network."""

from collections.abc import Callable, Sequence

from ...errors import Exit, Stop
from ...receipts.plan import Dependency
from ...receipts.receipt import Commit, Receipt
from ...sandbox.working_copy import WorkingCopy
from .committer import Committer

# From the copy, the approved commit, a tree, its image's ID and the packages: the new tree, and its image's ID.
Extend = Callable[[WorkingCopy, str, str, str, Sequence[Dependency]], tuple[str, str]]


def add_dependencies(receipt: Receipt, objects: WorkingCopy, committer: Committer, extend: Extend) -> None:
    base, wanted = receipt.plan.base, receipt.dependencies_due
    committer.check_cap()
    earlier = [commit for commit in receipt.commits if commit.kind == "dependencies" and objects.git.has(commit.id)]
    # A row's own edits of a manifest are a model's work, and stay out of the step that has a network.
    before = objects.tree_with_files(base, {})
    for commit in earlier:
        before = objects.transplant(commit.parent, commit.tree, before) or before
    try:
        after, image_id = extend(objects, base, before, receipt.image_id, wanted)
    except Stop as stop:
        stop.fix += (
            " The project is as it was. `tabilet amend --add-dependency NAME@VERSION` corrects a version,"
            " and `--remove-dependency NAME` drops a package."
        )
        raise
    if not (tree := objects.transplant(before, after, receipt.head)):
        cause = "The new packages conflict with changes to the manifests since the plan was approved."
        raise Stop(Exit.STALE, cause, "Plan again, from the branch as it is now.", "recover --abandon")
    record = Commit(kind="dependencies", dependencies=wanted, image_id=image_id)
    committer.commit(record, tree, {}, f"Depend on {', '.join(one.name for one in wanted)}", [])
