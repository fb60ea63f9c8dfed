"""A provider: one wire, asked under deadlines that the SDKs do not keep."""

import importlib
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import replace

from ....errors import Exit, bad_usage, interrupted
from ....receipts.debug_log import hide
from ....receipts.usage import Tokens
from ...background import in_background
from .prices import Price, known_price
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
    try:
        wire: Wire = getattr(importlib.import_module(f".{module}", __package__), name)(settings)
    except ModuleNotFoundError as error:
        fix = f"Install Tabilet with the extra: pip install 'tabilet[{settings.provider}]'"
        raise bad_usage(f"The provider's client needs the package {error.name}.", fix) from error
    except (OSError, ValueError, ImportError) as error:
        cause = f"The provider's client cannot be set up: {settings.redact(str(error))}."
        raise bad_usage(cause, "Check SSL_CERT_FILE, SSL_CERT_DIR and the proxy variables.") from error
    return wire


def _timed_out(cause: str, setting: str) -> ProviderError:
    fix = f"Wait a little; for a slow model, raise {setting}."
    return ProviderError(Exit.PROVIDER_UNREACHABLE, cause, "outage", fix=fix)


class Provider:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        hide(*settings.secrets)
        # An SDK takes up to a second to import: let that overlap with cloning and starting containers.
        self._opening = in_background(lambda: _open_wire(settings))
        self._pricing = in_background(lambda: known_price(settings))
        self._others = {settings.model: self}
        self._lock = threading.Lock()
        # Once it has, the address and key are right, and a failure is worth waiting out.
        self.has_answered = False
        # It grows after a reply was cut, and shrinks if the server refuses it.
        self.reply_tokens = settings.max_tokens or settings.habits.reply_tokens
        self._most_reply_tokens = settings.max_tokens or settings.habits.most_reply_tokens

    @property
    def price(self) -> Price | None:
        return self._pricing.result()

    def with_model(self, model: str) -> "Provider":
        with self._lock:
            if model and model not in self._others:
                self._others[model] = Provider(self.settings.with_model(model))
                self._others[model].has_answered = self.has_answered
            return self._others[model] if model else self

    def for_role(self, role: str) -> "Provider":
        return self.with_model({"plan": self.settings.plan_model, "review": self.settings.review_model}.get(role, ""))

    def raise_reply_limit(self) -> None:
        self.reply_tokens = max(self.reply_tokens, min(2 * self.reply_tokens, self._most_reply_tokens))

    def lower_reply_limit(self, refusal: str) -> bool:
        """To the limit that the refusal names, or by half. False if the user chose it, or it cannot go lower."""
        named = [number for number in map(int, re.findall(r"\d{4,6}", refusal)) if 4096 <= number < self.reply_tokens]
        if self.settings.max_tokens or self.reply_tokens <= 4096:
            return False
        self.reply_tokens = self._most_reply_tokens = max(named, default=self.reply_tokens // 2)
        return True

    def ready_wire(self) -> Wire:
        """Waits for the SDK. A bad script, proxy or certificate shows here."""
        return self._opening.result()

    def ask(
        self, request: Request, sent: Callable[[], None], warn: Callable[[str], None], cancel: threading.Event
    ) -> Reply:
        """One attempt. `sent` runs once the request is on its way, to use the time that the model takes."""
        settings, began = self.settings, time.monotonic()
        last_event: float | None = None
        abandoned = warned = False

        def alive() -> None:
            nonlocal last_event
            if abandoned:
                raise _Abandoned
            last_event = time.monotonic()

        answer = in_background(lambda: self.ready_wire().ask(request, alive))
        try:
            wait([answer], SENT_AFTER_SECONDS)
            sent()
            while not wait([answer], 0.1).done:
                if cancel.is_set():
                    raise interrupted()
                silent = time.monotonic() - (last_event or began)
                patience = settings.stall_timeout if last_event else settings.first_event_timeout
                if time.monotonic() - began > settings.api_timeout:
                    raise _timed_out(f"no whole reply in {settings.api_timeout:g} s", "--api-timeout")
                if silent > patience:
                    if last_event:
                        raise _timed_out(f"the stream stalled for {patience:g} s", "LLM_STALL_TIMEOUT")
                    raise _timed_out(f"no first event in {patience:g} s", "LLM_FIRST_EVENT_TIMEOUT")
                if silent > patience / 2 and not warned:
                    warned = True
                    warn(f"Warning: the provider is silent for {silent:.0f} s; this attempt ends at {patience:g} s.")
        finally:
            abandoned = True
        try:
            reply = answer.result()
        except ProviderError as error:
            error.tokens = self._believable(error.tokens, has_output=False)
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ProviderError(Exit.PROVIDER_UNUSABLE, f"the stream is malformed: {error!r}") from error
        self.has_answered = True
        return replace(reply, tokens=self._believable(reply.tokens, has_output=bool(reply.text or reply.calls)))

    def _believable(self, tokens: Tokens, *, has_output: bool) -> Tokens:
        """Some gateways write zero for what they do not count. Only a script is really free."""
        if self.settings.provider == "fake":
            return tokens
        unreported = {} if tokens.input else {"input": None, "cached": None, "cache_write": None}
        if not tokens.output and (has_output or not tokens.input):
            unreported["output"] = None
        return tokens.model_copy(update=unreported)
