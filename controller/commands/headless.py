"""`tabilet plan` and `tabilet run`: the two halves of `chat`, for CI."""

import shlex
from pathlib import Path

from ...errors import Exit, Refusal, Stop
from ...receipts.lock import launcher_lock
from ...receipts.plan import Limits, Plan, PlanFile
from ...receipts.record import explain
from ..bank.memory_bank import read_commit
from ..cli.options import LaunchFlags, PlanFlags
from ..named_files import check_out, read_json
from ..planning.validation import Ground, validate
from ..providers.prices import find_price
from ..views.screen import Screen
from .launch import Launch, conclude
from .planning import check_start, prepare, propose

PLAN_BYTES = 32 << 20
PLAN_AGAIN = "Nothing was changed. Run `tabilet plan` again, and approve the digest that it prints."


def plan(project: Path, out: Path, planning: PlanFlags, flags: LaunchFlags, screen: Screen) -> None:
    check_out(out, "plan", b'"tabilet.plan/')
    with launcher_lock(project), Launch(project, flags, screen) as launch:
        made = propose(screen, *prepare(launch, planning, interview=False, own_files=[out])).plan
    out.write_text(PlanFile(digest=made.digest, plan=made).model_dump_json(indent=2) + "\n", encoding="utf-8")
    command = shlex.join(["tabilet", "run", str(project), "--plan", str(out), "--approve", made.digest])
    screen.show(f"Next: {command}{' --allow-dirty' * planning.allow_dirty}", "bold", wrap=False)
    if screen.as_json:
        screen.emit({"event": "planned", "digest": made.digest, "plan": str(out), "image_id": made.image_id})


def _approved_plan(path: Path, digest: str) -> Plan:
    try:
        saved = PlanFile.model_validate(read_json(path, "plan", PLAN_BYTES))
        recomputed = saved.plan.digest
    except ValueError as error:
        raise Stop(Exit.STALE, f"{path} is not a plan as Tabilet writes them: {explain(error)}.", PLAN_AGAIN) from error
    if recomputed != saved.digest:
        raise Stop(Exit.STALE, f"{path} has been changed since it was planned.", PLAN_AGAIN)
    if recomputed != digest.strip():
        mend = "Nothing was changed. Give all 64 characters of the digest that `tabilet plan` printed for this file."
        raise Stop(Exit.STALE, f"{digest} is not the digest of the plan in {path}.", mend)
    return saved.plan


def run(project: Path, path: Path, digest: str, flags: LaunchFlags, screen: Screen, *, allow_dirty: bool) -> None:
    approved = _approved_plan(path, digest)
    with launcher_lock(project), Launch(project, flags, screen) as launch:
        check_start(launch, [path], allow_dirty=allow_dirty)
        launch.check_fresh(approved)
        if approved.limits.max_cost_usd:
            find_price(launch.provider.settings)
        workspace = launch.new_workspace(launch.engine.image(approved.image_id), approved.shares)
        bank, only = read_commit(workspace.copy, approved.base), approved.milestone
        limits, shares = approved.limits.model_dump(), list(workspace.pool.layout.shares)
        ground = Ground(
            workspace, bank, approved.operation, approved.request, approved.image, shares, Limits(), limits, only
        )
        try:
            if validate(ground, approved.proposal).plan != approved:
                raise Refusal("Its diff is not the one that its files make here.")
        except Refusal as refusal:
            raise Stop(Exit.STALE, f"The plan does not hold in this project. {refusal.text}", PLAN_AGAIN) from None
        receipt = launch.begin(approved, workspace)
    conclude(screen, receipt)
