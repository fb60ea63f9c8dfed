"""What every command that runs a horizon does with the terminal: listen, ask, and conclude."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ...errors import stale
from .. import api
from ..operations.options import Controls, LaunchOptions
from ..views.screen import Screen
from . import signals

if TYPE_CHECKING:
    from ...receipts.events import Event
    from ...sandbox.containers.engine import Engine

# What `main` was handed in the place of Docker's engine.
ENGINE: "ContextVar[type[Engine] | None]" = ContextVar("engine", default=None)


def unwatched() -> Controls:
    """For a short call, which a signal ends at once."""
    return Controls(engine=ENGINE.get())


@contextmanager
def controlled(screen: Screen, show: "Callable[[Event], None] | None" = None) -> Iterator[Controls]:
    """Events go to `show`, or else to the progress lines. A signal ends the work at its next safe point."""
    from ...receipts.debug_log import start_log
    from ..views.progress import Progress, json_event
    from .attention import TypedMessages

    start_log()
    listeners, typed = [show or Progress(screen)], TypedMessages(screen)
    if screen.as_json and not show:
        listeners.append(lambda event: screen.emit(json_event(event)))
    if screen.interactive:
        listeners.append(typed)
    screen.while_reading = signals.waiting_for_input
    try:
        with signals.stopping_in_order():
            yield Controls(listeners=listeners, cancel=signals.CANCEL, engine=ENGINE.get())
    finally:
        typed.close()
        screen.end_live()


def conclude(screen: Screen, outcome: "api.Outcome", launch: LaunchOptions) -> None:
    from ..views.progress import json_event
    from ..views.summary import show_summary
    from .attention import notify

    show_summary(screen, outcome.receipt)
    notify(screen, json_event(outcome.event), launch.notify)
    if outcome.exit:
        raise SystemExit(outcome.exit)


def decide(screen: Screen, digest: str, approve: str | None, choices: Sequence[str] = ("confirm", "cancel")) -> str:
    """One of the choices. `--approve` with the digest of what was just shown stands for `confirm`."""
    if approve is None:
        fix = f"Nothing was changed. To go on without a terminal, run the same command with `--approve {digest}`."
        return screen.choose(f"\nType {', '.join(choices[:-1])} or {choices[-1]}: ", choices, fix)
    if approve.strip() != digest:
        raise stale(f"{approve} is not the digest of what is shown above.", f"Nothing was changed. It is {digest}.")
    return "confirm"


def confirmed(screen: Screen, digest: str, approve: str | None) -> bool:
    screen.show(f"Digest: {digest}", "dim")
    if decide(screen, digest, approve) == "cancel":
        screen.show("Cancelled. Nothing was changed.")
        return False
    return True
