"""`tabilet resume`."""

from pathlib import Path

from ....receipts.plan import digest_of
from ...api.options import LaunchOptions
from ...api.results import Outcome
from ...api.stopped import StoppedHorizon
from ...text import one_line
from ...views.screen import Screen
from ..console import conclude, confirmed, controlled


def resume(project: Path, receipt_id: str | None, launch: LaunchOptions, screen: Screen, approve: str | None) -> None:
    with controlled(screen) as controls, StoppedHorizon(project, receipt_id, launch, controls) as stopped:
        if not stopped.can_resume():
            outcome = Outcome(stopped.receipt, needs_recovery=True)
        else:
            _ask_for_evidence(screen, stopped)
            if stopped.actions_due() and not _acknowledged(screen, stopped, approve):
                return
            outcome = stopped.go_on()
    conclude(screen, outcome, launch)


def _ask_for_evidence(screen: Screen, stopped: StoppedHorizon) -> None:
    """If it is not given, the horizon will simply pause again."""
    for number, (milestone, subject) in enumerate(stopped.evidence_due()):
        if not number:
            screen.drop_typed_ahead()
        screen.show(f"Manual evidence for {milestone}: {one_line(subject)}", "bold")
        if not (answer := (screen.read("What did you check and see? ") or "").strip()):
            return
        stopped.give_evidence(milestone, subject, answer)


def _acknowledged(screen: Screen, stopped: StoppedHorizon, approve: str | None) -> bool:
    screen.heading("External actions, which Tabilet has not performed")
    for action in stopped.actions_due():
        screen.show(f"  {one_line(action)}")
    screen.show("Confirm that you will handle them, and the horizon is complete.")
    if agreed := confirmed(
        screen, digest_of({"receipt": stopped.receipt.id, "actions": stopped.actions_due()}), approve
    ):
        stopped.acknowledge_actions()
    return agreed
