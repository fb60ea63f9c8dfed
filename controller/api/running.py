"""Runs a plan that was made earlier, if it is exactly the one that is approved and still holds."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from ...errors import Exit, Refusal, Stop
from ...receipts.formats import NewerFormat
from ...receipts.lock import launcher_lock
from ...receipts.plan import Limits
from ...receipts.plan_file import PlanFile
from ...receipts.record import explain
from ..bank.loading import read_commit
from ..named_files import read_json
from ..planning.validation import PlanningContext, validate
from ..providers.prices import require_prices
from .launch import Launch
from .options import Controls, LaunchOptions
from .planning import Proposed
from .projects import Where, project_root
from .results import Outcome

PLAN_BYTES = 128 << 20
PLAN_AGAIN = "Nothing was changed. Run `tabilet plan` again, and approve the digest that it prints."


def load_plan(path: Where) -> PlanFile:
    try:
        saved = PlanFile.read(read_json(Path(path), "plan", PLAN_BYTES))
        _ = saved.plan
    except NewerFormat as newer:
        raise Stop(Exit.STALE, f"{path} cannot be run: {newer}.", "Upgrade Tabilet, or plan again.") from None
    except ValueError as error:
        raise Stop(Exit.STALE, f"{path} is not a plan as Tabilet writes them: {explain(error)}.", PLAN_AGAIN) from error
    return saved


def run(
    project: Where,
    plan: Proposed | PlanFile,
    approve: str,
    launch: LaunchOptions | None = None,
    controls: Controls | None = None,
    *,
    allow_dirty: bool = False,
    own_files: Collection[Path] = (),
) -> Outcome:
    """`approve` is the plan's digest, which takes the place of `confirm`."""
    # Read afresh from its JSON, which is all that the digest covers.
    saved = PlanFile.read((plan.file if isinstance(plan, Proposed) else plan).model_dump())
    if not saved.is_intact():
        raise Stop(Exit.STALE, "The plan has been changed since it was made.", PLAN_AGAIN)
    if saved.digest != approve.strip():
        fix = "Nothing was changed. Give all 64 characters of the digest that `tabilet plan` printed for it."
        raise Stop(Exit.STALE, f"{approve} is not the digest of this plan.", fix)
    root, approved = project_root(project), saved.plan
    with launcher_lock(root), Launch(root, launch or LaunchOptions(), controls or Controls()) as site:
        site.check_ready(own_files, allow_dirty=allow_dirty)
        site.check_fresh(approved)
        if approved.limits.max_cost_usd:
            require_prices(site.provider.settings)
        image = site.engine.image(approved.image_id)
        workspace = site.planning_workspace(image, approved.shares, approved.sandbox)
        context = PlanningContext(
            workspace,
            read_commit(workspace.git, approved.base),
            approved.operation,
            approved.request,
            approved.image,
            list(workspace.containers.layout.shares),
            Limits(),
            approved.limits.model_dump(),
            approved.milestone,
            sandbox=approved.sandbox,
            dependency_fault=partial(site.environments.dependency_fault, image),
        )
        try:
            draft = validate(context, approved.proposal, approved=True)
            if (draft.plan.diff, draft.plan.shares) != (approved.diff, approved.shares):
                raise Refusal("Its diff is not the one that its files make here.")
        except Refusal as refusal:
            faults = refusal.text.rpartition("propose again:")[2]
            raise Stop(Exit.STALE, f"The plan does not hold in this project. {faults}", PLAN_AGAIN) from None
        return site.begin(site.approve(saved, draft.bank, workspace), workspace)
