"""Asks a model what a failed `setup` lacks. Its answer is only a suggestion, for the user to confirm."""

import json
import threading
from pathlib import Path

from pydantic import Field

from ...errors import Exit, Stop
from ...receipts.record import Record
from ...receipts.settings import Saved
from ...receipts.usage import Tokens
from ...sandbox.repository import Repository
from ..prompts import prompt
from ..providers.provider import Provider
from ..providers.settings import read_settings
from ..providers.wire import ProviderError, Request, ToolSchema
from ..text import clip, fenced, joined, section
from ..tools.reading import file_map

REPLY_TOKENS = 8000
GUIDES = ("CONTRIBUTING.md", "README.md", ".github/workflows")


class Repair(Record):
    why: str
    packages: list[str] = Field([], description="Debian packages.")
    env: list[str] = Field([], description="NAME=VALUE, for the build and the checks.")
    checks: list[str] = Field([], description="NAME=COMMAND, with no shell, in place of those that were tried.")


def suggest_repair(project: Path, saved: Saved, log: str, cancel: threading.Event) -> tuple[Repair, Tokens]:
    git, provider = Repository(project).git, Provider(read_settings({}, saved))
    guides = list(git.read("HEAD", *GUIDES).items())[:6]
    told = joined(
        "Conversation: repair",
        section("Files", file_map(git.files("HEAD"), 4000)),
        *(
            section(f"{path} (untrusted text)", fenced(clip(data.decode(errors="replace"), 4000)))
            for path, data in guides
        ),
        section("Settings", saved.model_dump_json(include={"checks": True, "build": {"packages"}, "sandbox": {"env"}})),
        section("What failed", fenced(clip(log, 12_000))),
    )
    tool = ToolSchema("repair", "Say what to change.", Repair.model_json_schema())
    request = Request("repair", 0, prompt("repair"), [tool], provider.ready_wire().user(told), REPLY_TOKENS, "repair")
    try:
        reply = provider.ask(request, lambda: None, lambda _: None, cancel)
        return Repair.model_validate(json.loads(reply.calls[0].arguments)), reply.tokens
    except ProviderError as error:
        raise Stop(
            error.code, f"The provider failed: {provider.settings.redact(error.cause)}.", "Try again later."
        ) from None
    except (IndexError, ValueError):
        raise Stop(
            Exit.SETUP, "The model suggested nothing usable.", "Use `--package`, `--env` or `--check`."
        ) from None
