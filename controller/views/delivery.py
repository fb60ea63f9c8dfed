"""What a push would send, and what the forge says of it."""

import shlex

from ..delivery.outgoing import SIGN, SIGNOFF, WITHOUT_BANK
from ..delivery.pushing import Preview
from ..operations.deliver import CiResult
from ..text import one_line, plural, some_of
from .screen import Screen

REWRITING = {
    SIGN: "They are signed, with each tree kept.",
    SIGNOFF: "They get your Signed-off-by.",
    WITHOUT_BANK: "The bank's files and bookkeeping commits are left out, and the checks run on what remains."
    " `--with-bank` sends them.",
}


def show_delivery(screen: Screen, shown: Preview) -> None:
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


def show_ci(screen: Screen, result: CiResult) -> None:
    screen.heading(f"{result.delivery.branch} at {result.delivery.commit}")
    for check in result.seen.checks:
        style = {"passed": "green", "failed": "red"}.get(check.verdict, "yellow")
        screen.show(f"  {check.verdict:<8}{one_line(check.name, 80)}  {one_line(check.detail, 100)}".rstrip(), style)
    if not result.seen.checks:
        screen.show("  No check has reported, which is no success.", "yellow")
    for reviewer, word in result.seen.reviews.items():
        screen.show(f"  {one_line(reviewer)}: {word}")
    screen.show(f"  Pull request: {result.seen.pull_request} {result.delivery.pull_request_address}".rstrip())


def next_after(result: CiResult, *, on_hold: bool) -> str:
    where = shlex.quote(str(result.project))
    if result.repair:
        context = shlex.quote(str(result.repair))
        return f"tabilet do 'Fix what CI and the reviewers found' --context {context} --project {where}"
    if result.exit:
        return f"tabilet ci {where} --wait"
    if on_hold:
        return f"tabilet ci {where} --recover 'WHAT WAS WRONG'"
    return f"tabilet status {where}" if result.obstacle else f"tabilet deliver {where} --merge"
