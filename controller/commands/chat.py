"""`tabilet chat`."""

from pathlib import Path

from ...errors import Stop
from ...receipts.lock import launcher_lock
from ...receipts.receipt import Receipt
from ..cli.options import LaunchFlags, PlanFlags
from ..views.screen import Screen
from .launch import Launch, conclude
from .planning import prepare, propose

CHOICES = ("confirm", "reject", "cancel")


def chat(project: Path, planning: PlanFlags, flags: LaunchFlags) -> None:
    screen = Screen()
    if receipt := plan_and_run(project, planning, flags, screen):
        conclude(screen, receipt)


def plan_and_run(project: Path, planning: PlanFlags, flags: LaunchFlags, screen: Screen) -> Receipt | None:
    """The horizon's receipt, or None if the user cancelled."""
    with launcher_lock(project), Launch(project, flags, screen) as launch:
        ground, planner = prepare(launch, planning, interview=True)
        while True:
            draft = propose(screen, ground, planner)
            try:
                if (choice := screen.choose("\nType confirm, reject or cancel: ", CHOICES)) != "reject":
                    break
                planner.reject(screen.ask("What should change? "))
            except Stop:
                planner.forget()
                raise
        planner.forget()
        if choice == "cancel":
            screen.show("Cancelled. Nothing was changed.")
            return None
        return launch.begin(draft.plan, ground.workspace)
