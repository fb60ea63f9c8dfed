"""The end of `tabilet setup`: the checks are tried, and only what works is kept."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path

from ....errors import Exit, Stop
from ....receipts.plan import Check, Limits
from ....receipts.settings import Saved, save_settings
from ...api.trials import Tried, try_checks
from ...evidence.telling import result_of_run
from ...text import one_line, some_of
from ...views.screen import Screen
from ...views.words import duration
from ..console import controlled

# A run beside others, on a busy machine, takes longer than this one did.
TIME_MARGIN = 3


class CannotRun(Stop):
    """The install or the tests failed, with these settings and this log."""

    def __init__(self, cause: str, fix: str, saved: Saved, log: str, details: dict[str, object] | None = None) -> None:
        super().__init__(Exit.SETUP, cause, fix, details=details)
        self.saved = saved
        self.log = log


def _as_json(tried: Tried) -> dict[str, object]:
    counts = tried.run.tests.model_dump() if tried.run.tests else dict.fromkeys(("passed", "failed", "skipped"))
    return {"argv": tried.check.argv, "status": tried.run.status, **counts, "seconds": tried.run.seconds}


def _show(screen: Screen, tried: Tried, *, kept: bool, is_a_later_choice: bool) -> None:
    line = f"  {one_line(tried.check.name)}: {result_of_run(tried.run)}, in {duration(tried.run.seconds)}"
    mostly_fails = bool(tried.run.tests and tried.run.tests.failed > tried.run.tests.passed)
    screen.show(line + ("" if kept else ". Left out."), "green" if tried.can_run and not mostly_fails else "yellow")
    if is_a_later_choice:
        screen.show(f"    The first guess did not work, so this is `{shlex.join(tried.check.argv)}`.", wrap=False)
    if mostly_fails or not tried.can_run:
        screen.show("\n".join(f"    | {line}" for line in tried.detail.split("\n")[-15:]), "dim", wrap=False)
    if mostly_fails and tried.can_run:
        advice = "If they lack a package, variable or service, add it with `--package`, `--env` or `--service`."
        screen.show(f"    Most tests fail already, and a failing test guards nothing. {advice}", "yellow")
    elif tried.failures and tried.can_run:
        screen.show(f"    Known failures, which will block nothing: {some_of(tried.failures)}")
    if tried.check.seconds:
        screen.show(f"    It gets {duration(tried.check.seconds)} for each run.")


def try_and_report(
    project: Path, saved: Saved, candidates: Sequence[Sequence[Check]], engine_socket: str | None, screen: Screen
) -> None:
    trials: list[Tried] = []
    if candidates:
        screen.heading("Trying the checks on the last commit")
        with controlled(screen) as controls:
            trials = try_checks(project, saved, candidates, engine_socket, controls)
    # A guess that fails is a linter which the project does not keep to, or tests that cannot run here.
    kept = [tried for tried in trials if tried.can_run or tried.check.name in saved.chosen_checks]
    for tried, listed in zip(trials, candidates, strict=True):
        needed = math.ceil(tried.run.seconds * TIME_MARGIN)
        tried.check.seconds = needed if tried.can_run and needed > Limits().max_command_seconds else None
        _show(screen, tried, kept=tried in kept, is_a_later_choice=tried.check.argv != listed[0].argv)
    saved.checks = [tried.check for tried in kept]
    save_settings(project, saved)
    result = {
        "event": "set_up",
        "image": saved.image,
        "checks": {tried.check.name: _as_json(tried) for tried in trials},
    }
    tests = [tried for tried in trials if tried.check.name.startswith("test") or tried.run.tests] or trials
    chosen_but_broken = [tried for tried in kept if not tried.can_run]
    if broken := chosen_but_broken or (tests if not any(tried.can_run for tried in tests) else []):
        raise CannotRun(
            f"The settings are saved, but these checks cannot run: {some_of([tried.check.name for tried in broken])}.",
            "Give a command that works with `tabilet setup --check NAME=COMMAND`, or add what the tests lack "
            "with `--package`, `--env` or `--service`.",
            saved,
            "\n\n".join(f"$ {shlex.join(tried.check.argv)}\n{tried.detail}" for tried in broken),
            {"checks": result["checks"]},
        )
    screen.show('Saved. Next: tabilet do "REQUEST"', "bold")
    if screen.as_json:
        screen.emit(result)
