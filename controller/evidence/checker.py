"""Runs checks on exact trees, side by side and in the background, and never runs one twice for the same answer."""

import hashlib
import math
import tempfile
import threading
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from queue import Empty, LifoQueue

from ...errors import interrupted
from ...receipts.evidence import CheckRun, Phase
from ...receipts.outputs import Outputs
from ...receipts.plan import Check
from ...sandbox.containers.container import Result
from ...sandbox.containers.sandbox import Sandbox
from ...sandbox.files import remove
from ...sandbox.git.checkout import Survey
from ...sandbox.git.working_copy import WorkingCopy
from ..background import result_of
from ..text import some_of
from .check_copy import CheckCopy, Terms
from .outcomes import Selection
from .reports import Reported, install_hooks, launch_command, reports_in_tree, with_outcomes
from .trial import Trial, is_worth_reusing, keep_trial, kept_trial, restored, trial_of


class Attempt(Enum):
    """Tells apart runs that are repeated on purpose."""

    FIRST = auto()
    SECOND = auto()
    THIRD = auto()
    # After a test has failed: that test alone, and then the whole check again.
    FAILURES_ALONE = auto()
    WHOLE_AGAIN = auto()


@dataclass(frozen=True)
class Job:
    check: Check
    tree: str
    # The commit that Git in the container takes for HEAD.
    head: str
    selection: Selection | None = None
    attempt: Attempt = Attempt.FIRST
    # True for a tree that no model has touched. Only such a run's caches are kept.
    trusted: bool = False
    # For a run that is made only to judge a tree: that tree.
    serves: str = ""


class Watcher:
    """Hears of the runs that count, and may limit their time. This one does neither."""

    def seconds_left(self) -> float:
        return math.inf

    def check_clock(self) -> None:
        """Raises a stop once the time is up."""

    def started(self, name: str, phase: Phase) -> None:
        pass

    def ended(self, run: CheckRun | None) -> None:
        """None where the clock cut the run short."""


@dataclass(frozen=True)
class _Started:
    trial: Future[Trial]
    cancel: threading.Event = field(default_factory=threading.Event)
    serves: str = ""


class Checker:
    """Its methods are for one thread. Each run has a thread of its own, and takes a copy from a queue."""

    def __init__(
        self, sandbox: Sandbox, source: WorkingCopy, terms: Terms, seconds: int, output_chars: int = 24_000
    ) -> None:
        self.source = source
        self.terms = terms
        self.seconds = seconds
        self.output_chars = output_chars
        self.outputs = Outputs(source.folder)
        self.watcher = Watcher()
        self._sandbox = sandbox
        self._recorded: dict[tuple[str, str], CheckRun] = {}
        self._started: dict[tuple[str, str, Selection | None, Attempt], _Started] = {}
        self._told: set[tuple[str, str, float]] = set()
        self._threads = ThreadPoolExecutor(max(3, min(sandbox.terms.cpus, sandbox.engine.cpus)))
        self._idle = LifoQueue[CheckCopy]()
        self._copies_asked_for = 0
        self._folder = source.folder / "checks"
        remove(self._folder)
        self._hooks_digest = install_hooks(self._folder / "hooks")

    def setting(self, check: Check) -> str:
        """A digest of all that a result depends on, besides the tree."""
        sandbox = self._sandbox
        parts = (sandbox.image.id, sandbox.terms, self.terms, self._hooks_digest, check.argv, check.cwd, check.report)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    def job_on(self, commit: str, check: Check, *, trusted: bool = False) -> Job:
        return Job(check, self.source.git.tree_id(commit), commit, trusted=trusted)

    def recall(self, runs: Iterable[CheckRun]) -> None:
        """Take an earlier launch's runs as evidence for their trees."""
        self._recorded |= {(run.tree, run.setting): run for run in runs if not run.partial}

    def in_other_settings(self, job: Job) -> list[Trial]:
        """The recorded runs of this check on this tree, from before its image or command changed."""
        runs = (run for run in self._recorded.values() if (run.tree, run.name) == (job.tree, job.check.name))
        trials = (restored(run, self.outputs) for run in runs if run.setting != self.setting(job.check))
        return list(filter(None, trials))

    def keep(self, runs: Iterable[CheckRun]) -> None:
        """Save whole runs for later commands, unless they rest on shared folders, which can change unseen."""
        for run in runs:
            if is_worth_reusing(run) and not self.terms.shares:
                keep_trial(self.source.repository.root, run, self.outputs)

    def _key(self, job: Job) -> tuple[str, str, Selection | None, Attempt]:
        return job.tree, self.setting(job.check), job.selection, job.attempt

    def _earlier(self, job: Job) -> Trial | None:
        setting = self.setting(job.check)
        if job.selection or job.attempt != Attempt.FIRST:
            return None
        if recorded := self._recorded.get((job.tree, setting)):
            return restored(recorded, self.outputs)
        if job.trusted and not self.terms.caches:  # with caches, the run is also what fills them
            return kept_trial(self.source.repository.root, job.tree, setting, self.outputs)
        return None

    def start(self, job: Job) -> None:
        if self._key(job) in self._started:
            return
        if earlier := self._earlier(job):
            self.set_answer(job, earlier)
            return
        cancel = threading.Event()
        self._started[self._key(job)] = _Started(self._threads.submit(self._run, job, cancel), cancel, job.serves)
        running = sum(not started.trial.done() for started in self._started.values())
        self._copies_asked_for = max(self._copies_asked_for, running)

    def warm_up(self, tree: str, head: str, copies: int = 1) -> None:
        """Have this many copies ahead of need: a new one takes a checkout and a container's start."""

        def check_out() -> None:
            (copy := self._new_copy()).hold(tree, head)
            self._idle.put(copy)

        while self._copies_asked_for < copies:
            self._copies_asked_for += 1
            self._threads.submit(check_out)

    def set_answer(self, job: Job, trial: Trial) -> None:
        started = self._started[self._key(job)] = _Started(Future())
        started.trial.set_result(trial)

    def finished(self, job: Job) -> Trial | None:
        """Its answer, if that is known without waiting."""
        started = self._started.get(self._key(job))
        return started.trial.result() if started and started.trial.done() and not started.trial.exception() else None

    def wait(self, job: Job) -> Trial:
        self.start(job)
        try:
            return result_of(self._started[self._key(job)].trial, self._sandbox.engine.cancel)
        except Exception:
            self.forget(job)
            raise

    def on_record(self, job: Job, phase: Phase) -> Trial:
        """Wait for a job that counts as evidence, and tell the watcher of it once."""
        self.watcher.check_clock()
        self.start(job)
        if not (was_finished := self.finished(job)):
            self.watcher.started(job.check.name, phase)
        trial = self.wait(job)
        if trial.run.cut_short and self.watcher.seconds_left() <= 0:  # it says nothing of the work
            self.forget(job)
            self.watcher.ended(None)
            self.watcher.check_clock()
        named = {"name": job.check.name, "phase": "prepare" if trial.run.phase == "prepare" else phase}
        run = trial.run.model_copy(update=named)
        if (identity := (run.tree, run.output_id, run.seconds)) not in self._told:
            self._told.add(identity)
            if was_finished:
                self.watcher.started(job.check.name, phase)
            self.watcher.ended(run)
        return Trial(run, trial.tests)

    def forget(self, job: Job) -> None:
        self._recorded.pop((job.tree, self.setting(job.check)), None)
        if started := self._started.pop(self._key(job), None):
            started.cancel.set()

    def keep_only(self, trees: Collection[str]) -> None:
        """Stop and forget the runs that are neither on these trees nor for them."""
        for key, started in list(self._started.items()):
            if key[0] not in trees and started.serves not in trees:
                self._started.pop(key).cancel.set()

    def stop_side_runs(self) -> None:
        for key in [key for key, started in self._started.items() if started.serves]:
            self._started.pop(key).cancel.set()

    def close(self) -> None:
        self.keep_only(())
        self._threads.shutdown(cancel_futures=True)
        while not self._idle.empty():
            self._idle.get().close()

    # The rest runs on the threads.

    def _new_copy(self) -> CheckCopy:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        return CheckCopy(folder, self.source, self._sandbox, self.terms, self._folder / "hooks")

    def _run(self, job: Job, cancel: threading.Event) -> Trial:
        if cancel.is_set():
            raise interrupted()
        try:
            copy = self._idle.get_nowait()
        except Empty:
            copy = self._new_copy()
        try:
            return self._run_in(copy, job, cancel)
        finally:
            self._idle.put(copy)

    def _run_in(self, copy: CheckCopy, job: Job, cancel: threading.Event) -> Trial:
        check, seed = job.check, self.source.folder / "seeds" / self.setting(job.check)
        seconds = min(check.seconds or self.seconds, self.watcher.seconds_left())
        containers = copy.hold(job.tree, job.head)
        copy.begin_run(seed)

        def command(argv: Sequence[str]) -> tuple[Result, Survey]:
            result = containers.run(argv, seconds, verified=True, cancel=cancel, written=copy.written)
            if modified := (survey := copy.survey_by_force()).modified:
                result = _spoilt(
                    result, f"it changed tracked files, so it did not verify this tree: {some_of(modified)}"
                )
            return result, survey

        try:
            if self.terms.prepare:
                prepared, survey = command(self.terms.prepare)
                if survey.untracked and not prepared.status:
                    prepared = _spoilt(prepared, f"it made files that Git does not ignore: {some_of(survey.untracked)}")
                if prepared.status:
                    return self._trial(job, "prepare", Reported(prepared, None, False))
            result, survey = command(launch_command(check, job.selection))
        finally:
            copy.renew_containers()
        made = {name.removesuffix("/"): copy.root / name for name in survey.untracked + survey.ignored}
        reported = with_outcomes(check, result, copy.reports, reports_in_tree(check, copy.root, made | copy.caches))
        copy.tidy(survey)
        if job.trusted and copy.caches and not (result.cut_short or seed.exists()):
            copy.save_caches(seed)
        return self._trial(job, "green", reported)

    def _trial(self, job: Job, phase: Phase, reported: Reported) -> Trial:
        result = reported.result
        run = CheckRun(
            name=job.check.name,
            argv=list(self.terms.prepare) if phase == "prepare" else job.check.argv,
            phase=phase,
            tree=job.tree,
            setting=self.setting(job.check),
            status=result.status,
            cause=result.cause,
            seconds=round(result.seconds, 3),
            output_id=self.outputs.keep(result.output),
            cut_short=result.cut_short,
            partial=job.selection is not None,
            only_tests_failed=reported.only_tests_failed,
        )
        return trial_of(run, reported.tests, self.outputs)


def _spoilt(result: Result, why: str) -> Result:
    """Like a run that was cut short, it proves nothing either way."""
    return replace(result, status=result.status or 1, cause=result.cause or why, cut_short=True)
