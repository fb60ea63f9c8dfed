"""Streams one request through an official SDK, and sorts its failures."""

import email.utils
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ...errors import Exit
from .settings import Settings
from .wire import Json, ProviderError, Trouble, encode

_CONTEXT_FULL = re.compile(
    r"context_length_exceeded|exceed_context_size|prompt is too long|maximum context length|request_too_large"
    r"|exceeds? the (available )?context|context (window|size|length|limit)|too many (input )?tokens",
    re.IGNORECASE,
)
_NO_MONEY = re.compile("insufficient_quota|enforced_spend_limit_reached")
_OUR_FAULT = re.compile("invalid_request|invalid_prompt|authentication_error|permission_error|not_found_error")


def reported_error(said: object, status: int | None = None, headers: Mapping[str, str] | None = None) -> ProviderError:
    """An error from the server: an HTTP status, or one inside a stream that began with 200."""
    text = said if isinstance(said, str) else encode(said)
    trouble: Trouble = "passing"
    if status == 413 or (status in (None, 400, 422, 500) and _CONTEXT_FULL.search(text)):
        trouble = "context_full"
    elif _NO_MONEY.search(text) or (
        status < 500 and status not in (408, 409, 429) if status else _OUR_FAULT.search(text)
    ):
        trouble = "permanent"
    while isinstance(said, dict) and (inner := said.get("error") or said.get("message")):
        said = inner
    cause = f"HTTP {status}: {said}" if status else f"an error in the stream: {said}"
    return ProviderError(
        Exit.PROVIDER_HTTP, cause, trouble, _retry_after(headers or {}), may_have_cost=not status, status=status
    )


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * scale
    with suppress(ValueError, TypeError):
        return max(0.0, email.utils.parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None


@contextmanager
def _hidden(prefix: str, kept: Sequence[str]) -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(prefix) and name not in kept}
    try:
        yield
    finally:
        os.environ.update(hidden)


class Transport:
    def __init__(self, sdk: ModuleType, client: Callable[..., Any], settings: Settings, base: str) -> None:
        self._sdk, self._host = sdk, urlsplit(base).netloc.rpartition("@")[2]
        self.stream_class: Any = sdk.Stream[object]
        # An SDK sends an account's IDs and custom headers from the environment to any address that it is given.
        prefix = f"{settings.provider.upper()}_"
        account = [prefix + name for name in ("ORG_ID", "PROJECT_ID", "CUSTOM_HEADERS")]
        patience = max(settings.first_event_timeout, settings.stall_timeout) + 5
        with _hidden(prefix, account if settings.at_vendor else ()):
            self._client = client(
                api_key=settings.api_key.get_secret_value() or "none",
                base_url=base,
                default_query=dict(parse_qsl(urlsplit(settings.api_base).query)),
                max_retries=0,
                timeout=sdk.Timeout(patience, connect=10),
            )

    def events(self, path: str, head: Json, history: str, items: Sequence[str], tail: Json) -> Iterator[Json]:
        """Post `head`, then the history, then `tail`: what varies comes last, so that requests share a prefix."""
        body = f'{encode(head)[:-1]},"{history}":[{",".join(items)}],{encode({"stream": True} | tail)[1:]}'
        options = {"headers": {"Content-Type": "application/json"}}
        try:
            with self._client.post(
                path, cast_to=object, content=body.encode(), stream=True, stream_cls=self.stream_class, options=options
            ) as stream:
                if "html" in stream.response.headers.get("content-type", ""):
                    cause, fix = f"{self._host} answered with a web page", "Check that --api-base ends in /v1."
                    raise ProviderError(Exit.PROVIDER_UNUSABLE, cause, may_have_cost=False, fix=fix)
                yield from stream
        except self._sdk.APIStatusError as error:
            status = None if error.status_code == 200 else error.status_code
            raise reported_error(error.body or error.message, status, error.response.headers) from None
        except self._sdk.APIConnectionError as error:
            never_sent = "Connect" in type(error.__cause__).__name__
            cause = f"the connection to {self._host} failed: {error.__cause__ or error}"
            raise ProviderError(Exit.PROVIDER_UNREACHABLE, cause, may_have_cost=not never_sent) from None
        except self._sdk.APIError as error:
            raise reported_error(error.body or error.message) from None
