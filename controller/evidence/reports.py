"""Gets test runners in a container to report each test, and reads what they wrote as untrusted input."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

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
            tests += runner.read(path.read_bytes())
        except (OSError, *MALFORMED) as error:
            raise ValueError(str(error) if runner.suffix else f"{path.name}: {error}") from error
    return by_id(tests) if reports else None


def hides_a_failure(output: bytes, outcomes: Outcomes | None) -> bool:
    told = any(runner.failure_sign and runner.failure_sign in output for runner in RUNNERS)
    return told and not any(test.fails for test in (outcomes or {}).values())


def selection_of(sources: Mapping[str, str], tests: Iterable[Test] = ()) -> Selection | None:
    """The tests in these files, given with their text, and these tests. None means too many to name."""
    chosen: Sequence[Test] = list(tests)
    files = {*sources, *(test.file for test in chosen if test.file)}
    names = {name for path, text in sources.items() for runner in RUNNERS for name in runner.names_in(path, text)}
    names |= {test.short_name for test in chosen}
    return Selection(tuple(sorted(files)), tuple(sorted(names))) if len(files) <= 200 and len(names) <= 1000 else None


def with_outcomes(
    check: Check, result: Result, hooked: Path, in_tree: Mapping[Path, Runner]
) -> tuple[Result, Outcomes | None]:
    """A run fails if its report is missing or unusable. `hooked` is the folder in which the hooks wrote."""
    outcomes = None
    try:
        if not result.cut_short:
            outcomes = read_reports({**({} if check.report else reports_of_hooks(hooked)), **in_tree})
        if check.report and outcomes is None:
            raise ValueError(f"no file matches {check.report}")
    except ValueError as error:
        result = replace(result, status=result.status or 1, cause=result.cause or f"it left no usable report: {error}")
    if not result.status and hides_a_failure(result.output, outcomes):
        result = replace(result, status=1, cause="its output tells of failed tests that are in no report")
    for path in in_tree:  # in a cache, they would pass for the next run's
        path.unlink()
    return result, outcomes
