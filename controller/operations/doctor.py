"""`doctor`: the installation's checks, with those of the provider."""

import threading
from collections.abc import Iterator
from pathlib import Path

from ...install.doctor import Diagnosis, examine
from ...receipts.events import CallEnded
from ...receipts.settings import load_settings
from ..agent.providers.provider import Provider
from ..agent.providers.settings import read_settings
from ..agent.providers.wire import ProviderError, Reply, Request, ToolSchema
from .options import Controls, LaunchOptions
from .wiring import engine_of

ECHO = ToolSchema("echo", "Echo a word.", {"type": "object", "properties": {"word": {"type": "string"}}})
# Vendors cache no prefix under some thousands of tokens.
SYSTEM = "This is a test of the connection. " + " ".join(f"Line {number} is padding." for number in range(800))
REPLY_TOKENS = 2048


def _ask(provider: Provider, turn: int, items: list[str]) -> Reply:
    request = Request("doctor", turn, SYSTEM, [ECHO], items, REPLY_TOKENS, "tabilet-doctor")
    return provider.ask(request, lambda: None, lambda _: None, threading.Event())


def live_findings(provider: Provider) -> Iterator[tuple[str, bool, str]]:
    """Each is a name, whether a horizon can work with it, and what was seen."""
    wire = provider.ready_wire()
    items = wire.user('Conversation: doctor\n\nCall `echo` with the word "ready", then say "done".')
    try:
        replies = [_ask(provider, 0, items)]
        if calls := replies[0].calls:
            results = wire.results([CallEnded(call=call.id, text="ready") for call in calls])
            replies.append(_ask(provider, 1, items + replies[0].native + results))
    except ProviderError as error:
        yield "tools", False, provider.settings.redact(error.cause)
        return
    yield "tools", bool(calls), "it called a tool and took the result" if calls else "it called no tool"
    reported, cached = all(reply.tokens.reported for reply in replies), replies[-1].tokens.cached
    yield "usage", True, "reported" if reported else "not reported, so no token or cost cap can be used"
    yield "caching", True, f"{cached:,} tokens came from the cache" if cached else "none seen; long work may cost more"
    cost = sum(provider.price(reply.tokens) for reply in replies) if provider.price and reported else None
    yield "prices", True, "unknown, so no cost cap can be used" if cost is None else f"this test cost ${cost:.4f}"


def doctor(
    project: Path, image: str | None, launch: LaunchOptions, controls: Controls, *, live: bool = False
) -> list[Diagnosis]:
    """With `live`, each model is sent two small requests."""

    def provider() -> Provider:
        return Provider(read_settings(launch.settings, load_settings(project)))

    def describe_provider() -> str:
        (found := provider()).ready_wire()
        said = f"{found.settings.model or found.settings.script} over the {found.settings.wire} API"
        return said if live else f"{said}; no request was sent"

    findings = examine(project, image, lambda: engine_of(launch, controls), describe_provider)
    if live and findings[-1].ok:
        for model in (main := provider()).settings.models:
            controls.notify(f"Sending two requests of about 5,000 tokens each to {model or 'the script'}.")
            for name, ok, detail in live_findings(main.with_model(model)):
                label = name if model == main.settings.model else f"{name} of {model}"
                findings.append(Diagnosis(label, ok, detail, "" if ok else "Check the model's name, address and key."))
    return findings
