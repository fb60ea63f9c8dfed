"""What a horizon does before its first row: the baseline, the planning commit, and the approved packages."""

from collections.abc import Callable, Sequence

from ...errors import Stop, stale
from ...images.environments import Extended
from ...receipts.events import Notice
from ...receipts.ledger import Ledger
from ...receipts.plan import Dependency
from ...receipts.receipt import Commit
from ...sandbox.git.working_copy import WorkingCopy
from ..bank.authoring import planned_files
from ..bank.memory_bank import read_commit
from ..evidence.checker import Checker
from ..evidence.outcomes import innermost
from ..evidence.telling import describe_for_user
from ..text import plural, some_of
from .agenda import Agenda
from .committer import Committer
from .gate import references_for
from .machine import Waiting

# From the copy, the approved commit, a tree, its image's ID and the packages.
Extend = Callable[[WorkingCopy, str, str, str, Sequence[Dependency]], Extended]


def run_baseline(ledger: Ledger, checker: Checker) -> None:
    """Find a broken check or image before anything lands and before any money is spent."""
    checks = [check for check in ledger.receipt.plan.proposal.checks if not check.provided_by]
    jobs = [reference.job for reference in references_for(ledger.receipt, checker, checks).values()]
    for job in jobs:
        checker.start(job)
    trials = [checker.on_record(job, "baseline") for job in jobs]
    if broken := [trial.run for trial in trials if not trial.can_run]:
        raise Waiting(
            "baseline",
            f"Before any work, a check cannot run, or fails apart from its tests.\n"
            f"{describe_for_user(broken, checker.outputs)}",
            "If the check or image is wrong, fix it first with `tabilet amend --check` or `--image`. "
            "Without that, `tabilet resume` goes on regardless: right only if the rows are meant to fix it.",
        )
    checker.keep(trial.run for trial in trials)
    if known := [test.id for trial in trials for test in innermost(trial.failures)]:
        ledger.record(Notice(text=f"{plural(len(known), 'known failure')}, blocking nothing: {some_of(known)}"))
    ledger.pass_baseline("passed")


def commit_plan(agenda: Agenda, objects: WorkingCopy, committer: Committer) -> None:
    receipt, plan = agenda.receipt, agenda.receipt.plan
    tree: str | None = None
    if objects.git.has(plan.base) or not plan.base:
        tree = objects.tree_with_files(plan.base, planned_files(plan.proposal, read_commit(objects.git, plan.base)))
        tree = tree if receipt.head == plan.base else objects.transplant(plan.base, tree, receipt.head)
    if not tree:
        cause = "The plan's changes conflict with the branch's new commits."
        raise stale(cause, "Plan again.", "recover --abandon")
    subject = f"Plan: {plan.proposal.title}"
    committer.commit(agenda, Commit(kind="plan"), tree, subject, [f"Approved as {receipt.digest}."])


def add_dependencies(agenda: Agenda, objects: WorkingCopy, committer: Committer, extend: Extend) -> None:
    """The host adds them, from the approved commit, so no code of a model's runs with a network."""
    receipt, wanted = agenda.receipt, agenda.receipt.dependencies_due
    committer.check_cap()
    earlier = [commit for commit in receipt.commits if commit.kind == "dependencies" and objects.git.has(commit.id)]
    # A row's own edits of a manifest are a model's work, and stay out of the step that has a network.
    before = objects.git.tree_id(receipt.plan.base)
    for commit in earlier:
        before = objects.transplant(commit.parent, commit.tree, before) or before
    try:
        extended = extend(objects, receipt.plan.base, before, receipt.image_id, wanted)
    except Stop as stop:
        stop.fix += (
            " The project is as it was. `tabilet amend --add-dependency NAME@VERSION` corrects a version,"
            " and `--remove-dependency NAME` drops a package."
        )
        raise
    if not (tree := objects.transplant(before, extended.tree, receipt.head)):
        cause = "The new packages conflict with changes to the manifests since the plan was approved."
        raise stale(cause, "Plan again, from the branch as it is now.", "recover --abandon")
    record = Commit(kind="dependencies", dependencies=wanted, image_id=extended.image_id)
    lines = [_what_happened(one, extended) for one in wanted]
    verb = "Change the versions of" if len(extended.old_versions) == len(wanted) else "Depend on"
    subject = f"{verb} {', '.join(one.name for one in wanted)}"
    is_one_upgrade = len(lines) == 1 and extended.old_versions
    committer.commit(agenda, record, tree, *((lines[0], []) if is_one_upgrade else (subject, lines)))


def _what_happened(wanted: Dependency, extended: Extended) -> str:
    old, new = extended.old_versions.get(wanted.spec), extended.new_versions.get(wanted.spec, wanted.version)
    return f"Move {wanted.name} from {old} to {new}" if old else f"Add {wanted.name} {new}".strip()
