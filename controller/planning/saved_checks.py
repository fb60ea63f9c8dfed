"""Runs the checks that the user saved while the planner works, and tells it how they fare."""

import shlex
from collections.abc import Sequence

from ...receipts.plan import Check
from ..evidence.checker import Checker, Job
from ..evidence.telling import result_of_run
from ..text import bullets, some_of


class SavedChecks:
    def __init__(self, checker: Checker, checks: Sequence[Check], tree: str, commit: str) -> None:
        self._checker = checker
        self._tree = tree
        self._commit = commit
        self._jobs = [Job(check, tree, commit, trusted=True) for check in checks]
        self._untold = list(self._jobs)
        for job in self._jobs:
            checker.start(job)

    def warm_up(self) -> None:
        """Whatever checks the plan names will first run on this tree."""
        self._checker.warm_up(self._tree, self._commit)

    def _line(self, job: Job) -> str:
        line = f"`{job.check.name}`: `{shlex.join(job.check.argv)}`" + (f" in {job.check.cwd}" if job.check.cwd else "")
        if not self._checker.is_done(job):
            return line
        self._untold = [other for other in self._untold if other is not job]
        trial = self._checker.wait(job)
        failing = f" Failing: {some_of([test.id for test in trial.failures])}." if trial.failures else ""
        advice = "" if trial.can_run else " It would stop the work before the first row: give `checks` without it."
        return f"{line}. Today: {result_of_run(trial.run)}, in {trial.run.seconds:.0f} s.{failing}{advice}"

    def overview(self) -> str:
        return bullets(map(self._line, self._jobs)) or "None, so give `checks`."

    def news(self) -> str:
        ended = [job for job in self._untold if self._checker.is_done(job)]
        return f"Meanwhile the host ran the saved checks:\n{bullets(map(self._line, ended))}" if ended else ""

    def keep_results(self) -> None:
        self._checker.keep(self._checker.wait(job).run for job in self._jobs if self._checker.is_done(job))
