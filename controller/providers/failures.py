"""Sorts a server's errors by what can be done about them."""

import email.utils
import re
import time
from collections.abc import Mapping
from contextlib import suppress

from ...errors import Exit
from . import vendors
from .wire import ProviderError, Trouble, encode

UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def _trouble(text: str, status: int | None) -> Trouble:
    if status == 413 or (status in (None, 400, 422, 500) and vendors.CONTEXT_FULL.search(text)):
        return "context_full"
    if status in (400, 422) and vendors.REPLY_LIMIT_TOO_HIGH.search(text):
        return "limit_too_high"
    if vendors.BAD_GENERATION.search(text):
        return "passing"
    is_ours = status < 500 and status not in (408, 409, 429) if status else vendors.OUR_FAULT.search(text)
    return "permanent" if is_ours or vendors.NO_MONEY.search(text) else "outage"


def reported_error(said: object, status: int | None = None, headers: Mapping[str, str] | None = None) -> ProviderError:
    """An error from the server: an HTTP status, or one inside a stream that began with 200."""
    text = said if isinstance(said, str) else encode(said)
    while isinstance(said, dict) and (inner := said.get("error") or said.get("message")):
        said = inner
    cause = f"HTTP {status}: {said}" if status else f"an error in the stream: {said}"
    delay = _named_delay(headers or {}, text)
    return ProviderError(
        Exit.PROVIDER_HTTP, cause, _trouble(text, status), delay, may_have_cost=not status, status=status
    )


def _named_delay(headers: Mapping[str, str], text: str) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * scale
    with suppress(ValueError, TypeError):
        return max(0.0, email.utils.parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    if found := vendors.DELAY.search(text):
        parts = re.findall(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h)", found[1].lower().replace("millis", "ms"))
        return sum(float(count) * UNIT_SECONDS[unit] for count, unit in parts)
    return None
