"""`tabilet reference`: the MCP servers that a project's models may ask."""

import threading
from pathlib import Path
from urllib.parse import urlsplit

from ....errors import Exit, Refusal, Stop
from ....receipts.plan import ReferenceServer
from ....receipts.record import explain
from ....receipts.settings import load_settings, save_settings
from ...references import list_tools
from ...text import one_line, some_of
from ...views.proposal import show_reference
from ...views.screen import Screen
from ..options import ReferenceFlags, split_command


def _server(name: str, flags: ReferenceFlags) -> ReferenceServer:
    address = urlsplit(flags.url or "")
    if bool(flags.command) == bool(flags.url) or address.username or address.query:
        raise Stop(
            Exit.USAGE, "Give `--command`, or a `--url` with no credential or query.", "Name a token with `--variable`."
        )
    given = {
        "command": split_command(flags.command or ""),
        "address": flags.url or "",
        "variables": flags.variable or [],
    }
    terms = {
        "roles": flags.role or ["plan", "row", "fix"],
        "max_calls": flags.max_calls,
        "retain_tool": flags.retain or "",
    }
    if not all(variable.isidentifier() for variable in flags.variable or ()):
        raise Stop(Exit.USAGE, "--variable takes a variable's name, never its value.", "Give one like MY_TOKEN.")
    try:
        return ReferenceServer.model_validate({"name": name} | given | terms)
    except ValueError as error:
        raise Stop(Exit.USAGE, f"That server cannot be saved: {explain(error)}.", "Correct it.") from error


def add(project: Path, name: str, flags: ReferenceFlags, screen: Screen) -> None:
    server, saved = _server(name, flags), load_settings(project)
    try:
        offered = {tool.name: tool for tool in list_tools(server, threading.Event())}
    except Refusal as refusal:
        raise Stop(Exit.SETUP, refusal.text, "Nothing was saved. Check its command or address.") from None
    wanted = [*(flags.tool or ()), *filter(None, [flags.retain])]
    if not wanted or not offered.keys() >= set(wanted):
        raise Stop(
            Exit.USAGE,
            "Name each tool that the model may call with `--tool`.",
            f"It has: {some_of(list(offered), 50)}.",
        )
    server.tools = [offered[tool] for tool in dict.fromkeys(flags.tool or ())]
    saved.references = [*(other for other in saved.references if other.name != name), server]
    save_settings(project, saved)
    show_reference(screen, server)
    for tool in server.tools:
        screen.show(f"    {one_line(tool.name)}: {one_line(tool.description, 2000)}", "dim")
    screen.done(
        {"event": "reference_saved"} | server.model_dump(), "Saved. Each proposal shows it.", 'tabilet do "REQUEST"'
    )


def remove(project: Path, name: str, screen: Screen) -> None:
    saved = load_settings(project)
    if name not in (names := [server.name for server in saved.references]):
        raise Stop(Exit.USAGE, f"There is no server {name!r}.", f"The saved ones are: {', '.join(names) or 'none'}.")
    saved.references = [server for server in saved.references if server.name != name]
    save_settings(project, saved)
    screen.done({"event": "reference_removed", "name": name}, "Removed, for open horizons too.", "tabilet status")
