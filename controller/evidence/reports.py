"""Gets test runners in a container to report each test, and reads what they wrote as untrusted input."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...globs import covers
from ...receipts.plan import Check
from ...sandbox.containers.container import Result
from ...sandbox.files import WORKSPACE
from .outcomes import Outcomes, Selection, Test, by_id
from .runners import RUNNERS
from .runners.junit import read_junit
from .runners.runner import Runner

HOOKS = Path(__file__).with_name("hooks")
HOOKS_MOUNT = "/tabilet/hooks"
REPORTS_MOUNT = "/tabilet/reports"
REPORT_BYTES = 128 << 20
MOST_REPORTS = 20_000
# A shell's statuses for a program that it could not start.
NOT_STARTED = (126, 127)
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


def install_hooks(folder: Path) -> str:
    """Write all that containers find under HOOKS_MOUNT, and return its digest."""
    sources = (path for path in sorted(HOOKS.rglob("*")) if path.suffix in (".sh", ".py", ".cjs"))
    files = {path.relative_to(HOOKS).as_posix(): path.read_bytes() for path in sources}
    for runner in RUNNERS:
        for program in runner.programs:
            files[f"bin/{program}/{program}"] = b"#!/bin/sh\n" + files["stand-in.sh"] + files[runner.script]
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        (folder / name).chmod(0o700)
    return hashlib.sha256(b"".join(files.values())).hexdigest()


def launch_command(check: Check, selection: Selection | None) -> list[str]:
    variables: dict[str, str] = {}
    if selection:
        variables["TABILET_FILES"] = "\n".join(f"{WORKSPACE}/{path}" for path in selection.files)
        for runner in RUNNERS:
            variables |= runner.variables(selection)
    settings = [f"{name}={value}" for name, value in variables.items()]
    return ["/usr/bin/env", *settings, "/bin/sh", f"{HOOKS_MOUNT}/launch.sh", check.cwd, *check.argv]


def reports_in_tree(check: Check, root: Path, made: Mapping[str, Path]) -> dict[Path, Runner]:
    """Among the files and folders that a run `made`, by their names in the project, those that are reports."""
    runners = [Runner(read_junit, report_globs=(check.report,))] if check.report else RUNNERS
    wanted = [r for r in runners if check.report or any((root / check.cwd / name).exists() for name in r.project_files)]
    found = {}
    for name, path in _files_below(made) if wanted else ():
        if runner := next((runner for runner in wanted if covers(runner.report_globs, name)), None):
            found[path] = runner
    return found


def _files_below(places: Mapping[str, Path]) -> Iterator[tuple[str, Path]]:
    for name, top in places.items():
        if top.is_symlink() or not top.is_dir():
            yield name, top
            continue
        for folder, inner, names in os.walk(top):
            inner[:] = [child for child in inner if child != "node_modules"]
            for path in (Path(folder, child) for child in names if child.endswith(".xml")):
                yield f"{name}/{path.relative_to(top).as_posix()}", path


def reports_of_hooks(folder: Path) -> dict[Path, Runner]:
    """Raises ValueError if a runner began and never finished."""
    by_suffix = {f".{runner.suffix}": runner for runner in RUNNERS if runner.suffix}
    paths = sorted(
        (path for path in folder.iterdir() if path.suffix in by_suffix), key=lambda path: path.name.zfill(60)
    )
    if unfinished := [path for path in paths if not os.path.lexists(f"{path}.done")]:
        raise ValueError(f"the {unfinished[0].suffix[1:]} test runner ended before its report did")
    return {path: by_suffix[path.suffix] for path in paths}


def _was_excused(report: Path) -> bool:
    """Whether its hook made a runner that failed exit 0."""
    done = Path(f"{report}.done")
    return os.path.lexists(done) and done.lstat().st_size > 0


def read_reports(reports: Mapping[Path, Runner]) -> Outcomes | None:
    """None if there are none. Raises ValueError if one cannot be read, since it could hold any failure."""
    if len(reports) > MOST_REPORTS:
        raise ValueError(f"there are more than {MOST_REPORTS:,} reports")
    tests: list[Test] = []
    room = REPORT_BYTES
    for path, runner in reports.items():
        found = path.lstat()
        if not stat.S_ISREG(found.st_mode) or (room := room - found.st_size) < 0:
            raise ValueError(f"{path.name} is not a plain file, or the reports are over {REPORT_BYTES >> 20} MiB")
        try:
            tests += (own := list(runner.read(path.read_bytes())))
            if _was_excused(path) and not any(test.fails for test in own):
                raise ValueError(f"the {runner.suffix} test runner failed, and its report does not say why")
        except (OSError, *MALFORMED) as error:
            raise ValueError(str(error) if runner.suffix else f"{path.name}: {error}") from error
    return by_id(tests) if reports else None


def selection_of(sources: Mapping[str, str], tests: Iterable[Test] = ()) -> Selection | None:
    """The tests in these files, given with their text, and these tests. None means that they cannot be named."""
    chosen: Sequence[Test] = list(tests)
    files = {*sources, *(test.file for test in chosen if test.file)}
    in_files = [runner.names_in(path, text) for path, text in sources.items() for runner in RUNNERS]
    names = {name for found in in_files for name in found or ()} | {test.short_name for test in chosen}
    if None in in_files or len(files) > 200 or len(names) > 1000:
        return None
    return Selection(tuple(sorted(files)), tuple(sorted(names)))


class Reported(NamedTuple):
    result: Result
    tests: Outcomes | None
    # True where tests failed, and no other step of the command did.
    only_tests_failed: bool


def with_outcomes(check: Check, result: Result, hooked: Path, in_tree: Mapping[Path, Runner]) -> Reported:
    """A run fails if its report is missing or unusable. `hooked` is the folder in which the hooks wrote."""
    outcomes, of_hooks = None, None
    try:
        if not result.cut_short:
            of_hooks = read_reports(reports_of_hooks(hooked))
            outcomes = read_reports(in_tree)
        if check.report and outcomes is None:
            raise ValueError(f"no file matches {check.report}")
        if of_hooks is not None and not (check.report and _fails(outcomes) >= _fails(of_hooks)):
            outcomes = by_id([*of_hooks.values(), *(outcomes or {}).values()]) if outcomes else of_hooks
    except ValueError as error:
        result = replace(result, status=result.status or 1, cause=result.cause or f"it left no usable report: {error}")
    signs = (runner.failure_sign for runner in RUNNERS if runner.failure_sign)
    if not result.status and not _fails(outcomes) and any(sign in result.output for sign in signs):
        result = replace(result, status=1, cause="its output tells of failed tests that are in no report")
    for path in in_tree:  # in a cache, they would pass for the next run's
        path.unlink()
    # With a runner that no hook reaches, the failures are all that there is to explain the status.
    is_beyond_hooks = bool(check.report) and of_hooks is None and result.status not in NOT_STARTED
    if _fails(outcomes) and (not result.status or is_beyond_hooks):
        return Reported(replace(result, status=result.status or 1), outcomes, True)
    return Reported(result, outcomes, False)


def _fails(outcomes: Outcomes | None) -> bool:
    return any(test.fails for test in (outcomes or {}).values())
