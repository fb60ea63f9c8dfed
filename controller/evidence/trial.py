"""One run of a check with its tests' outcomes, and the runs that a project keeps for later commands."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from ...receipts.evidence import CheckRun
from ...receipts.outputs import Outputs
from ...receipts.state import project_folder, write_private
from ...receipts.stored import Unreadable, Versioned
from . import outcomes
from .outcomes import FAILED, PASSED, UNLOADED, Outcomes, Test

MOST_KEPT = 12
OUTPUT_KEPT = 64 << 10


@dataclass(frozen=True)
class Trial:
    run: CheckRun
    # None where the check gave no report.
    tests: Outcomes | None

    @property
    def failures(self) -> list[Test]:
        return [test for test in (self.tests or {}).values() if test.fails]

    @property
    def unloaded_files(self) -> list[Test]:
        """The files or packages of which no test started."""
        started = {test.file for test in (self.tests or {}).values() if test.file and test.outcome != UNLOADED}
        return [test for test in self.failures if test.outcome == UNLOADED and test.file not in started]

    @property
    def passed_ids(self) -> set[str]:
        return {test.id for test in (self.tests or {}).values() if test.outcome == PASSED}

    @property
    def is_blind(self) -> bool:
        """True where it ended before it could say which tests there are."""
        return self.tests is None and not self.run.passed

    @property
    def can_run(self) -> bool:
        """False where it was cut short, failed apart from its tests, or got no test as far as starting."""
        if self.run.cut_short or self.tests is None:
            return self.run.passed
        has_started = not self.failures or any(test.outcome in (PASSED, FAILED) for test in self.tests.values())
        return not self.tests or (self.run.steps_passed and has_started)


def trial_of(run: CheckRun, tests: Outcomes | None, outputs: Outputs) -> Trial:
    if tests is None:
        return Trial(run, None)
    saved = {"tests": outcomes.counts(tests), "outcomes_id": outputs.keep(outcomes.dump(tests))}
    return Trial(run.model_copy(update=saved), tests)


def is_worth_reusing(run: CheckRun) -> bool:
    return not run.partial and (run.passed or bool(run.tests and run.tests.passed))


def restored(run: CheckRun, outputs: Outputs) -> Trial | None:
    """The trial of a recorded run, if it is worth reusing and its outcomes are still saved."""
    saved = outputs.find(run.outcomes_id) if run.tests else None
    if not is_worth_reusing(run) or (run.tests and saved is None):
        return None
    return Trial(run, None if saved is None else outcomes.load(saved))


class _Kept(Versioned):
    """A whole run on a commit of the user's branch. It only saves time, so any fault in it means running again."""

    format: Literal["tabilet.trial/1"] = Field("tabilet.trial/1", alias="schema")
    run: CheckRun
    output: str
    outcomes: str


def kept_trial(project: Path, tree: str, setting: str, outputs: Outputs) -> Trial | None:
    with contextlib.suppress(Unreadable, OSError, ValueError):
        kept = _Kept.read(project_folder(project) / f"trials/{tree}-{setting}.json")
        run = kept.run.model_copy(update={"output_id": outputs.keep(kept.output.encode())})
        return trial_of(run, outcomes.load(kept.outcomes.encode()) if run.tests else None, outputs)
    return None


def keep_trial(project: Path, run: CheckRun, outputs: Outputs) -> None:
    output, tests = (outputs.find(name) or b"" for name in (run.output_id, run.outcomes_id))
    kept = _Kept(run=run, output=output[-OUTPUT_KEPT:].decode(errors="replace"), outcomes=tests.decode())
    folder = project_folder(project) / "trials"
    with contextlib.suppress(OSError):
        write_private(folder / f"{run.tree}-{run.setting}.json", kept.model_dump_json().encode())
        for old in sorted(folder.glob("*.json"), key=lambda path: path.stat().st_mtime)[:-MOST_KEPT]:
            old.unlink()
