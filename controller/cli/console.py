"""What every command that runs a horizon does with the terminal: listen, ask, and conclude."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...errors import Exit, Stop
from ...receipts.debug_log import start_log
from ...receipts.events import Event
from ..api.options import Controls, LaunchOptions
from ..views.progress import Progress, json_event
from ..views.screen import Screen
from ..views.summary import show_summary
from . import signals
from .attention import TypedMessages, notify

if TYPE_CHECKING:
    from ..api.results import Outcome


@contextmanager
def controlled(screen: Screen) -> Iterator[Controls]:
    start_log()
    listeners: list[Callable[[Event], None]] = [Progress(screen)]
    if screen.as_json:
        listeners.append(lambda event: screen.emit(json_event(event)))
    typed = TypedMessages(screen)
    if screen.interactive:
        listeners.append(typed)
    screen.while_reading = signals.waiting_for_input
    try:
        with signals.stopping_in_order():
            yield Controls(listeners=listeners, cancel=signals.CANCEL)
    finally:
        typed.close()
        screen.end_live()


def conclude(screen: Screen, outcome: "Outcome", launch: LaunchOptions) -> None:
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
        raise Stop(
            Exit.STALE, f"{approve} is not the digest of what is shown above.", f"Nothing was changed. It is {digest}."
        )
    return "confirm"


def confirmed(screen: Screen, digest: str, approve: str | None) -> bool:
    screen.show(f"Digest: {digest}", "dim")
    if decide(screen, digest, approve) == "cancel":
        screen.show("Cancelled. Nothing was changed.")
        return False
    return True
