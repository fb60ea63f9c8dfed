"""Runs checks on exact trees, side by side and in the background, and never runs one twice for the same answer."""

import hashlib
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...errors import interrupted
from ...receipts.evidence import CheckRun
from ...receipts.plan import Check
from ...sandbox.hazards import remove
from ..background import result_of
from ..workspace.workspace import Workspace
from . import outcomes
from .lane import Lane, Ran, Terms
from .outcomes import Outcomes, Selection
from .reports import hook_files
from .trial import KeptTrials, Trial, restored

Key = tuple[str, str, Selection | None, int]


@dataclass(frozen=True)
class Job:
    check: Check
    tree: str
    # The commit that Git in the container takes for HEAD.
    head: str
    selection: Selection | None = None
    # Tells apart runs that are repeated on purpose.
    attempt: int = 0
    # True for a tree that no model has touched. Only such a run's caches are kept.
    trusted: bool = False


@dataclass(frozen=True)
class _Started:
    trial: Future[Trial]
    cancel: threading.Event = field(default_factory=threading.Event)


class Checker:
    """Its methods are for one thread. The runs have threads of their own, each with a lane."""

    def __init__(self, workspace: Workspace, terms: Terms, default_seconds: int) -> None:
        self.terms = terms
        self.default_seconds = default_seconds
        # Every run is cut short when the horizon's time is up.
        self.seconds_left: Callable[[], float] = lambda: math.inf
        self._workspace = workspace
        self.sandbox = workspace.sandbox
        self._hooks = hook_files()
        self._hooks_digest = hashlib.sha256(b"".join(self._hooks.values())).hexdigest()
        self._kept = KeptTrials(workspace.objects.repository.root, workspace.outputs)
        self._recorded: dict[tuple[str, str], CheckRun] = {}
        self._started: dict[Key, _Started] = {}
        self._threads = ThreadPoolExecutor(max(3, workspace.sandbox.cpus))
        self._lock = threading.Lock()
        self._lanes: list[Lane] = []
        self._free: list[Lane] = []
        self._lanes_made = 0
        self._lanes_warmed = 0

    def setting(self, check: Check) -> str:
        """A digest of all that a result depends on, besides the tree."""
        sandbox = self._workspace.sandbox
        parts = (sandbox.image_id, sandbox.terms, self.terms, self._hooks_digest, check.argv, check.cwd, check.report)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    def recall(self, runs: Iterable[CheckRun]) -> None:
        """Take an earlier launch's runs as evidence for their trees."""
        self._recorded |= {(run.tree, run.setting): run for run in runs if not run.partial}

    def keep(self, runs: Iterable[CheckRun]) -> None:
        """Save whole runs for later horizons, unless they rest on shared folders, which can change unseen."""
        for run in runs:
            if not (self.terms.shares or run.partial) and (run.passed or (run.tests and run.tests.passed)):
                self._kept.keep(run)

    def _key(self, job: Job) -> Key:
        return job.tree, self.setting(job.check), job.selection, job.attempt

    def _earlier(self, job: Job) -> Trial | None:
        setting = self.setting(job.check)
        if job.selection or job.attempt:
            return None
        if recorded := self._recorded.get((job.tree, setting)):
            return restored(recorded, self._workspace.outputs)
        # With caches, the run is also what fills them.
        return self._kept.find(job.tree, setting) if job.trusted and not self.terms.caches else None

    def start(self, job: Job) -> None:
        if self._key(job) in self._started:
            return
        if earlier := self._earlier(job):
            self.settle(job, earlier)
        else:
            cancel = threading.Event()
            self._started[self._key(job)] = _Started(self._threads.submit(self._run, job, cancel), cancel)

    def settle(self, job: Job, trial: Trial) -> None:
        """Make this the job's answer from now on."""
        started = self._started[self._key(job)] = _Started(Future())
        started.trial.set_result(trial)

    def took(self, job: Job) -> float | None:
        """The seconds that a job took, if that is known without waiting."""
        started = self._started.get(self._key(job))
        if started and started.trial.done() and not started.trial.exception():
            return started.trial.result().run.seconds
        return None

    def is_done(self, job: Job) -> bool:
        return self.took(job) is not None

    def wait(self, job: Job) -> Trial:
        self.start(job)
        try:
            return result_of(self._started[self._key(job)].trial, self._workspace.cancel)
        except Exception:
            self.forget(job)
            raise

    def forget(self, job: Job) -> None:
        self._recorded.pop((job.tree, self.setting(job.check)), None)
        if started := self._started.pop(self._key(job), None):
            started.cancel.set()

    def keep_only(self, trees: Iterable[str]) -> None:
        """Stop and forget the runs on all other trees."""
        wanted = set(trees)
        for key in [key for key in self._started if key[0] not in wanted]:
            self._started.pop(key).cancel.set()

    def warm_up(self, tree: str, head: str, lanes: int = 1) -> None:
        """Have this many lanes ahead of need: a new one takes a checkout and a container's start."""

        def check_out() -> None:
            with self._lane(new=True) as lane:
                lane.hold(tree, head)

        running = sum(not started.trial.done() for started in self._started.values())
        for _ in range(lanes - max(self._lanes_made, self._lanes_warmed, running)):
            self._threads.submit(check_out)
        self._lanes_warmed = max(self._lanes_warmed, lanes)

    @contextmanager
    def _lane(self, *, new: bool = False) -> Iterator[Lane]:
        folder = self._workspace.folder / "checks"
        with self._lock:
            if not self._lanes_made:
                remove(folder)
                for name, data in self._hooks.items():
                    (folder / "hooks" / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / "hooks" / name).write_bytes(data)
                    (folder / "hooks" / name).chmod(0o700)
            lane = self._free.pop() if self._free and not new else None
            if not lane:
                self._lanes_made += 1
            number = self._lanes_made
        if not lane:
            lane = Lane(
                folder / str(number), self._workspace.objects, self._workspace.sandbox, self.terms, folder / "hooks"
            )
            self._lanes.append(lane)
        try:
            yield lane
        finally:
            self._free.append(lane)

    def _run(self, job: Job, cancel: threading.Event) -> Trial:
        if cancel.is_set():
            raise interrupted()
        seed = self._workspace.folder / "seeds" / self.setting(job.check)
        with self._lane() as lane:
            lane.hold(job.tree, job.head)
            lane.load_caches(seed)
            seconds = min(job.check.seconds or self.default_seconds, self.seconds_left())
            ran = lane.run(job.check, job.selection, seconds, cancel)
            if job.trusted and self.terms.caches and not (ran.result.cut_short or seed.exists()):
                lane.save_caches(seed)
        return self._trial(job, ran)

    def _trial(self, job: Job, ran: Ran) -> Trial:
        run = CheckRun(
            name=job.check.name,
            argv=list(self.terms.prepare) if ran.unprepared else job.check.argv,
            phase="prepare" if ran.unprepared else "green",
            tree=job.tree,
            setting=self.setting(job.check),
            status=ran.result.status,
            cause=ran.result.cause,
            seconds=round(ran.result.seconds, 3),
            output_id=self._workspace.outputs.keep(ran.result.output),
            cut_short=ran.result.cut_short,
            partial=job.selection is not None,
        )
        return self.with_outcomes(run, ran.outcomes)

    def with_outcomes(self, run: CheckRun, tests: Outcomes | None) -> Trial:
        if tests is None:
            return Trial(run, None)
        saved = self._workspace.outputs.keep(outcomes.dump(tests))
        return Trial(run.model_copy(update={"tests": outcomes.counts(tests), "outcomes_id": saved}), tests)

    def close(self) -> None:
        self.keep_only(())
        self._threads.shutdown(cancel_futures=True)
        for lane in self._lanes:
            lane.close()
