"""Arms side by side, on the terminal and as a page."""

from collections.abc import Sequence
from typing import Any

from ..api.comparing import label_of
from ..text import one_line
from .screen import Screen
from .words import duration

COLUMN = 24


def money(cost: float | str | None) -> str:
    return "-" if cost is None else cost if isinstance(cost, str) else f"${cost:.4f}"


def comparison_rows(arms: Sequence[dict[str, Any]]) -> list[list[str]]:
    def tokens(arm: dict[str, Any], name: str) -> str:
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
        rows.append(
            [
                f"Arm {number}'s new tests",
                *(f"{arm['passes_tests_of'].get(str(number), total)} of {total} pass" for arm in arms),
            ]
        )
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
        screen.show(
            "".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip(),
            "bold" if row is cells[0] else "",
            wrap=False,
        )


def best_of(arms: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """Of those that completed: the most judges, then the most of the others' tests, then the smallest diff."""
    completed = [arm for arm in arms if arm["state"] == "completed" and arm["take"]]
    return max(
        completed,
        key=lambda arm: (sum(arm["judged"].values()), sum(arm["passes_tests_of"].values()), -sum(arm["diff"].values())),
        default=None,
    )
