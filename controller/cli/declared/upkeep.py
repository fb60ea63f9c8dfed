"""The commands that set up and maintain."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ...views.screen import Screen
from ..options import (
    HERE,
    AsJson,
    BuildFlags,
    EngineSocket,
    ImageName,
    LaunchFlags,
    Project,
    Provider,
    SandboxFlags,
    Shares,
    Yes,
    flag,
    with_flag_groups,
)
from .root import app, audit, examples, images, skills


@app.command(epilog=examples("tabilet setup --provider anthropic --model MODEL"))
@with_flag_groups
def setup(
    project: Project = HERE,
    *,
    image: Annotated[str | None, flag("--image", "IMAGE", "Use this image, pulled if need be; build none")] = None,
    provider: Provider = None,
    model: Annotated[str | None, flag("--model", "NAME", "The model")] = None,
    api_base: Annotated[str | None, flag("--api-base", "URL", "The API's address, ending in /v1")] = None,
    key_variable: Annotated[str | None, flag("--key-variable", "NAME", "The variable that holds your key")] = None,
    check: Annotated[list[str] | None, flag("--check", "NAME=COMMAND", "Save and try a check; NAME= drops one")] = None,
    share: Shares = None,
    build: BuildFlags,
    sandbox: SandboxFlags,
    as_json: AsJson = False,
    fresh: Annotated[bool, Option("--fresh", help="Keep nothing of the saved settings")] = False,
    yes: Yes = False,
    engine_socket: EngineSocket = None,
) -> None:
    """Build the project's image, try its checks, save its settings."""
    from ..commands.repair import setup_with_repairs
    from ..commands.setup import SetupChoices

    models = {"provider": provider, "model": model, "api_base": api_base, "key_variable": key_variable}
    choices = SetupChoices(image, models, check or (), share or (), build, sandbox, fresh)
    setup_with_repairs(project, choices, engine_socket, Screen(as_json=as_json), approved=yes)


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
    from ..commands.doctor import doctor

    doctor(project, image, flags, Screen(as_json=as_json), live=live)


@app.command()
def demo(image: ImageName = None, engine_socket: EngineSocket = None) -> None:
    """Watch a whole horizon with a scripted model."""
    from ..commands.demo import demo

    demo(image, engine_socket)


@app.command()
def gc(
    older_than: Annotated[float, Option(metavar="DAYS", min=0, help="Remove saved output of this age")] = 30,
    max_size: Annotated[int, Option(metavar="MIB", min=0, help="Then remove the oldest, down to this size")] = 1024,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would go")] = False,
    engine_socket: EngineSocket = None,
) -> None:
    """Free the disk space of finished horizons."""
    from ..commands.gc import collect

    collect(older_than, max_size, engine_socket, dry_run=dry_run)


@images.command(epilog=examples("tabilet image build --base python:3.13-slim"))
@with_flag_groups
def build(project: Project = HERE, *, build: BuildFlags, yes: Yes = False, engine_socket: EngineSocket = None) -> None:
    """Build an image that holds the project's dependencies."""
    from ..commands.image import build_image

    build_image(project, build, engine_socket, Screen(), approved=yes)


@skills.command()
def install(to: Annotated[Path | None, flag("--to", "DIR", "Where your agent looks for skills")] = None) -> None:
    """Copy the seven skills, for use in any agent."""
    from ..commands.skills import install

    install(to)


@skills.command()
def verify(to: Annotated[Path | None, flag("--to", "DIR", "Also check the copies in this folder")] = None) -> None:
    """Check the skills against their manifest."""
    from ..commands.skills import verify

    verify(to)


@audit.command()
def enable(project: Project = HERE) -> None:
    """Record horizons in tabilet/audit.sqlite3."""
    from ..commands.audit import audit

    audit(project, enabled=True)


@audit.command()
def disable(project: Project = HERE) -> None:
    """Stop recording, and keep what is there."""
    from ..commands.audit import audit

    audit(project, enabled=False)


@audit.command("status")
def audit_status(project: Project = HERE) -> None:
    """Say whether horizons are recorded."""
    from ..commands.audit import audit

    audit(project, enabled=None)
