"""The commands that send completed work on."""

import shlex
import time
from typing import Annotated

from typer import BadParameter, Option

from .. import api
from ..views.screen import Screen
from .console import confirmed, controlled
from .flags import HERE, Approve, AsJson, EngineSocket, Project, ReceiptId, flag
from .root import app, examples

POLL_SECONDS = 15
LONGEST_WAIT_SECONDS = 7200


@app.command(epilog=examples("tabilet deliver --pr", "tabilet deliver --merge"))
def deliver(
    project: Project = HERE,
    remote: Annotated[str | None, flag("--remote", "NAME", "The remote [default: the branch's, or origin]")] = None,
    branch: Annotated[str | None, flag("--branch", "NAME", "Its branch [default: a new one]")] = None,
    pull_request: Annotated[bool, Option("--pr", help="Open or update a pull request")] = False,
    signoff: Annotated[bool, Option("--signoff", help="Add Signed-off-by to each commit")] = False,
    without_bank: Annotated[bool, Option("--without-bank", help="Leave out the memory bank")] = False,
    with_bank: Annotated[bool, Option("--with-bank", help="Send a bank that was left out before")] = False,
    merge: Annotated[bool, Option("--merge", help="Merge the pull request, if its checks are green")] = False,
    receipt: ReceiptId = None,
    approve: Approve = None,
    as_json: AsJson = False,
    engine_socket: EngineSocket = None,
) -> None:
    """Push a completed horizon, or merge its pull request."""
    from ..views.delivery import show_delivery

    options = api.DeliveryOptions(
        remote=remote,
        branch=branch,
        pull_request=pull_request,
        signoff=signoff,
        without_bank=without_bank,
        with_bank=with_bank,
    )
    if merge and options != api.DeliveryOptions():
        raise BadParameter("a merge has a confirmation of its own, so give it alone.", param_hint="--merge")
    screen = Screen(as_json=as_json)
    if merge:
        _merge(screen, api.ci(project, receipt), approve)
        return
    show_delivery(screen, shown := api.plan_delivery(project, options, receipt))
    if confirmed(screen, shown.digest, approve):
        with controlled(screen) as controls:
            delivery = api.deliver(shown, engine_socket, controls)
        said = f"{delivery.branch} on {delivery.remote} is at {delivery.commit[:10]}. {delivery.pull_request_address}"
        screen.done({"event": "delivered"} | delivery.model_dump(), said.strip(), shown.receipt.command("ci --wait"))


def _merge(screen: Screen, result: "api.CiResult", approve: str | None) -> None:
    from ..views.delivery import show_ci

    show_ci(screen, result)
    result.require_mergeable()
    screen.show(f"\nThis merges exactly {result.delivery.commit} into {result.delivery.target}.", "bold")
    if confirmed(screen, result.merge_digest, approve):
        merged = api.merge(result)
        screen.done({"event": "merged"} | merged.model_dump(), "Merged.", f"git fetch {shlex.quote(merged.remote)}")


@app.command()
def ci(
    project: Project = HERE,
    wait: Annotated[bool, Option("--wait", help="Wait while any check is pending")] = False,
    recover: Annotated[str | None, flag("--recover", "TEXT", "Lift the hold, saying what was wrong")] = None,
    receipt: ReceiptId = None,
    as_json: AsJson = False,
) -> None:
    """Show the forge's checks and reviews for what was delivered."""
    from ..views.delivery import next_after, show_ci

    screen, result, began, pause = Screen(as_json=as_json), api.ci(project, receipt), time.monotonic(), 1.0
    while wait and result.seen.verdict == "pending" and time.monotonic() - began < LONGEST_WAIT_SECONDS:
        screen.live(lambda: f"waiting for CI ({time.monotonic() - began:.0f} s)")
        time.sleep(pause := min(2 * pause, POLL_SECONDS))
        result = api.ci(project, receipt)
    show_ci(screen, result)
    if recover is not None:
        api.lift_hold(result, recover)
    seen, on_hold = result.seen, result.on_hold and recover is None
    found = {
        "event": "ci",
        "state": seen.verdict,
        "exit": result.exit,
        "commit": result.delivery.commit,
        "on_hold": on_hold,
        "checks": list(map(vars, seen.checks)),
        "reviews": seen.reviews,
        "pull_request": seen.pull_request,
    }
    said = f"{seen.verdict.capitalize()}.{' Other deliveries are on hold.' if on_hold else ''}"
    screen.done(found, said, next_after(result, on_hold=on_hold))
    if result.exit:
        raise SystemExit(result.exit)
