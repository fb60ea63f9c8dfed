"""Planning at a terminal: the questions, the proposal, and the one `confirm`."""

from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import Exit, Stop
from .. import api
from ..operations.options import LaunchOptions, PlanOptions
from ..text import one_line
from ..views.screen import Screen
from .console import conclude, controlled, decide
from .setup import offer_rebuild

if TYPE_CHECKING:
    from ...receipts.plan import Operation

QUESTIONS = {
    "init": "What is this project, and what should be done first?",
    "reconcile": "Which file holds the review?",
}
OFFERED: "dict[Operation, str]" = {
    "propose": "plan new work",
    "reconcile": "act on a code review",
    "next": "run rows that are pending",
}


class TerminalInterviewer:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen

    def image(self) -> str:
        question = "Which local image holds the project's tools? (`tabilet setup` can build one) "
        return self._screen.ask(question).strip() if self._screen.interactive else ""

    def operation(self) -> "Operation":
        self._screen.show("\n".join(f"{name}: {meaning}" for name, meaning in OFFERED.items()))
        chosen = self._screen.choose("Which operation? ", list(OFFERED))
        return next(name for name in OFFERED if name == chosen)

    def request(self, operation: "Operation") -> str:
        return self._screen.ask(f"{QUESTIONS.get(operation, 'What do you want done?')}\n> ")

    def answer(self, question: str) -> str:
        self._screen.drop_typed_ahead()
        # Set off by a bar, so that a question can never pass for one of Tabilet's own.
        self._screen.heading("The planner asks:")
        self._screen.show("\n".join(f"  | {one_line(line)}" for line in question.split("\n")), "cyan")
        return self._screen.ask("> ")


def propose(
    screen: Screen, planning: "api.Planning", earlier: "api.Proposed | None" = None, *, shows_digest: bool = True
) -> "api.Proposed":
    from ..views.proposal import show_proposal

    proposed = planning.propose()
    screen.end_live()
    show_proposal(screen, proposed, earlier)
    if shows_digest:
        screen.show(f"\nDigest: {proposed.digest}", "dim")
    return proposed


def plan_and_run(
    project: Path, options: PlanOptions, launch: LaunchOptions, screen: Screen, approve: str | None = None
) -> bool:
    """False if the user cancelled."""
    if screen.interactive and not (options.image or approve):
        offer_rebuild(project, launch, screen)
    with (
        controlled(screen) as controls,
        api.Planning(project, options, launch, controls, TerminalInterviewer(screen)) as planning,
    ):
        proposed = propose(screen, planning)
        while (choice := _choice(screen, proposed.digest, approve)) == "reject":
            planning.reject(screen.ask("What should change? "))
            proposed = propose(screen, planning, proposed)
        if choice == "cancel":
            planning.cancel()
            screen.show("Cancelled. Nothing was changed.")
            return False
        outcome = planning.confirm(proposed)
    conclude(screen, outcome, launch)
    return True


def _choice(screen: Screen, digest: str, approve: str | None) -> str:
    try:
        return decide(screen, digest, approve, ("confirm", "reject", "cancel"))
    except Stop as stop:
        if stop.code == Exit.USAGE:
            stop.fix += " Or use `tabilet plan`, then `tabilet run`."
        raise
