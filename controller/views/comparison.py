"""The results of `compare` and `eval`, on the terminal and as a page."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ...errors import Exit, not_ready
from ...receipts.comparison import Comparison, comparison_path
from ...receipts.state import write_private
from ..lab.compare import ArmResult
from ..lab.evaluate import Evaluation, SampleResult
from ..lab.harness import label_of
from ..text import one_line, plural
from .proposal import describe_check
from .report import render_page
from .screen import Screen
from .words import duration

COLUMN = 24


def money(cost: float | str | None) -> str:
    return "-" if cost is None else cost if isinstance(cost, str) else f"${cost:.4f}"


def comparison_rows(arms: Sequence[ArmResult]) -> list[list[str]]:
    def tokens(arm: ArmResult, name: str) -> str:
        return count if isinstance(count := arm["usage"]["tokens"][name], str) else f"{count:,}"

    rows = [
        [
            "Arm",
            *(f"{number}: {label_of(arm['settings']).removeprefix('model=')}" for number, arm in enumerate(arms, 1)),
        ],
        ["Outcome", *("stopped" if arm["reason"] else arm["state"] for arm in arms)],
        *(
            [f"Judge {name}", *("passed" if arm["judged"][name] else "FAILED" for arm in arms)]
            for name in arms[0]["judged"]
        ),
        ["Tests", *("{passed:,} passed, {new} new".format(**arm["tests"]) for arm in arms)],
    ]
    for number, author in enumerate(arms, 1):
        total = author["tests"]["new"]
        passing = [arm["passes_tests_of"].get(str(number), total) for arm in arms]
        rows.append([f"Arm {number}'s new tests", *(f"{count} of {total} pass" for count in passing)])
    return [
        *rows,
        ["Review rounds", *(str(arm["review_rounds"]) for arm in arms)],
        ["Turns", *(str(arm["usage"]["turns"]) for arm in arms)],
        ["Tokens", *(f"{tokens(arm, 'input')} in, {tokens(arm, 'output')} out" for arm in arms)],
        ["Cost", *(money(arm["usage"]["cost_usd"]) for arm in arms)],
        ["Time", *(duration(arm["seconds"]) for arm in arms)],
        ["Diff", *("+{added} -{removed}".format(**arm["diff"]) for arm in arms)],
    ]


def show_table(screen: Screen, rows: Sequence[Sequence[str]]) -> None:
    cells = [[one_line(cell, 2 * COLUMN) for cell in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
    screen.show()
    for row in cells:
        line = "".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        screen.show(line.rstrip(), "bold" if row is cells[0] else "", wrap=False)


def best_of(arms: Sequence[ArmResult]) -> ArmResult | None:
    """Of those that completed: the most judges, then the most of the others' tests, then the smallest diff."""
    completed = [arm for arm in arms if arm["state"] == "completed" and arm["take"]]
    return max(
        completed,
        key=lambda arm: (sum(arm["judged"].values()), sum(arm["passes_tests_of"].values()), -sum(arm["diff"].values())),
        default=None,
    )


def show_arms(screen: Screen, comparison: Comparison) -> None:
    screen.heading("Comparison: the plan runs once for each arm, under the caps above, and nothing lands")
    for number, arm in enumerate(comparison.arms, 1):
        screen.show(f"  Arm {number}: {one_line(label_of(arm.settings))}")
    for judge in comparison.judges:
        screen.show(f"  Judge, shown to no model: {describe_check(judge)}", wrap=False)


def conclude_comparison(screen: Screen, project: Path, title: str, results: Sequence[ArmResult]) -> None:
    rows, best, page = comparison_rows(results), best_of(results), comparison_path(project).with_suffix(".html")
    write_private(page, render_page("comparison.html", title=title, rows=rows, arms=results, best=best).encode())
    show_table(screen, rows)
    for number, arm in enumerate(results, 1):
        screen.show(f"Arm {number}: {one_line(arm['reason'], 200) or arm['take'] or 'no commit'}", "dim", wrap=False)
    verdict = f"Arm {results.index(best) + 1} did best." if best else "No arm completed."
    next_command = (best and best["take"]) or f"tabilet status {shlex.quote(str(project))}"
    result = {"event": "compared", "arms": results, "report": str(page)}
    screen.done(result, f"{verdict} The report is {page}", next_command)


def show_samples(screen: Screen, folder: Path, results: Sequence[SampleResult]) -> None:
    rows = [
        [one["task"], one["outcome"], str(one["turns"]), f"{one['tokens']:,}", duration(one["seconds"])]
        for one in results
    ]
    show_table(screen, [["Task", "Outcome", "Turns", "Tokens", "Time"], *rows])
    screen.show(f"\nThe projects are in {folder}; `tabilet log PROJECT` shows each.")
    if screen.as_json:
        screen.emit({"event": "evaluated", "results": results})


def conclude_evaluation(screen: Screen, found: Evaluation) -> None:
    for reason, commits in Counter(found.passed_over.values()).most_common():
        screen.show(f"Passed over {plural(commits, 'commit')}: {reason}.", "dim")
    if not found.tasks:
        fix = "Ask for more, or use `tabilet eval` alone."
        raise not_ready("No recent commit makes a task.", fix, details={"passed_over": found.passed_over})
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
    tasks = [task.commit for task in found.tasks]
    result = {"event": "evaluated", "tasks": tasks, "passed_over": found.passed_over, "arms": found.arms}
    screen.done(result, said, "tabilet setup --model MODEL")
    if found.out_of_budget:
        raise SystemExit(Exit.CAP)
