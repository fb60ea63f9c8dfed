"""What OpenAI's two wire formats have in common."""

from collections.abc import Sequence

import openai

from ...receipts.usage import Tokens
from .settings import Settings
from .transport import Transport
from .wire import Json, Request, encode


class OpenAIWire:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._transport = Transport(openai, openai.OpenAI, settings, settings.base)

    def user(self, text: str, shared: Sequence[str] = ()) -> list[str]:
        return [encode({"role": "user", "content": "\n\n".join([*shared, text])})]

    def _options(self, request: Request, *, knows_cache_key: bool) -> Json:
        options: Json = {}
        if self._settings.temperature is not None:
            options["temperature"] = self._settings.temperature
        if self._settings.prompt_cache == "on" or (self._settings.prompt_cache == "auto" and knows_cache_key):
            options["prompt_cache_key"] = request.cache_key
        return options


def read_usage(usage: Json | None, input_name: str, output_name: str) -> Tokens:
    counts = usage or {}
    details = counts.get(f"{input_name}_details") or {}
    return Tokens(
        input=counts.get(input_name),
        cached=details.get("cached_tokens"),
        cache_write=details.get("cache_write_tokens"),
        output=counts.get(output_name),
    )
