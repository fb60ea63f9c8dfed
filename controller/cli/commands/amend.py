"""`tabilet amend` and `tabilet extend-limit`: each shows one change and takes a new `confirm`."""

from pathlib import Path

from ....errors import Exit, Stop
from ....receipts.plan import Dependency
from ....receipts.settings import load_settings
from ...api.options import LaunchOptions
from ...api.stopped import Changes, Revision, StoppedHorizon
from ...views.proposal import reach_of
from ...views.screen import Screen
from ..console import confirmed, controlled
from ..options import AmendFlags, named_commands, split_command


def extend_limit(project: Path, receipt_id: str | None, name: str, value: str, approve: str | None) -> None:
    screen = Screen()
    with controlled(screen) as controls, StoppedHorizon(project, receipt_id, controls=controls) as stopped:
        remark = "What has been used, and the clock since approval, go on counting."
        _offer(screen, stopped, stopped.with_raised_limit(name, value), remark, approve)


def _dependency(spec: str) -> Dependency:
    try:
        return Dependency.parse(spec)
    except ValueError as error:
        fix = "Write it as NAME, NAME@VERSION or 'NAME>=VERSION', with dev: before a package for development."
        raise Stop(Exit.USAGE, f"{spec!r} is not a registry's package and version.", fix) from error


def amend(
    project: Path, receipt_id: str | None, flags: AmendFlags, engine_socket: str | None, approve: str | None
) -> None:
    screen, launch = Screen(), LaunchOptions(engine_socket=engine_socket)
    changes = Changes(
        row=flags.row,
        add_paths=flags.add_path or (),
        remove_paths=flags.remove_path or (),
        no_red=flags.no_red,
        checks=named_commands("--check", flags.check or ()),
        prepare=None if flags.prepare is None else split_command(flags.prepare),
        shares=flags.share or (),
        unshare=flags.unshare or (),
        caches=flags.cache or (),
        image=flags.image,
        dependencies=list(map(_dependency, flags.add_dependency or ())),
        remove_dependencies=flags.remove_dependency or (),
        sandbox=load_settings(project).sandbox if flags.saved_sandbox else None,
    )
    with controlled(screen) as controls, StoppedHorizon(project, receipt_id, launch, controls) as stopped:
        revision = stopped.with_changes(changes)
        reach = reach_of(revision.plan, changes.add_paths, revision.tracked)
        _offer(screen, stopped, revision, reach and f"  ! That {reach}", approve)


def _offer(screen: Screen, stopped: StoppedHorizon, revision: Revision, remark: str, approve: str | None) -> None:
    screen.heading(f"Change to horizon {stopped.receipt.id[:8]}")
    for change in revision.changes:
        screen.show(f"  {change}")
    if remark:
        screen.show(remark, "yellow")
    if confirmed(screen, revision.digest, approve):
        next_command = stopped.approve(revision).next_command or stopped.receipt.command("resume")
        screen.show(f"Done. Next: {next_command}", "bold", wrap=False)
