"""Provider settings: a flag wins over its variable, and that over what `tabilet setup` saved."""

import contextlib
import os
from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationError

from ...errors import Exit, Stop
from ...receipts.record import Record
from ...receipts.settings import Saved

VENDOR_BASES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com/v1"}
VARIABLES = {
    "provider": "LLM_PROVIDER",
    "model": "LLM_MODEL",
    "api_base": "LLM_API_BASE",
    "api_key": "LLM_API_KEY",
    "openai_api": "LLM_OPENAI_API",
    "script": "LLM_SCRIPT",
    "max_tokens": "LLM_MAX_TOKENS",
    "temperature": "LLM_TEMPERATURE",
    "max_turns": "MAX_TURNS",
    "max_retries": "LLM_MAX_RETRIES",
    "api_timeout": "LLM_API_TIMEOUT",
    "first_event_timeout": "LLM_FIRST_EVENT_TIMEOUT",
    "stall_timeout": "LLM_STALL_TIMEOUT",
    "max_history_chars": "MAX_HISTORY_CHARS",
    "max_tool_output": "MAX_TOOL_OUTPUT",
    "prompt_cache": "LLM_PROMPT_CACHE",
    "prompt_cache_ttl": "LLM_PROMPT_CACHE_TTL",
    "price_input": "LLM_PRICE_INPUT",
    "price_output": "LLM_PRICE_OUTPUT",
    "price_cached": "LLM_PRICE_CACHED",
    "price_cache_write": "LLM_PRICE_CACHE_WRITE",
}
Seconds = Annotated[float, Field(gt=0, le=10**6)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)] | None


class Settings(Record):
    provider: Literal["openai", "anthropic", "fake"] = "openai"
    model: str = ""
    api_base: str = ""
    api_key: SecretStr = SecretStr("")
    openai_api: Literal["responses", "chat"] | None = None
    script: str = ""
    max_tokens: int = Field(16000, gt=0)
    temperature: Amount = None
    max_turns: int = Field(40, gt=0)
    max_retries: int = Field(4, ge=0)
    api_timeout: Seconds = 600
    first_event_timeout: Seconds = 120
    stall_timeout: Seconds = 240
    max_history_chars: int = Field(500_000, ge=1000)
    max_tool_output: int = Field(24_000, ge=200)
    prompt_cache: Literal["auto", "on", "off"] = "auto"
    prompt_cache_ttl: Literal["5m", "1h"] = "5m"
    price_input: Amount = None
    price_output: Amount = None
    price_cached: Amount = None
    price_cache_write: Amount = None

    @property
    def base(self) -> str:
        return self.api_base.partition("?")[0].rstrip("/") or VENDOR_BASES.get(self.provider, "")

    @property
    def at_vendor(self) -> bool:
        return urlsplit(self.base).hostname == urlsplit(VENDOR_BASES.get(self.provider, "//-")).hostname

    @property
    def wire(self) -> str:
        if self.provider != "openai":
            return self.provider
        return self.openai_api or ("responses" if self.at_vendor else "chat")

    def redact(self, text: str) -> str:
        """Servers echo keys in their errors, and errors are stored."""
        for secret in (self.api_key.get_secret_value(), urlsplit(self.base).password or ""):
            text = text.replace(secret, "[redacted]") if len(secret) >= 6 else text
        return text


def read_settings(flags: Mapping[str, object], saved: Saved) -> Settings:
    given = {name: os.environ.get(variable, "").strip() or None for name, variable in VARIABLES.items()}
    given_by_flag = {name: value for name, value in flags.items() if name in VARIABLES and value is not None}
    provider = given_by_flag.get("provider") or given["provider"] or saved.provider or "openai"
    # Another provider's saved model, address and key must never be mixed with this one.
    own = saved if provider == (saved.provider or "openai") else Saved()
    fallbacks = {
        "provider": str(provider),
        "model": (provider == "openai" and os.environ.get("OPENAI_MODEL")) or own.model,
        "api_base": (provider == "openai" and os.environ.get("OPENAI_BASE_URL")) or own.api_base,
        "api_key": os.environ.get(own.key_variable or f"{provider}_API_KEY".upper(), "").strip(),
    }
    values = {name: value for source in (fallbacks, given) for name, value in source.items() if value}
    try:
        settings = Settings.model_validate(values | given_by_flag)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        source = f"--{name.replace('_', '-')}" if name in given_by_flag else VARIABLES[name]
        raise Stop(Exit.USAGE, f"{source} is {fault['input']!r}: {fault['msg']}.", "Correct it.") from None
    _check(settings, own.key_variable or f"{provider}_API_KEY".upper())
    return settings


def check_base(base: str) -> None:
    with contextlib.suppress(ValueError):
        if (address := urlsplit(base)).scheme in ("http", "https") and address.hostname and address.port != 0:
            return
    raise Stop(Exit.USAGE, "The API base is not a web address.", "Give one like `--api-base http://localhost:8080/v1`.")


def _check(settings: Settings, key_variable: str) -> None:
    if settings.provider == "fake":
        if not settings.script:
            raise Stop(Exit.USAGE, "The fake provider has no script.", "Run `export LLM_SCRIPT=script.json`.")
        return
    if not settings.model:
        raise Stop(Exit.USAGE, "No model is chosen.", "Pass `--model NAME`, set LLM_MODEL, or run `tabilet setup`.")
    check_base(settings.base)
    key = settings.api_key.get_secret_value()
    if settings.at_vendor and not key:
        raise Stop(Exit.USAGE, f"There is no API key for {settings.provider}.", f"Run `export {key_variable}=…`.")
    if not (key.isascii() and key.isprintable()):
        raise Stop(Exit.USAGE, "The API key holds a character that no key has.", "Copy it again.")
    if settings.provider == "anthropic" and settings.at_vendor and settings.temperature is not None:
        raise Stop(Exit.USAGE, "Anthropic's API refuses a temperature.", "Drop --temperature and LLM_TEMPERATURE.")
