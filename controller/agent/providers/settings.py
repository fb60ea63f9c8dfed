"""Provider settings: a flag wins over its variable, and that over what `tabilet setup` saved."""

import contextlib
import json
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr, ValidationError

from ....errors import bad_usage
from ....receipts.settings import Saved
from ....receipts.stored import Record
from .vendors import OPENAI_HOSTS, Habits, habits_of

VENDOR_BASES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com/v1"}
FromJson = BeforeValidator(lambda given: json.loads(given) if isinstance(given, str) else given)
Seconds = Annotated[float, Field(gt=0, le=10**6)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)] | None


class Settings(Record):
    provider: Literal["openai", "anthropic", "bedrock", "vertex", "fake"] = "openai"
    model: str = ""
    plan_model: str = ""
    review_model: str = ""
    fallback_model: str = ""
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    speed: Literal["standard", "fast"] = "standard"
    extra_body: Annotated[dict[str, Any], FromJson] = {}
    extra_headers: Annotated[dict[str, str], FromJson] = Field({}, repr=False)
    api_base: str = ""
    api_key: SecretStr = SecretStr("")
    openai_api: Literal["responses", "chat"] | None = None
    script: str = ""
    max_tokens: int | None = Field(None, gt=0)
    temperature: Amount = None
    max_turns: int = Field(40, gt=0)
    max_retries: int | None = Field(None, ge=0)
    api_timeout: Seconds = 3600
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
    def host(self) -> str:
        return urlsplit(self.base).hostname or ""

    @property
    def at_vendor(self) -> bool:
        return bool(re.fullmatch({"openai": OPENAI_HOSTS}.get(self.provider, r"api\.anthropic\.com"), self.host))

    @property
    def in_cloud(self) -> bool:
        return self.provider in ("bedrock", "vertex")

    @property
    def is_local(self) -> bool:
        return self.host in ("localhost", "::1") or self.host.startswith("127.")

    @property
    def habits(self) -> Habits:
        return habits_of(self.host, self.model)

    @property
    def models(self) -> list[str]:
        others = filter(None, (self.plan_model, self.review_model, self.fallback_model))
        return list(dict.fromkeys([self.model, *others]))

    def with_model(self, model: str) -> "Settings":
        return self.model_copy(update={"model": model})

    @property
    def wire(self) -> str:
        if self.in_cloud:
            return "anthropic"
        if self.provider != "openai":
            return self.provider
        return self.openai_api or ("responses" if self.at_vendor else "chat")

    @property
    def secrets(self) -> list[str]:
        return [self.api_key.get_secret_value(), urlsplit(self.base).password or "", *self.extra_headers.values()]

    def redact(self, text: str) -> str:
        """Servers echo keys in their errors, and errors are stored."""
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]") if len(secret) >= 6 else text
        return text


_UNPREFIXED = ("max_turns", "max_history_chars", "max_tool_output")
VARIABLES = {name: (name if name in _UNPREFIXED else f"LLM_{name}").upper() for name in Settings.model_fields}


def read_settings(flags: Mapping[str, object], saved: Saved) -> Settings:
    given = {name: os.environ.get(variable, "").strip() or None for name, variable in VARIABLES.items()}
    given_by_flag = {name: value for name, value in flags.items() if name in VARIABLES and value is not None}
    provider = given_by_flag.get("provider") or given["provider"] or saved.provider or "openai"
    if flags.get("elsewhere"):  # the usual key and address are another server's
        given |= {"api_key": None, "api_base": None}
    # Another provider's saved model, address and key must never be mixed with this one.
    own = saved if provider == (saved.provider or "openai") else Saved()
    fallbacks = {
        "provider": str(provider),
        "model": (provider == "openai" and os.environ.get("OPENAI_MODEL")) or own.model,
        "api_base": (provider == "openai" and os.environ.get("OPENAI_BASE_URL")) or own.api_base,
        "api_key": os.environ.get(own.key_variable or f"{provider}_API_KEY".upper(), "").strip(),
    }
    if flags.get("elsewhere") and given_by_flag.get("api_base"):
        fallbacks["api_key"] = ""
    fallbacks["api_key"] = os.environ.get(str(flags.get("key_variable")), fallbacks["api_key"])
    values = {name: value for source in (fallbacks, given) for name, value in source.items() if value}
    try:
        settings = Settings.model_validate(values | given_by_flag)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        source = f"--{name.replace('_', '-')}" if name in given_by_flag else VARIABLES[name]
        shown = "not usable" if name == "extra_headers" else repr(fault["input"])  # they may hold a key
        raise bad_usage(f"{source} is {shown}: {fault['msg']}.", "Correct it.") from None
    _check(settings, own.key_variable or f"{provider}_API_KEY".upper())
    return settings


def check_base(base: str) -> None:
    with contextlib.suppress(ValueError):
        if (address := urlsplit(base)).scheme in ("http", "https") and address.hostname and address.port != 0:
            return
    raise bad_usage("The API base is not a web address.", "Give one like `--api-base http://localhost:8080/v1`.")


def _check(settings: Settings, key_variable: str) -> None:
    if settings.provider == "fake":
        if not settings.script:
            raise bad_usage("The fake provider has no script.", "Run `export LLM_SCRIPT=script.json`.")
        return
    if not settings.model:
        raise bad_usage("No model is chosen.", "Pass `--model NAME`, set LLM_MODEL, or run `tabilet setup`.")
    if settings.base or not settings.in_cloud:
        check_base(settings.base)
    if settings.speed == "fast" and settings.wire != "anthropic":
        raise bad_usage("Only Anthropic's API has a fast mode.", "Unset LLM_SPEED.")
    key = settings.api_key.get_secret_value()
    if settings.at_vendor and not key:
        raise bad_usage(f"There is no API key for {settings.provider}.", f"Run `export {key_variable}=…`.")
    if not (key.isascii() and key.isprintable()):
        raise bad_usage("The API key holds a character that no key has.", "Copy it again.")
    if settings.provider == "anthropic" and settings.at_vendor and settings.temperature is not None:
        raise bad_usage("Anthropic's API refuses a temperature.", "Drop --temperature and LLM_TEMPERATURE.")
