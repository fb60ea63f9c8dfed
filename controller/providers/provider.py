"""A provider: one wire, asked under deadlines that the SDKs do not keep."""

import importlib
import time
from collections.abc import Callable
from concurrent.futures import wait

from ...errors import Exit
from ..background import in_background
from .settings import Settings
from .wire import ProviderError, Reply, Request, Wire

WIRES = {
    "anthropic": ("anthropic_messages", "Messages"),
    "responses": ("openai_responses", "Responses"),
    "chat": ("openai_chat", "ChatCompletions"),
    "fake": ("fake", "Fake"),
}
SENT_AFTER_SECONDS = 0.01


class _Abandoned(Exception):
    pass


def _open_wire(settings: Settings) -> Wire:
    module, name = WIRES[settings.wire]
    wire: Wire = getattr(importlib.import_module(f".{module}", __package__), name)(settings)
    return wire


class Provider:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # An SDK takes up to a second to import: let that overlap with cloning and starting containers.
        self._opening = in_background(lambda: _open_wire(settings))

    @property
    def wire(self) -> Wire:
        return self._opening.result()

    def ask(self, request: Request, sent: Callable[[], None], warn: Callable[[str], None]) -> Reply:
        """One attempt. `sent` runs once the request is on its way, to use the time that the model takes."""
        settings, began = self.settings, time.monotonic()
        last_event: float | None = None
        abandoned = warned = False

        def alive() -> None:
            nonlocal last_event
            if abandoned:
                raise _Abandoned
            last_event = time.monotonic()

        answer = in_background(lambda: self.wire.ask(request, alive))
        try:
            wait([answer], SENT_AFTER_SECONDS)
            sent()
            while not wait([answer], 0.1).done:
                silent = time.monotonic() - (last_event or began)
                patience = settings.stall_timeout if last_event else settings.first_event_timeout
                if time.monotonic() - began > settings.api_timeout:
                    raise ProviderError(Exit.PROVIDER_UNREACHABLE, f"no whole reply in {settings.api_timeout:g} s")
                if silent > patience:
                    what = "the stream stalled for" if last_event else "no first event in"
                    raise ProviderError(Exit.PROVIDER_UNREACHABLE, f"{what} {patience:g} s")
                if silent > patience / 2 and not warned:
                    warned = True
                    warn(f"Warning: the provider is silent for {silent:.0f} s; this attempt ends at {patience:g} s.")
        finally:
            abandoned = True
        try:
            return answer.result()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ProviderError(Exit.PROVIDER_UNUSABLE, f"the stream is malformed: {error!r}") from error
