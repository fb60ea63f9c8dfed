"""One run of a check with its tests' outcomes, and the runs that a project keeps for later horizons."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path

from ...receipts.evidence import CheckRun
from ...receipts.formats import NewerFormat, migrated
from ...receipts.outputs import Outputs
from ...receipts.state import project_folder, write_private
from . import outcomes
from .outcomes import FAILED, PASSED, Outcomes, Test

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
    def passed_ids(self) -> set[str]:
        return {test.id for test in (self.tests or {}).values() if test.outcome == PASSED}

    @property
    def can_run(self) -> bool:
        """False where it was cut short, failed with no test to blame, or got no test as far as starting."""
        if self.run.cut_short or self.tests is None:
            return self.run.passed
        if not self.failures:
            return self.run.passed or not self.tests
        return any(test.outcome in (PASSED, FAILED) for test in self.tests.values())


def restored(run: CheckRun, outputs: Outputs) -> Trial | None:
    """The trial of a recorded run, if it is worth reusing and its outcomes are still saved."""
    if run.partial or not (run.passed or (run.tests and run.tests.passed)):
        return None
    if run.tests is None:
        return Trial(run, None)
    saved = outputs.find(run.outcomes_id)
    return None if saved is None else Trial(run, outcomes.load(saved))


class KeptTrials:
    """Whole runs on commits of the user's branch. They only save time, so any fault in one means running again."""

    def __init__(self, project: Path, outputs: Outputs) -> None:
        self._folder = project_folder(project) / "trials"
        self._outputs = outputs

    def find(self, tree: str, setting: str) -> Trial | None:
        with contextlib.suppress(OSError, ValueError, KeyError, NewerFormat):
            kept = migrated(json.loads((self._folder / f"{tree}-{setting}.json").read_bytes()), "trial", [])
            run = CheckRun.model_validate(kept["run"])
            run.output_id = self._outputs.keep(kept["output"].encode())
            run.outcomes_id = self._outputs.keep(kept["outcomes"].encode()) if run.tests else ""
            return restored(run, self._outputs)
        return None

    def keep(self, run: CheckRun) -> None:
        output, tests = (self._outputs.find(name) or b"" for name in (run.output_id, run.outcomes_id))
        kept = {
            "schema": "tabilet.trial/1",
            "run": run.model_dump(),
            "output": output[-OUTPUT_KEPT:].decode(errors="replace"),
            "outcomes": tests.decode(),
        }
        with contextlib.suppress(OSError):
            write_private(self._folder / f"{run.tree}-{run.setting}.json", json.dumps(kept).encode())
            for old in sorted(self._folder.glob("*.json"), key=lambda path: path.stat().st_mtime)[:-MOST_KEPT]:
                old.unlink()
