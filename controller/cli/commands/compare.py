"""`tabilet compare`."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ....errors import Exit, Stop
from ....receipts.comparison import Comparison, comparison_path
from ....receipts.plan import Check
from ....receipts.state import write_private
from ...api import arms, comparing
from ...api.options import LaunchOptions, PlanOptions
from ...api.planning import Planning
from ...text import one_line
from ...views.comparison import best_of, comparison_rows, show_table
from ...views.proposal import describe_check
from ...views.report import render_page
from ...views.screen import Screen
from ..console import confirmed, controlled
from ..options import named_commands
from .chat import TerminalInterviewer, propose


def _confirmed(screen: Screen, comparison: Comparison, approve: str | None) -> bool:
    screen.heading("Comparison: the plan runs once for each arm, under the caps above, and nothing lands")
    for number, arm in enumerate(comparison.arms, 1):
        screen.show(f"  Arm {number}: {one_line(comparing.label_of(arm.settings))}")
    for judge in comparison.judges:
        screen.show(f"  Judge, shown to no model: {describe_check(judge)}", wrap=False)
    return confirmed(screen, comparison.digest, approve)


def compare(
    project: Path,
    arm_flags: Sequence[str],
    judge_flags: Sequence[str],
    options: PlanOptions,
    launch: LaunchOptions,
    screen: Screen,
    approve: str | None,
) -> None:
    chosen = list(map(arms.parse_arm, arm_flags))
    judges = [Check(name=name, argv=argv) for name, argv in named_commands("--judge", judge_flags).items()]
    if len(chosen) < 2 or options.claim:
        raise Stop(
            Exit.USAGE, "A comparison takes two arms or more, and no claim.", "Pass `--arm model=A --arm model=B`."
        )
    arms.check_arms(chosen, options.limits, launch, project)
    planner, options = (
        arms.planner_of(chosen, launch, project),
        replace(options, operation=options.operation or ("do" if options.request else None)),
    )
    with (
        controlled(screen) as controls,
        Planning(project, options, planner, controls, TerminalInterviewer(screen)) as planning,
    ):
        comparison = comparing.new_comparison(propose(screen, planning, shows_digest=False), chosen, judges)
        is_confirmed = _confirmed(screen, comparison, approve)
        planning.cancel()
    if is_confirmed:
        _run(project, comparison, launch, screen)


def resume(project: Path, options: PlanOptions, launch: LaunchOptions, screen: Screen, approve: str | None) -> None:
    comparison = comparing.with_caps(project, options.limits)
    if options.limits:
        screen.show(f"New limits: {', '.join(f'{name}={value}' for name, value in options.limits.items())}")
    if not options.limits or _confirmed(screen, comparison, approve):
        _run(project, comparison, launch, screen)


def _run(project: Path, comparison: Comparison, launch: LaunchOptions, screen: Screen) -> None:
    with controlled(screen) as controls:
        results = comparing.compare(project, comparison, launch, controls)
    rows, best, page = comparison_rows(results), best_of(results), comparison_path(project).with_suffix(".html")
    title = comparison.approved.plan.proposal.title
    write_private(page, render_page("comparison.html", title=title, rows=rows, arms=results, best=best).encode())
    show_table(screen, rows)
    for number, arm in enumerate(results, 1):
        screen.show(f"Arm {number}: {one_line(arm['reason'], 200) or arm['take'] or 'no commit'}", "dim", wrap=False)
    verdict = f"Arm {results.index(best) + 1} did best." if best else "No arm completed."
    next_command = best["take"] if best else f"tabilet status {shlex.quote(str(project))}"
    screen.done(
        {"event": "compared", "arms": results, "report": str(page)}, f"{verdict} The report is {page}", next_command
    )
