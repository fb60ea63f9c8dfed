"""The commands that look after Tabilet itself."""

import dataclasses
import json
import shlex
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from ...errors import Exit, not_ready
from .. import api
from ..operations.options import LaunchOptions, PlanOptions
from ..views.screen import Screen
from .console import unwatched
from .conversation import plan_and_run
from .flags import HERE, AsJson, EngineSocket, ImageName, LaunchFlags, Project, flag, with_flag_groups
from .root import app, group

skills, audit = group("skills", "Install the Agent Skills."), group("audit", "Keep an audit database.")


@app.command()
@with_flag_groups
def doctor(
    project: Project = HERE,
    *,
    image: ImageName = None,
    live: Annotated[bool, Option("--live", help="Also send the model two small requests")] = False,
    as_json: AsJson = False,
    flags: LaunchFlags,
) -> None:
    """Check that all is in place, with a fix for each fault."""
    from ..views.setup import show_notice

    screen = Screen(as_json=as_json)
    controls = dataclasses.replace(unwatched(), listeners=[partial(show_notice, screen)])
    findings = api.doctor(project, image, flags.options(), controls, live=live)
    healthy = all(found.ok for found in findings)
    if as_json:
        checks = [{"name": found.name, "ok": found.ok, "detail": found.detail, "mend": found.fix} for found in findings]
        screen.emit({"schema": "tabilet.doctor/1", "ok": healthy, "checks": checks})
    else:
        for found in findings:
            screen.show(f"{'ok  ' if found.ok else 'FAIL'} {found.name}: {found.detail}", "" if found.ok else "red")
            if found.fix:
                screen.show(f"     {found.fix}")
    if not healthy:
        raise SystemExit(Exit.SETUP)


class _Unattended(Screen):
    def choose(self, prompt: str, words: Sequence[str], fix: str = "") -> str:
        self.show("\nThere is no terminal, so the demo confirms its own throwaway project.")
        return "confirm"


@app.command()
def demo(image: ImageName = None, engine_socket: EngineSocket = None) -> None:
    """Watch a whole horizon with a scripted model."""
    from ...install.sample_projects import create_project, load_sample, sample_image
    from ..operations.wiring import engine_of

    screen = Screen() if sys.stdin.isatty() else _Unattended()
    engine = engine_of(LaunchOptions(engine_socket=engine_socket), unwatched())
    image, sample = sample_image(image, engine, screen.note, may_pull=True), load_sample("demo")
    folder = Path(tempfile.mkdtemp(prefix="tabilet-demo-")).resolve()
    project = create_project(folder / "word-count", sample["files"])
    (folder / "script.json").write_text(json.dumps(sample["script"], indent=1))
    screen.show("This is `tabilet do` with a scripted model. The containers, checks and commits are real.", "bold")
    screen.show("Watch the first row: the model skips a test that it broke, and says that all tests pass.")
    screen.show(f"Project: {project}\nRequest: {sample['request']}")
    options = PlanOptions(request=sample["request"], operation="do", image=image)
    launch = LaunchOptions(provider="fake", script=str(folder / "script.json"), engine_socket=engine_socket)
    if plan_and_run(project, options, launch, screen):
        where = shlex.quote(str(project))
        screen.show(f"Also: git -C {where} log --stat\n      tabilet log {where}", wrap=False)


@app.command()
def gc(
    older_than: Annotated[float, Option(metavar="DAYS", min=0, help="Remove saved output of this age")] = 30,
    max_size: Annotated[int, Option(metavar="MIB", min=0, help="Then remove the oldest, down to this size")] = 1024,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would go")] = False,
    engine_socket: EngineSocket = None,
) -> None:
    """Free the disk space of finished horizons."""
    screen, freed = Screen(), api.gc(older_than, max_size, engine_socket, dry_run=dry_run)
    for owner, size in freed.items():
        screen.show(f"{size / 2**20:9.1f} MiB of {owner}")
    total = f"{'Would free' if dry_run else 'Freed'} {freed.total() / 2**20:.1f} MiB"
    screen.show(f"{total}. Open horizons, receipts and journals stay.")


@skills.command()
def install(to: Annotated[Path | None, flag("--to", "DIR", "Where your agent looks for skills")] = None) -> None:
    """Copy the seven skills, for use in any agent."""
    from ...install.bundles import default_folder, install_bundles

    to = to or default_folder()
    Screen().show(f"Installed {', '.join(install_bundles(to))} in {to}.")


@skills.command()
def verify(to: Annotated[Path | None, flag("--to", "DIR", "Also check the copies in this folder")] = None) -> None:
    """Check the skills against their manifest."""
    from ...install.bundles import default_folder, verify_bundles, verify_installed

    screen = Screen()
    screen.show(f"The package's {len(verify_bundles())} skill files match their manifest.")
    if to or default_folder().exists():
        verify_installed(to or default_folder())
        screen.show(f"So do the copies in {to or default_folder()}.")


@audit.command()
def enable(project: Project = HERE) -> None:
    """Record horizons in tabilet/audit.sqlite3."""
    _audit(project, enabled=True)


@audit.command()
def disable(project: Project = HERE) -> None:
    """Stop recording, and keep what is there."""
    _audit(project, enabled=False)


@audit.command("status")
def audit_status(project: Project = HERE) -> None:
    """Say whether horizons are recorded."""
    _audit(project, enabled=None)


def _audit(project: Path, *, enabled: bool | None) -> None:
    from ...receipts.audit import DATABASE, IGNORE_FILE, AuditGap, is_enabled, switch

    if enabled and not (project / ".git").exists():
        raise not_ready(f"{project} is not the top of a Git repository.", "Name the project's root folder.")
    try:
        if enabled is not None:
            switch(project, enabled=enabled)
        Screen().show(f"The audit is {'enabled' if is_enabled(project) else 'disabled'} ({DATABASE}).")
    except AuditGap as gap:
        if enabled is not None:
            raise not_ready(f"Audit gap: {gap}.", "Move that file away, then try again.") from gap
        Screen().show(f"Audit gap: {gap}.")
    if enabled:
        Screen().show(f"{IGNORE_FILE} keeps it out of Git; commit that file when it suits you.")
