"""Each vendor's habits, as data. A request gets those of every entry that fits its host or its model."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

OPENAI_HOSTS = r"(\w+\.)?api\.openai\.com"
AZURE_HOSTS = r".+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us)"
OPENROUTER_HOSTS = r"(\w+\.)?openrouter\.ai"


@dataclass(frozen=True)
class Habits:
    # Thinking counts toward it.
    reply_tokens: int = 16_000
    # How far it may be raised after a reply was cut.
    most_reply_tokens: int = 64_000
    reply_limit_field: str = "max_tokens"
    key_header: str = ""
    knows_cache_key: bool = False
    # How the end of a shared prefix is marked, where nothing is cached without that.
    cache_mark: Literal["", "cache_control", "prompt_cache_breakpoint"] = ""
    takes_top_level_cache_control: bool = True
    refuses_user_after_tool: bool = False
    # Whether effort alone leaves thinking off.
    thinks_when_asked: bool = False


@dataclass(frozen=True)
class Vendor:
    habits: dict[str, Any]
    host: str = ".*"
    model: str = ".*"


OPENAI = {"reply_limit_field": "max_completion_tokens", "knows_cache_key": True}
VENDORS = (
    Vendor(OPENAI, host=OPENAI_HOSTS),
    Vendor(OPENAI | {"key_header": "api-key"}, host=AZURE_HOSTS),
    Vendor(
        {"reply_tokens": 32_000, "most_reply_tokens": 100_000, "reply_limit_field": "max_completion_tokens"},
        model=r"gpt-([5-9]|\d\d).*|o[1-9].*",
    ),
    Vendor({"cache_mark": "prompt_cache_breakpoint"}, model=r"gpt-(5\.([6-9]|\d\d)|[6-9]|\d\d(?!-turbo)).*"),
    Vendor({"reply_tokens": 64_000, "most_reply_tokens": 128_000, "thinks_when_asked": True}, model=r".*claude.*"),
    Vendor({"thinks_when_asked": False, "most_reply_tokens": 64_000}, model=r".*claude-\w+-4(-[015])?([-@]\d{8}.*)?"),
    Vendor({"reply_tokens": 32_000, "most_reply_tokens": 32_000}, model=r".*claude-opus-4(-[01])?([-@]\d{8}.*)?"),
    Vendor({"reply_tokens": 8192, "thinks_when_asked": False}, model=r".*claude-3.*"),
    # That spelling of the name is OpenRouter's, also behind a proxy.
    Vendor({"cache_mark": "cache_control"}, model=r"anthropic/claude.*"),
    Vendor({"cache_mark": "cache_control"}, host=OPENROUTER_HOSTS, model=r".*claude.*"),
    Vendor({"takes_top_level_cache_control": False}, model=r".*anthropic\.claude.*"),
    Vendor({"reply_tokens": 32_000}, model=r".*gemini.*"),
    Vendor({"refuses_user_after_tool": True}, host=r".*\.mistral\.ai"),
    Vendor({"refuses_user_after_tool": True}, model=r".*(mi|dev|code|magi|mini)stral.*"),
)
# Fields that a server streams, and refuses to take back. Groq sends this one.
NOT_TAKEN_BACK = ("channel",)
CONTEXT_FULL = re.compile(
    r"context_length_exceeded|exceed_context_size|prompt is too long|maximum context length|request_too_large"
    r"|exceeds? the (available )?context|context (window|size|length|limit)|too many (input )?tokens"
    r"|exceeds the maximum number of tokens allowed",
    re.IGNORECASE,
)
REPLY_LIMIT_TOO_HIGH = re.compile(r"(?i)max_\w*tokens.*(too large|maximum|at most|less than or equal|exceed)")
NO_MONEY = re.compile(r"insufficient_quota|spend_limit|billing_(error|hard_limit|not_active)|usage_not_included")
OUR_FAULT = re.compile(r"invalid_request|invalid_prompt|authentication_error|permission_error|not_found_error|_policy")
# Groq's name for one bad generation.
BAD_GENERATION = re.compile("tool_use_failed")
DELAY = re.compile(r"(?i)(?:try again in|retry (?:in|after)|retryDelay\W+)\s*((?:[\d.]+\s*(?:ms|s|m|h)[a-z]*\s*)+)")


def habits_of(host: str, model: str) -> Habits:
    habits = Habits()
    for vendor in VENDORS:
        if re.fullmatch(vendor.host, host) and re.fullmatch(vendor.model, model.lower()):
            habits = replace(habits, **vendor.habits)
    return habits
