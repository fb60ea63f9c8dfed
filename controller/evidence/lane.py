"""One place where checks run, one at a time: a copy of a tree, its caches, and containers that see only those."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path

from ...receipts.plan import Check
from ...sandbox.check_copy import CheckCopy
from ...sandbox.checkout import Survey
from ...sandbox.container import Result
from ...sandbox.mirror import Mirror
from ...sandbox.seams import Containers, Sandbox
from ...sandbox.spec import WORKSPACE, Layout
from ...sandbox.working_copy import WorkingCopy
from ..text import some_of
from . import reports
from .outcomes import Outcomes, Selection
from .runners.runner import Runner


@dataclass(frozen=True)
class Terms:
    """All besides its own command and the tree that a check's result depends on."""

    shares: tuple[str, ...] = ()
    caches: tuple[str, ...] = ()
    prepare: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ran:
    result: Result
    outcomes: Outcomes | None = None
    # True where `prepare` failed, so that the check itself never started.
    unprepared: bool = False


class Lane:
    def __init__(self, folder: Path, source: WorkingCopy, sandbox: Sandbox, terms: Terms, hooks: Path) -> None:
        self._copy = CheckCopy(folder, source)
        self._terms = terms
        self._reports = folder / "reports"
        self._reports.mkdir()
        layout = Layout(
            self._copy.root,
            self._copy.git_view,
            folder,
            source.repository.root,
            terms.shares,
            terms.caches,
            readable={f"{WORKSPACE}/.git/objects": source.git_dir / "objects", reports.HOOKS_MOUNT: hooks},
            writable={reports.REPORTS_MOUNT: self._reports},
        )
        self._layout = layout = sandbox.complete(layout)
        self._copy.furnish(layout.mount_points, layout.installed)
        self._sandbox = sandbox
        self._last_run_on = ""
        self._caches = {name: layout.cache_folder(name) for name in terms.caches}
        self._mirrors = {name: Mirror(folder) for name, folder in self._caches.items()}
        self._containers: Containers | None = None

    def hold(self, tree: str, head: str) -> None:
        self._copy.hold(tree, head)
        self._tree = tree
        if self._copy.restore_mount_points() or not self._containers:
            self._reopen()

    def _reopen(self) -> None:
        """Each run gets fresh services, and sees nothing that an earlier one wrote to what is installed."""
        if self._containers:
            self._containers.wait_for_stop()
            self._containers.close()
        self._containers = self._sandbox.open(self._layout)

    def load_caches(self, seed: Path) -> None:
        """Every run starts from what the approved commit's run left, or from nothing."""
        for number, mirror in enumerate(self._mirrors.values()):
            mirror.restore(seed / str(number) if seed.exists() else None)

    def save_caches(self, seed: Path) -> None:
        draft = seed.with_name(f"{seed.name}-{self._copy.folder.name}")
        for number, folder in enumerate(self._caches.values()):
            (draft / str(number)).mkdir(parents=True, exist_ok=True)
            Mirror(draft / str(number)).restore(folder)
        if not seed.exists():
            draft.rename(seed)

    def run(self, check: Check, selection: Selection | None, seconds: float, cancel: threading.Event) -> Ran:
        Mirror(self._reports).restore(None)
        self._copy.mark_used()
        try:
            return self._prepare_and_run(check, selection, seconds, cancel)
        finally:
            self._reopen()

    def _prepare_and_run(
        self, check: Check, selection: Selection | None, seconds: float, cancel: threading.Event
    ) -> Ran:
        if self._terms.prepare:
            prepared, survey = self._command(list(self._terms.prepare), seconds, cancel)
            if survey.untracked and not prepared.status:
                prepared = _spoilt(prepared, f"it made files that Git does not ignore: {some_of(survey.untracked)}")
            if prepared.status:
                return Ran(prepared, unprepared=True)
        result, survey = self._command(reports.launch_command(check, selection), seconds, cancel)
        ran = self._with_report(check, result, survey)
        self._copy.tidy(survey)
        return ran

    def _command(self, argv: list[str], seconds: float, cancel: threading.Event) -> tuple[Result, Survey]:
        assert self._containers, "hold comes first"
        changes = self._copy.git.changes(self._last_run_on, self._tree) if self._last_run_on else []
        self._last_run_on = self._tree
        result = self._containers.run(argv, seconds, verified=True, cancel=cancel, written=[c.path for c in changes])
        survey = self._copy.survey_by_force()
        if survey.modified:
            why = f"it changed tracked files, so it did not verify this tree: {some_of(survey.modified)}"
            result = _spoilt(result, why)
        return result, survey

    def _with_report(self, check: Check, result: Result, survey: Survey) -> Ran:
        made = {name.removesuffix("/"): self._copy.root / name for name in survey.untracked + survey.ignored}
        in_tree = reports.reports_in_tree(check, self._copy.root, made | self._caches)
        outcomes = None
        try:
            if not result.cut_short:
                hooked: dict[Path, Runner] = {} if check.report else reports.reports_of_hooks(self._reports)
                outcomes = reports.read_reports(hooked | in_tree)
            if check.report and outcomes is None:
                raise ValueError(f"no file matches {check.report}")
        except ValueError as error:
            result = replace(
                result, status=result.status or 1, cause=result.cause or f"it left no usable report: {error}"
            )
        if not result.status and reports.hides_a_failure(result.output, outcomes):
            result = replace(result, status=1, cause="its output tells of failed tests that are in no report")
        for path in in_tree:  # in a cache, they would pass for the next run's
            path.unlink()
        return Ran(result, outcomes)

    def close(self) -> None:
        if self._containers:
            self._containers.close()


def _spoilt(result: Result, why: str) -> Result:
    """Like a run that was cut short, it proves nothing either way."""
    return replace(result, status=result.status or 1, cause=result.cause or why, cut_short=True)
