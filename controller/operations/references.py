"""Saving the MCP servers that a project's models may ask."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from ...errors import Refusal, bad_usage, not_ready
from ...receipts.plan import ReferenceServer
from ...receipts.settings import load_settings, save_settings
from ...receipts.stored import explain
from ..agent.references import list_tools
from ..text import some_of


def add_reference(project: Path, given: Mapping[str, object], tools: Sequence[str]) -> ReferenceServer:
    """`given` are the server's terms. It is asked for these tools, which are saved as they are now."""
    try:
        server = ReferenceServer.model_validate(given)
    except ValueError as error:
        raise bad_usage(f"That server cannot be saved: {explain(error)}.", "Correct it.") from error
    address = urlsplit(server.address)
    if bool(server.command) == bool(server.address) or address.username or address.query:
        raise bad_usage(
            "Give `--command`, or a `--url` with no credential or query.", "Name a token with `--variable`."
        )
    if not all(variable.isidentifier() for variable in server.variables):
        raise bad_usage("--variable takes a variable's name, never its value.", "Give one like MY_TOKEN.")
    try:
        offered = {tool.name: tool for tool in list_tools(server, threading.Event())}
    except Refusal as refusal:
        raise not_ready(refusal.text, "Nothing was saved. Check its command or address.") from None
    wanted = {*tools, *filter(None, [server.retain_tool])}
    if not wanted or wanted - offered.keys():
        cause = "Name each tool that the model may call with `--tool`."
        raise bad_usage(cause, f"It has: {some_of(list(offered), 50)}.")
    server.tools = [offered[tool] for tool in dict.fromkeys(tools)]
    saved = load_settings(project)
    saved.references = [*(other for other in saved.references if other.name != server.name), server]
    save_settings(project, saved)
    return server


def remove_reference(project: Path, name: str) -> None:
    saved = load_settings(project)
    if name not in (names := [server.name for server in saved.references]):
        raise bad_usage(f"There is no server {name!r}.", f"The saved ones are: {', '.join(names) or 'none'}.")
    saved.references = [server for server in saved.references if server.name != name]
    save_settings(project, saved)
