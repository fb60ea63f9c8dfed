"""Evidence in words, for the model and for people. It says only what was seen."""

import shlex
from collections.abc import Callable, Sequence

from ...receipts.evidence import CheckRun, TestEvidence
from ...receipts.outputs import Outputs
from ..text import clip, one_line, plural
from .causes import telling_lines
from .outcomes import UNLOADED, Test, load

TESTS_EXPLAINED = 8
TESTS_NAMED = 40


def command_of(run: CheckRun) -> str:
    what = f"`prepare` for the check {run.name}" if run.phase == "prepare" else f"Check {run.name}"
    return f"{what} (`{shlex.join(run.argv)}`)"


def exit_of(run: CheckRun) -> str:
    return f"exit {run.status}" + (f": {one_line(run.cause)}" if run.cause else "")


def result_of_run(run: CheckRun) -> str:
    if run.tests is None:
        return exit_of(run)
    counted = [
        f"{count:,} {word}"
        for word, count in run.tests.model_dump(include={"passed", "failed", "skipped"}).items()
        if count
    ]
    unexplained = [exit_of(run)] if not run.steps_passed else []
    return ", ".join([*(counted or ["no test ran"]), *unexplained])


def _failures_in(run: CheckRun, outputs: Outputs) -> list[Test]:
    saved = outputs.find(run.outcomes_id)
    return [test for test in load(saved).values() if test.fails] if saved else []


def _text_of(run: CheckRun, outputs: Outputs) -> str:
    return (outputs.find(run.output_id) or b"").decode(errors="replace").strip()


def failure_detail(run: CheckRun, outputs: Outputs) -> str:
    tests = failing_tests(_failures_in(run, outputs)[:3], 2000) if run.steps_passed else ""
    return tests or clip(_text_of(run, outputs), 2000)


def describe_for_user(runs: Sequence[CheckRun], outputs: Outputs) -> str:
    return "\n".join(
        f"{command_of(run)}: {result_of_run(run)}.\n{failure_detail(run, outputs)}\n"
        f"All its output: tabilet log --output {run.output_id}"
        for run in runs
    )


def red_output(run: CheckRun, tests: TestEvidence | None, outputs: Outputs) -> str:
    """Why the tests failed without the change, so that a reviewer can tell whether that is the right reason."""
    proved = set(tests.red_then_green) if tests else set()
    failures = [test for test in _failures_in(run, outputs) if test.id in proved or test.outcome == UNLOADED]
    lines = [f"{test.id}: {gist(test)}" for test in failures[:3]]
    return "; ".join(lines) or one_line(_text_of(run, outputs)[-400:])


def gist(test: Test) -> str:
    return one_line(" ".join(telling_lines(test.message)[-2:]), 240)


def failing_tests(tests: Sequence[Test], most_chars: int) -> str:
    """The first few with their messages, and the rest by name."""
    explained = tests[:TESTS_EXPLAINED]
    parts = []
    for test in explained:
        heading = f"{test.id} {'could not be loaded' if test.outcome == UNLOADED else 'failed'}"
        parts.append(f"{heading}:\n{clip(test.message.strip(), max(400, most_chars // len(explained)))}")
    if rest := tests[TESTS_EXPLAINED:]:
        parts.append(f"These fail too:\n{named(rest)}")
    return "\n\n".join(parts)


def named(tests: Sequence[Test], files_of: Callable[[Test], Sequence[str]] = lambda _: ()) -> str:
    lines = []
    for test in tests[:TESTS_NAMED]:
        places = [path for path in dict.fromkeys(files_of(test)) if path not in test.id]
        lines.append(f"- {one_line(test.id, 300)}" + (f" (in {', '.join(places)})" if places else ""))
    if len(tests) > TESTS_NAMED:
        files = dict.fromkeys(path for test in tests[TESTS_NAMED:] for path in files_of(test))
        lines.append(f"- and {len(tests) - TESTS_NAMED:,} more" + (f", in {', '.join(files)}" if files else ""))
    return "\n".join(lines)


def tests_that_pass(count: int) -> str:
    return f"{plural(count, 'test')} {'passes' if count == 1 else 'pass'}"


def proof_line(runs: Sequence[CheckRun], tests: TestEvidence | None) -> str:
    """As in "2 new tests failed before and pass now; 1,231 still pass; 4 known failures; lint: exit 0"."""
    parts = []
    if tests:
        if red := tests.count("red_then_green"):
            kinds = {"new test": red - tests.old_in_red, "old test": tests.old_in_red}
            counted_red = " and ".join(plural(count, kind) for kind, count in kinds.items() if count)
            parts.append(f"{counted_red} failed before and {'passes' if red == 1 else 'pass'} now")
            parts.append(f"{tests.passed - red:,} still pass" if tests.passed - red != 1 else "1 still passes")
        else:
            parts.append(tests_that_pass(tests.passed))
        counted = {
            "known failure": tests.count("known_failures"),
            "flaky test": tests.count("flaky"),
            "outdated test declaration": len(tests.outdated),
        }
        parts += [plural(count, noun) for noun, count in counted.items() if count]
        parts = parts if any(run.tests for run in runs) else parts[1:]
    with_report = {run.name for run in runs if run.tests}
    statuses: dict[str, list[str]] = {}
    for run in (run for run in runs if run.name not in with_report):
        alone = " with the tests alone" if run.phase == "red" else ""
        statuses.setdefault(run.name, []).append(f"exit {run.status}{alone}")
    parts += [f"{one_line(name)}: {', then '.join(said)}" for name, said in statuses.items()]
    return "; ".join(parts)
