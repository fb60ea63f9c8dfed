"""Waits for runs, puts them on record, and words their failures for the model."""

from collections.abc import Callable, Sequence

from ...receipts.events import CheckEnded, CheckStarted, Event
from ...receipts.evidence import Phase
from ..text import plural
from ..workspace.workspace import Workspace
from .checker import Checker, Job
from .claim import CheckFailed
from .outcomes import Test
from .telling import command_of, exit_of, failing_tests
from .trial import Trial


class Bench:
    def __init__(
        self, workspace: Workspace, checker: Checker, record: Callable[[Event], None], check_clock: Callable[[], None]
    ) -> None:
        self.workspace = workspace
        self.checker = checker
        self._record = record
        self._check_clock = check_clock
        self._told: set[tuple[str, str, float]] = set()

    def trial(self, job: Job, phase: Phase) -> Trial:
        """Wait for a job, and put it on record if it is not there yet."""
        self._check_clock()
        self.checker.start(job)
        if not (was_done := self.checker.is_done(job)):
            self._record(CheckStarted(name=job.check.name, phase=phase))
        trial = self.checker.wait(job)
        if trial.run.cut_short:
            try:
                self._check_clock()
            except Exception:  # the horizon's clock cut it short, so it says nothing of the work
                self.checker.forget(job)
                self._record(CheckEnded(run=None))
                raise
        run = trial.run.model_copy(
            update={"name": job.check.name, "phase": "prepare" if trial.run.phase == "prepare" else phase}
        )
        if (identity := (run.tree, run.output_id, run.seconds)) not in self._told:
            self._told.add(identity)
            if was_done:
                self._record(CheckStarted(name=job.check.name, phase=phase))
            self._record(CheckEnded(run=run))
        return Trial(run, trial.tests)

    def output(self, trial: Trial, most: int) -> str:
        return self.workspace.preview(self.workspace.outputs.find(trial.run.output_id) or b"", most)

    def failed(self, job: Job, trial: Trial, what: str = "") -> CheckFailed:
        self.checker.forget(job)
        output = self.output(trial, self.workspace.output_chars // 2)
        said = what or f"failed with {exit_of(trial.run)}"
        return CheckFailed(f"{command_of(trial.run)} {said}.\n{output}".rstrip(), trial.run)

    def tests_failed(self, job: Job, trial: Trial, tests: Sequence[Test], remark: str = "") -> CheckFailed:
        self.checker.forget(job)
        heading = f"{command_of(trial.run)}: {plural(len(tests), 'test')} failed{remark}."
        whole = f"[the whole output has output id: {trial.run.output_id}]"
        return CheckFailed(f"{heading}\n\n{failing_tests(tests, self.workspace.output_chars // 2)}\n{whole}", trial.run)
