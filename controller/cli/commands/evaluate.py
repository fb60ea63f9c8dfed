"""`tabilet eval`."""

from collections.abc import Sequence

from ....install.sample_projects import sample_image
from ...api import evaluation
from ...api.options import LaunchOptions
from ...limits import chosen_limits
from ...views.screen import Screen
from ...views.words import duration
from ..console import controlled


def evaluate(image: str | None, limit_flags: Sequence[str], launch: LaunchOptions, screen: Screen) -> None:
    limits = chosen_limits(limit_flags)
    evaluation.require_budget(limits, launch)
    image = sample_image(image, launch.engine_socket, screen.note, may_pull=False)
    with controlled(screen) as controls:
        folder, results = evaluation.evaluate(image, limits, launch, controls)
    screen.heading(f"{'Task':<14}{'Outcome':<34}{'Turns':>6}{'Tokens':>10}{'Time':>14}")
    for result in results:
        figures = f"{result['turns']:>6}{result['tokens']:>10,}{duration(result['seconds']):>14}"
        screen.show(f"{result['task']:<14}{result['outcome']:<34}{figures}", wrap=False)
    screen.show(f"\nThe projects are in {folder}; `tabilet log PROJECT` shows each.")
    if screen.as_json:
        screen.emit({"event": "evaluated", "results": results})
