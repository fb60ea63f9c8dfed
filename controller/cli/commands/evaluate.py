"""`tabilet eval`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ....errors import Exit, Stop
from ....install.sample_projects import sample_image
from ...api import evaluation, history
from ...api.arms import parse_arm
from ...api.comparing import label_of
from ...api.options import LaunchOptions
from ...limits import chosen_limits
from ...text import plural
from ...views.comparison import money, show_table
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


def evaluate_history(
    project: Path,
    wanted: int,
    arm_flags: Sequence[str],
    limit_flags: Sequence[str],
    launch: LaunchOptions,
    screen: Screen,
) -> None:
    limits, chosen = chosen_limits(limit_flags), [parse_arm(text) for text in arm_flags] or [{}]
    evaluation.require_budget(limits, launch)
    with controlled(screen) as controls:
        found = history.evaluate_history(project, wanted, chosen, limits, launch, controls)
    for reason, commits in Counter(found.passed_over.values()).most_common():
        screen.show(f"Passed over {plural(commits, 'commit')}: {reason}.", "dim")
    if not found.tasks:
        raise Stop(
            Exit.SETUP,
            "No recent commit makes a task.",
            "Ask for more, or use `tabilet eval` alone.",
            details={"passed_over": found.passed_over},
        )
    rows = [
        [
            label_of(arm["settings"]) or "your usual model",
            f"{arm['solved']} of {arm['tried']}",
            "{:.0%} to {:.0%}".format(*arm["interval"]),
            str(arm["wrongly_verified"]),
            money(arm["cost_per_solved_usd"]),
            duration(arm["seconds"]),
        ]
        for arm in found.arms
    ]
    show_table(screen, [["Arm", "Solved", "95% interval", "Wrongly verified", "Cost for each solved", "Time"], *rows])
    said = "The cap ended it early." if found.out_of_budget else "Arms whose intervals overlap may be equally good."
    result = {
        "event": "evaluated",
        "tasks": [task.commit for task in found.tasks],
        "passed_over": found.passed_over,
        "arms": found.arms,
    }
    screen.done(result, said, "tabilet setup --model MODEL")
    if found.out_of_budget:
        raise SystemExit(Exit.CAP)
