"""`tabilet recover`."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import Exit, Stop
from ...receipts.receipt import HumanEvidence
from ...sandbox.repository import Repository
from ...sandbox.working_copy import WorkingCopy
from ..cli.options import LaunchFlags
from ..horizon import recovery
from ..horizon.ledger import Ledger
from ..text import one_line
from ..views.screen import Screen
from ..views.words import describe_finding
from .launch import Launch, conclude, stopped_horizon

WAYS = {
    "continue": "keep the partial work, adopt any new commits, and go on",
    "set-aside": "save the partial work under a recovery ref, and start its task anew",
    "waive": "overrule the open review findings, and close the milestone",
    "abandon": "save the partial work under a recovery ref, and end the horizon",
}


def recover(project: Path, receipt_id: str | None, ways: Sequence[str], flags: LaunchFlags, screen: Screen) -> None:
    if len(ways) > 1:
        raise Stop(Exit.USAGE, f"--{ways[0]} and --{ways[1]} exclude each other.", "Choose one.")
    with stopped_horizon(project, receipt_id, screen) as ledger:
        copy = WorkingCopy(ledger.folder, Repository(project), ledger.receipt.plan.branch)
        if copy.exists or "abandon" not in ways:
            recovery.reopen_copy(ledger, copy)
        situation = recovery.survey(ledger, copy)
        _show(screen, ledger, situation)
        waivable = situation.open_review and situation.open_review.source == "model"
        if (
            way := ways[0] if ways else _ask(screen, [name for name in WAYS if waivable or name != "waive"])
        ) == "cancel":
            return
        if way == "waive" and not waivable:
            cause = "There are no review findings to waive; a failing check cannot be waived."
            raise Stop(Exit.USAGE, cause, "Use `--continue`, or change the check with `tabilet amend`.")
        if way == "abandon":  # this needs neither an engine nor a provider
            if _confirmed(screen, way):
                recovery.abandon(ledger, copy)
        else:
            with Launch(project, flags, screen) as launch:
                if not _act(screen, ledger, copy, situation, way):
                    return
                launch.go_on(ledger, copy)
    if way != "abandon" or not ledger.receipt.open:
        conclude(screen, ledger.receipt)


def _act(screen: Screen, ledger: Ledger, copy: WorkingCopy, situation: recovery.Situation, way: str) -> bool:
    reason = ""
    while way == "waive" and not reason:
        reason = screen.ask(
            "Why do you overrule these findings? ", "Nothing was changed. Give a reason, then `confirm`."
        ).strip()
    if not _confirmed(screen, way):
        return False
    if way == "continue":
        recovery.go_on(ledger, copy, situation)
        return True
    recovery.set_aside(ledger, copy, situation, way)
    if way == "waive" and (review := situation.open_review):
        subject, user = str(review.iteration), copy.repository.user
        ledger.add_evidence(
            HumanEvidence(kind="waiver", milestone=review.milestone, subject=subject, text=reason, by=user)
        )
    return True


def _show(screen: Screen, ledger: Ledger, situation: recovery.Situation) -> None:
    receipt = ledger.receipt
    screen.heading(f"Horizon {receipt.id[:8]}: {one_line(receipt.plan.proposal.title)}")
    screen.show(receipt.stopped.reason if receipt.stopped else "The controller ended without warning.")
    findings = (
        [describe_finding(finding) for finding in situation.open_review.blocking] if situation.open_review else []
    )
    listed = {
        "Uncertain": situation.uncertain,
        "Open review findings": findings,
        f"New commits on {receipt.plan.branch}, which going on adopts": situation.new_commits,
    }
    for title, lines in listed.items():
        if lines:
            screen.heading(title)
            screen.show("\n".join(f"  {one_line(line)}" for line in lines))
    screen.heading("Partial work")
    screen.diff(situation.partial_diff or "  none")
    if receipt.stopped and receipt.stopped.waits_for == "blocked":
        screen.show("  A blocked row starts anew. Its earlier work stays under its ref.")


def _ask(screen: Screen, offered: Sequence[str]) -> str:
    screen.heading("Ways on")
    for way in offered:
        screen.show(f"  {way:<10} {WAYS[way]}")
    mend = f"Nothing was changed. Choose with {', '.join(f'--{way}' for way in offered)}."
    return screen.choose("Type one of these, or cancel: ", [*offered, "cancel"], mend)


def _confirmed(screen: Screen, way: str) -> bool:
    screen.show(f"\nThis will {WAYS[way]}.", "bold")
    return screen.confirmed()
