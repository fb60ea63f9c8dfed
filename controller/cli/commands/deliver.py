"""`tabilet deliver` and `tabilet ci`."""

import shlex
import time
from pathlib import Path

from ....receipts.plan import digest_of
from ...api import delivering
from ...api.delivering import CiResult, DeliveryOptions, Preview
from ...delivery.outgoing import SIGN, SIGNOFF, WITHOUT_BANK
from ...text import one_line, plural, some_of
from ...views.screen import Screen
from ..console import confirmed, controlled

__all__ = ["DeliveryOptions", "ci", "deliver", "merge"]
POLL_SECONDS = 15
LONGEST_WAIT_SECONDS = 7200
REWRITING = {
    SIGN: "They are signed, with each tree kept.",
    SIGNOFF: "They get your Signed-off-by.",
    WITHOUT_BANK: "The bank's files and bookkeeping commits are left out, and the checks run on what remains."
    " `--with-bank` sends them.",
}


def _show_preview(screen: Screen, shown: Preview) -> None:
    delivery = shown.delivery
    screen.heading(f"Deliver: {one_line(shown.receipt.plan.proposal.title)}")
    screen.show(f"  To {delivery.remote}: {delivery.address}", wrap=False)
    now = f"a fast-forward from {shown.remote_tip[:10]}" if shown.remote_tip else "new"
    screen.show(f"  refs/heads/{delivery.branch} ({now})")
    if shown.is_default_branch:
        screen.show("  ! That is the remote's default branch.", "yellow")
    screen.heading("Commits that leave this machine")
    for commit in shown.leaving:
        record = commit.record
        if not record or record.kind == "dependencies" or commit.id in shown.receipt.imported:
            screen.show(f"  {commit.id[:10]} {commit.subject}  ! no gate saw this one", "yellow")
        else:
            screen.show(f"  {commit.id[:10]} {commit.subject}{'' if record.checks else '  (the bank alone)'}")
        screen.show(f"    {some_of(commit.paths, 20) or 'no file'}", "dim")
    if not shown.leaving:
        screen.show("  None: the remote has them all.")
    if count := len(shown.receipt.withdrawn):
        screen.show(f"  ! Not counted: {plural(count, 'commit')} that you dropped, changed or reverted.", "yellow")
    for name in delivery.rewriting:
        screen.show(f"  {REWRITING[name]}")
    screen.show("  No Git hook runs, and your own branch stays as it is.", "dim")
    if shown.description:
        screen.heading(f"Pull request into {delivery.target}")
        screen.show("\n".join(f"  | {line}" for line in shown.description.replace("\u2060", "").split("\n")), "dim")


def deliver(
    project: Path,
    receipt_id: str | None,
    options: DeliveryOptions,
    engine_socket: str | None,
    approve: str | None,
    screen: Screen,
) -> None:
    _show_preview(screen, shown := delivering.plan_delivery(project, options, receipt_id))
    if confirmed(screen, shown.digest, approve):
        with controlled(screen) as controls:
            delivery = delivering.deliver(shown, engine_socket, controls)
        said = f"{delivery.branch} on {delivery.remote} is at {delivery.commit[:10]}. {delivery.pull_request_address}"
        screen.done({"event": "delivered"} | delivery.model_dump(), said.strip(), shown.receipt.command("ci --wait"))


def _show_ci(screen: Screen, result: CiResult) -> None:
    screen.heading(f"{result.delivery.branch} at {result.delivery.commit}")
    for check in result.seen.checks:
        style = {"passed": "green", "failed": "red"}.get(check.verdict, "yellow")
        screen.show(f"  {check.verdict:<8}{one_line(check.name, 80)}  {one_line(check.detail, 100)}".rstrip(), style)
    if not result.seen.checks:
        screen.show("  No check has reported, which is no success.", "yellow")
    for reviewer, word in result.seen.reviews.items():
        screen.show(f"  {one_line(reviewer)}: {word}")
    screen.show(f"  Pull request: {result.seen.pull_request} {result.delivery.pull_request_address}".rstrip())


def _next_after(result: CiResult, *, on_hold: bool) -> str:
    where = shlex.quote(str(result.project))
    if result.repair:
        context = shlex.quote(str(result.repair))
        return f"tabilet do 'Fix what CI and the reviewers found' --context {context} --project {where}"
    if result.exit:
        return f"tabilet ci {where} --wait"
    if on_hold:
        return f"tabilet ci {where} --recover 'WHAT WAS WRONG'"
    return f"tabilet status {where}" if result.obstacle else f"tabilet deliver {where} --merge"


def ci(project: Path, receipt_id: str | None, reason: str | None, screen: Screen, *, wait: bool) -> None:
    result, began, pause = delivering.ci(project, receipt_id), time.monotonic(), 1.0
    while wait and result.seen.verdict == "pending" and time.monotonic() - began < LONGEST_WAIT_SECONDS:
        screen.live(lambda: f"waiting for CI ({time.monotonic() - began:.0f} s)")
        time.sleep(pause := min(2 * pause, POLL_SECONDS))
        result = delivering.ci(project, receipt_id)
    _show_ci(screen, result)
    if reason is not None:
        delivering.lift_hold(result, reason)
    on_hold = result.on_hold and reason is None
    found: dict[str, object] = {
        "event": "ci",
        "state": result.seen.verdict,
        "exit": result.exit,
        "commit": result.delivery.commit,
        "on_hold": on_hold,
    }
    found |= {
        "checks": list(map(vars, result.seen.checks)),
        "reviews": result.seen.reviews,
        "pull_request": result.seen.pull_request,
    }
    screen.done(
        found,
        f"{result.seen.verdict.capitalize()}.{' Other deliveries are on hold.' if on_hold else ''}",
        _next_after(result, on_hold=on_hold),
    )
    if result.exit:
        raise SystemExit(result.exit)


def merge(project: Path, receipt_id: str | None, approve: str | None, screen: Screen) -> None:
    _show_ci(screen, result := delivering.ci(project, receipt_id))
    delivering.require_mergeable(result)
    delivery = result.delivery
    screen.show(f"\nThis merges exactly {delivery.commit} into {delivery.target}.", "bold")
    if confirmed(
        screen, digest_of(delivery.model_dump(include={"address", "pull_request", "commit", "target"})), approve
    ):
        screen.done(
            {"event": "merged"} | delivering.merge(result).model_dump(),
            "Merged.",
            f"git fetch {shlex.quote(delivery.remote)}",
        )
