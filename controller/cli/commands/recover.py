"""`tabilet recover`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ....errors import Exit, Stop
from ....receipts.plan import digest_of
from ....receipts.settings import load_settings
from ...api.options import LaunchOptions
from ...api.results import Outcome
from ...api.stopped import Changes, StoppedHorizon, StopReport, Way
from ...views.screen import Screen
from ...views.stop_report import show_stop_report
from ..console import conclude, confirmed, controlled
from .chat import chat
from .image import offer_rebuild

WAYS: dict[Way, str] = {
    "continue": "keep the partial work, adopt any new commits, and go on",
    "set-aside": "save the partial work under a recovery ref, and start its task anew",
    "waive": "overrule the open review findings, and close the milestone",
    "abandon": "save the partial work under a recovery ref, and end the horizon",
}


def recover(
    project: Path,
    receipt_id: str | None,
    chosen: Sequence[str],
    launch: LaunchOptions,
    screen: Screen,
    approve: str | None,
    wish: str | None = None,
) -> None:
    if len(chosen) > 1:
        raise Stop(Exit.USAGE, f"--{chosen[0]} and --{chosen[1]} exclude each other.", "Choose one.")
    options = outcome = None
    with controlled(screen) as controls, StoppedHorizon(project, receipt_id, launch, controls) as stopped:
        report = stopped.report(to_abandon="abandon" in chosen)
        show_stop_report(screen, stopped.receipt, report)
        word = chosen[0] if chosen else _ask(screen, [way for way in WAYS if report.can_be_waived or way != "waive"])
        if word == "replan":
            if wish is None and screen.interactive:
                wish = screen.ask("What should be different this time? ")
            options = stopped.options_to_replan(report, wish or "")
        elif way := next((way for way in WAYS if way == word), None):
            outcome = _take(way, project, stopped, report, launch, screen, approve)
    if options:
        screen.show("Confirming the new plan abandons the stopped horizon. Its commits and partial work are kept.")
        chat(project, options, launch, screen, approve)
    elif outcome:
        conclude(screen, outcome, launch)


def _take(
    way: Way,
    project: Path,
    stopped: StoppedHorizon,
    report: StopReport,
    launch: LaunchOptions,
    screen: Screen,
    approve: str | None,
) -> Outcome | None:
    stopped.check_way(way, report)
    if way != "abandon" and screen.interactive and approve is None:
        _offer_current_image(project, stopped, launch, screen)
    reason = ""
    while way == "waive" and not reason:
        reason = screen.ask(
            "Why do you overrule these findings? ", "Nothing was changed. Give a reason, then `confirm`."
        ).strip()
    screen.show(f"\nThis will {WAYS[way]}.", "bold")
    if not confirmed(
        screen, digest_of({"receipt": stopped.receipt.id, "way": way, "shown": ascii(asdict(report))}), approve
    ):
        return None
    return stopped.recover(way, report, reason)


def _offer_current_image(project: Path, stopped: StoppedHorizon, launch: LaunchOptions, screen: Screen) -> None:
    """The commits that are about to be adopted may have changed the dependencies."""
    if offer_rebuild(project, launch.engine_socket, screen, "The horizon goes on in the new image."):
        stopped.approve(stopped.with_changes(Changes(image=load_settings(project).image)))


def _ask(screen: Screen, offered: Sequence[Way]) -> str:
    screen.heading("Ways on")
    for way in offered:
        screen.show(f"  {way:<10} {WAYS[way]}")
    screen.show(f"  {'replan':<10} have the planner reword, add or drop rows, for a new confirm")
    fix = f"Nothing was changed. Choose with {', '.join(f'--{way}' for way in offered)}."
    return screen.choose("Type one of these, or cancel: ", [*offered, "replan", "cancel"], fix)
