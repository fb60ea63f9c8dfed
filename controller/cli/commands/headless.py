"""`tabilet plan` and `tabilet run`: the two halves of `chat`, for CI."""

import shlex
from pathlib import Path

from ...api import running
from ...api.options import LaunchOptions, PlanOptions
from ...api.planning import Planning
from ...named_files import check_out
from ...views.screen import Screen
from ..console import conclude, controlled
from .chat import propose


def plan(project: Path, out: Path, options: PlanOptions, launch: LaunchOptions, screen: Screen) -> None:
    check_out(out, "plan", b'"tabilet.plan/')
    with controlled(screen) as controls, Planning(project, options, launch, controls, own_files=[out]) as planning:
        proposed = propose(screen, planning)
    proposed.save(out)
    command = ["tabilet", "run", str(project), "--plan", str(out), "--approve", proposed.digest]
    screen.show(
        f"Next: {shlex.join([*command, '--allow-dirty'] if options.allow_dirty else command)}", "bold", wrap=False
    )
    if screen.as_json:
        screen.emit(
            {"event": "planned", "digest": proposed.digest, "plan": str(out), "image_id": proposed.plan.image_id}
        )


def run(project: Path, path: Path, digest: str, launch: LaunchOptions, screen: Screen, *, allow_dirty: bool) -> None:
    saved = running.load_plan(path)
    with controlled(screen) as controls:
        outcome = running.run(project, saved, digest, launch, controls, allow_dirty=allow_dirty, own_files=[path])
    conclude(screen, outcome, launch)
