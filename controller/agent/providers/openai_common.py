"""What OpenAI's two wire formats have in common."""

from collections.abc import Sequence

import openai

from ....receipts.usage import Tokens
from .settings import Settings
from .transport import Transport
from .wire import Json, Request, encode

CACHE_MARKS: dict[str, Json] = {
    "cache_control": {"cache_control": {"type": "ephemeral"}},
    "prompt_cache_breakpoint": {"prompt_cache_breakpoint": {"mode": "explicit"}},
}


class OpenAIWire:
    TEXT_PART = "text"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._transport = Transport(openai, openai.OpenAI, settings, settings.base)
        self._habits = settings.habits
        self._cache_mark = CACHE_MARKS.get(self._habits.cache_mark, {}) if settings.prompt_cache != "off" else {}

    def user(self, text: str, shared: Sequence[str] = ()) -> list[str]:
        if not (shared and self._cache_mark):
            return [encode({"role": "user", "content": "\n\n".join([*shared, text])})]
        marked = [{"type": self.TEXT_PART, "text": part, **self._cache_mark} for part in shared]
        return [encode({"role": "user", "content": [*marked, {"type": self.TEXT_PART, "text": text}]})]

    def _options(self, request: Request, *, knows_cache_key: bool) -> Json:
        options: Json = {}
        if self._settings.temperature is not None:
            options["temperature"] = self._settings.temperature
        if self._settings.prompt_cache == "on" or (self._settings.prompt_cache == "auto" and knows_cache_key):
            options["prompt_cache_key"] = request.cache_key
        # At the top level it follows the end of the history. OpenAI sets that breakpoint by itself.
        return options | (self._cache_mark if self._habits.cache_mark == "cache_control" else {})


def read_usage(usage: Json | None, input_name: str, output_name: str) -> Tokens:
    counts = usage or {}
    details = counts.get(f"{input_name}_details") or {}
    given, output = counts.get(input_name), counts.get(output_name)
    if given is not None and output is not None:  # Gemini counts its thinking in the total alone
        output = max(output, (counts.get("total_tokens") or 0) - given)
    return Tokens(
        input=given,
        cached=details.get("cached_tokens"),
        cache_write=details.get("cache_write_tokens"),
        output=output,
    )
