"""`tabilet setup` on a terminal: where it fails, a model may suggest what is missing."""

from dataclasses import replace
from pathlib import Path

from ....errors import Exit, Stop
from ....receipts.settings import Saved
from ...api.repairing import suggest_repair
from ...providers.settings import read_settings
from ...text import one_line
from ...views.screen import Screen
from ...views.words import short_totals
from ..console import controlled
from .setup import CannotRun, SetupChoices, setup

ROUNDS = 3


def _has_provider(saved: Saved) -> bool:
    try:
        return bool(read_settings({}, saved))
    except Stop:
        return False


def setup_with_repairs(
    project: Path, choices: SetupChoices, engine_socket: str | None, screen: Screen, *, approved: bool
) -> bool:
    """False if the user cancelled. Each repair is a whole new `setup`, with its preview and its `confirm`."""
    rounds = 0
    while True:
        try:
            return setup(project, choices, engine_socket, screen, approved=approved)
        except CannotRun as failure:
            if approved or not screen.interactive or rounds == ROUNDS or not _has_provider(failure.saved):
                raise
            screen.stopped(
                failure.cause, "The model can read this log, the CI workflows and the README, and suggest a repair."
            )
            if screen.choose("Type repair or stop: ", ("repair", "stop")) == "stop":
                raise Stop(Exit.SETUP, "The tests cannot run yet.", failure.fix) from None
            with controlled(screen) as controls:
                repair, tokens = suggest_repair(project, failure.saved, failure.log, controls.cancel)
        rounds += 1
        screen.heading(f"Repair {rounds} of at most {ROUNDS} ({short_totals(tokens)})")
        screen.show(f"  | {one_line(repair.why, 1000)}", "cyan")
        choices = replace(
            choices,
            checks=[*choices.checks, *repair.checks],
            build=replace(choices.build, package=[*(choices.build.package or ()), *repair.packages]),
            sandbox=replace(choices.sandbox, env=[*(choices.sandbox.env or ()), *repair.env]),
        )
