"""Asks a model what a failed `setup` lacks. Its answer is only a suggestion, for the user to confirm."""

import json
import threading
from pathlib import Path

from pydantic import Field

from ...errors import Stop, not_ready
from ...receipts.settings import Saved
from ...receipts.stored import Record
from ...receipts.usage import Tokens
from ...sandbox.git.repository import Repository
from ..agent.prompts import prompt
from ..agent.providers.provider import Provider
from ..agent.providers.settings import read_settings
from ..agent.providers.wire import ProviderError, Request, ToolSchema
from ..agent.tools.reading import file_map
from ..text import clip, fenced, joined, section
from .setup import SetupPreview

REPLY_TOKENS = 8000
GUIDES = ("CONTRIBUTING.md", "README.md", ".github/workflows")


class Repair(Record):
    why: str
    packages: list[str] = Field([], description="Debian packages.")
    env: list[str] = Field([], description="NAME=VALUE, for the build and the checks.")
    checks: list[str] = Field([], description="NAME=COMMAND, with no shell, in place of those that were tried.")


def can_repair(preview: SetupPreview) -> bool:
    """Whether there is a model to ask."""
    try:
        return bool(read_settings({}, preview.saved))
    except Stop:
        return False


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
        cause = f"The provider failed: {provider.settings.redact(error.cause)}."
        raise Stop(error.code, cause, "Try again later.") from None
    except (IndexError, ValueError):
        raise not_ready("The model suggested nothing usable.", "Use `--package`, `--env` or `--check`.") from None
