"""Changing a stopped horizon's terms: a higher limit, or other paths, checks, packages or image."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import bad_usage
from ...images.build import installed_of
from ...images.environments import Environments, as_granted
from ...receipts.ledger import Ledger
from ...receipts.plan import Plan, digest_of
from ...receipts.receipt import Receipt
from ...receipts.settings import load_settings, save_settings
from ...receipts.state import horizon_folder
from ...sandbox.containers.probe import missing_programs, without_a_project
from ...sandbox.containers.sandbox import Sandbox
from ...sandbox.git.repository import Repository
from ..horizon import amendments
from ..horizon.amendments import Changes
from ..planning.validation import is_projects_own, term_faults
from .options import Controls, LaunchOptions
from .projects import Where
from .recover import held
from .run import Outcome
from .wiring import engine_of


@dataclass(frozen=True)
class Revision:
    """A changed plan that awaits approval."""

    receipt: Receipt
    plan: Plan
    changes: list[str]
    added_paths: Sequence[str] = ()
    tracked: Sequence[str] = ()

    @property
    def digest(self) -> str:
        return digest_of(self.plan.document())


Approve = Callable[[Revision], bool]


def extend_limit(
    project: Where,
    name: str,
    value: float | str,
    receipt: str | None = None,
    controls: Controls | None = None,
    *,
    approve: Approve = lambda _: True,
) -> Outcome:
    """`approve` sees the change first, while the lock is held, and may refuse it."""
    with held(project, receipt, controls or Controls()) as ledger:
        plan, change = amendments.with_raised_limit(ledger.receipt, name, str(value))
        if approve(Revision(ledger.receipt, plan, [change])):
            amendments.extend(ledger, plan, change)
        return Outcome(ledger.receipt)


def amend(
    project: Where,
    changes: Changes,
    receipt: str | None = None,
    launch: LaunchOptions | None = None,
    controls: Controls | None = None,
    *,
    approve: Approve = lambda _: True,
) -> Outcome:
    with held(project, receipt, controls := controls or Controls()) as ledger:
        if approve(revision := _revise(ledger.receipt, changes, launch or LaunchOptions(), controls)):
            _take(ledger, revision)
        return Outcome(ledger.receipt)


def _revise(receipt: Receipt, changes: Changes, launch: LaunchOptions, controls: Controls) -> Revision:
    repository = Repository(Path(receipt.project))
    tracked = repository.git.files(receipt.head) if repository.git.has(receipt.head) else []
    changes = replace(changes, shares=repository.check_shares(changes.shares))
    needs_engine = changes.checks or changes.prepare or changes.image or changes.dependencies or changes.sandbox
    with engine_of(launch, controls) if needs_engine else nullcontext() as engine:
        image = engine and engine.image(changes.image or receipt.image_id)
        if engine and changes.sandbox:
            changes = replace(changes, sandbox=as_granted(engine, changes.sandbox))
        plan, said = amendments.amended_plan(receipt, changes, image.id if image else "")
        if faults := term_faults(plan.proposal, plan.shares, tracked, approved=True):
            raise bad_usage("\n".join(faults), "Correct the amendment.")
        if engine and image:
            environments = Environments(engine, repository, controls.notify)
            if changes.dependencies and (fault := environments.dependency_fault(image, changes.dependencies)):
                raise bad_usage(fault, "Add it yourself, commit, rebuild the image, and amend with `--image`.")
            _require_programs(Sandbox(engine, image, installed=installed_of(engine, image)), receipt, plan)
    return Revision(receipt, plan, said, changes.add_paths, tracked)


def _require_programs(sandbox: Sandbox, receipt: Receipt, plan: Plan) -> None:
    commands = [plan.proposal.prepare, *(check.argv for check in plan.proposal.checks)]
    programs = [argv[0] for argv in commands if argv and not is_projects_own(argv[0])]
    with without_a_project(sandbox, horizon_folder(receipt.id)) as containers:
        if missing := missing_programs(containers, programs):
            cause = f"The image {plan.image} has no program {missing[0]!r}."
            raise bad_usage(cause, "Nothing was changed. Choose another command, or another `--image`.")


def _take(ledger: Ledger, revision: Revision) -> None:
    before, project = ledger.receipt.plan.proposal.checks, Path(ledger.receipt.project)
    amendments.amend(ledger, revision.plan, revision.changes)
    # The next plan should not repeat a mistake that the user has corrected.
    if corrected := [check for check in revision.plan.proposal.checks if check not in before and not check.provided_by]:
        saved = load_settings(project)
        saved.remember(corrected)
        save_settings(project, saved)


def take_saved_image(ledger: Ledger, launch: LaunchOptions, controls: Controls) -> None:
    changes = Changes(image=load_settings(Path(ledger.receipt.project)).image)
    _take(ledger, _revise(ledger.receipt, changes, launch, controls))
