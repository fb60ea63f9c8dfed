"""Streams one request through an official SDK."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ....errors import Exit
from .settings import Settings
from .wire import Json, ProviderError, encode, reported_error

CLOUD_LIBRARIES = ("botocore", "google")
_environment_lock = threading.Lock()


@contextmanager
def _hidden(prefix: str, kept: Sequence[str]) -> Iterator[None]:
    with _environment_lock:
        names = [name for name in os.environ if name.startswith(prefix) and name not in kept]
        hidden = {name: os.environ.pop(name) for name in names}
        try:
            yield
        finally:
            os.environ.update(hidden)


def _merged(own: Json, extra: Json) -> Json:
    both = {name for name in extra if isinstance(extra[name], dict) and isinstance(own.get(name), dict)}
    return own | extra | {name: _merged(own[name], extra[name]) for name in both}


def _watch(response: Any, alive: Callable[[], None]) -> None:
    """The SDKs swallow pings, and a model that thinks in silence sends nothing else."""
    chunks = response.iter_bytes

    def watched() -> Iterator[bytes]:
        for chunk in chunks():
            alive()
            yield chunk

    response.iter_bytes = watched


class Transport:
    def __init__(self, sdk: ModuleType, client: Callable[..., Any], settings: Settings, base: str) -> None:
        self._sdk = sdk
        self._settings = settings
        self._host = urlsplit(base).netloc.rpartition("@")[2] or settings.provider
        # With its encoding: the tools are most of it, and seldom change.
        self._head: tuple[Json, str] = {}, ""
        self.stream_class: Any = sdk.Stream[object]
        self.headers = {"Content-Type": "application/json"} | settings.extra_headers
        key = settings.api_key.get_secret_value()
        if settings.habits.key_header and key:
            self.headers[settings.habits.key_header] = key
        patience = max(settings.first_event_timeout, settings.stall_timeout) + 5
        options: Json = {"base_url": base or None, "max_retries": 0, "timeout": sdk.Timeout(patience, connect=10)}
        if not settings.in_cloud:  # those clients find their cloud's credentials themselves
            options |= {"api_key": key or "none", "default_query": dict(parse_qsl(urlsplit(settings.api_base).query))}
        # An SDK sends an account's IDs and custom headers from the environment to any address that it is given.
        prefix = f"{settings.provider.upper()}_"
        account = [prefix + name for name in ("ORG_ID", "PROJECT_ID", "CUSTOM_HEADERS")]
        with _hidden(prefix, account if settings.at_vendor else ()):
            self._client = client(**options)

    def events(
        self, path: str, head: Json, history: str, items: Sequence[str], tail: Json, alive: Callable[[], None]
    ) -> Iterator[Json]:
        """Post `head`, then the history, then `tail`: what varies comes last, so that requests share a prefix."""
        tail = _merged({"stream": True} | tail, self._settings.extra_body)
        head = {name: value for name, value in head.items() if name not in tail}
        known, encoded = self._head
        if head != known:
            self._head = head, (encoded := encode(head))
        body = f'{encoded[:-1]},"{history}":[{",".join(items)}],{encode(tail)[1:]}'
        # A cloud's client rewrites the body, and so needs it parsed.
        sent = {"body": json.loads(body)} if self._settings.in_cloud else {"content": body.encode()}
        has_output = False
        try:
            with self._client.post(
                path,
                cast_to=object,
                stream=True,
                stream_cls=self.stream_class,
                options={"headers": self.headers},
                **sent,
            ) as stream:
                if "html" in stream.response.headers.get("content-type", ""):
                    cause, fix = f"{self._host} answered with a web page", "Check that --api-base ends in /v1."
                    raise ProviderError(Exit.PROVIDER_UNUSABLE, cause, may_have_cost=False, fix=fix)
                _watch(stream.response, alive)
                for event in stream:
                    has_output = has_output or _is_output(event)
                    if event.get("type") == "error":
                        raise self._failure(reported_error(event), has_output)
                    yield event
        except self._sdk.APIStatusError as error:
            status = None if error.status_code == 200 else error.status_code
            reported = reported_error(error.body or error.message, status, error.response.headers)
            raise self._failure(reported, has_output) from None
        except self._sdk.APIConnectionError as error:
            cause = f"the connection to {self._host} failed: {error.__cause__ or error}"
            raise self._failure(ProviderError(Exit.PROVIDER_UNREACHABLE, cause, "outage"), has_output) from None
        except self._sdk.APIError as error:
            raise self._failure(reported_error(error.body or error.message), has_output) from None

        except Exception as error:
            is_the_clouds = type(error) is RuntimeError or type(error).__module__.startswith(CLOUD_LIBRARIES)
            if not (self._settings.in_cloud and is_the_clouds):
                raise
            cause, fix = f"its client failed: {error}", "Check your cloud's credentials, region and project."
            raise ProviderError(Exit.PROVIDER_HTTP, cause, "permanent", may_have_cost=has_output, fix=fix) from None

    @staticmethod
    def _failure(error: ProviderError, has_output: bool) -> ProviderError:
        error.may_have_cost = has_output
        return error


def _is_output(event: Json) -> bool:
    if "choices" in event:
        deltas = ((choice.get("delta") or {}) for choice in event["choices"] or ())
        return any(value for delta in deltas for name, value in delta.items() if name != "role")
    return str(event.get("type")).startswith(("content_block", "response.output", "response.reasoning"))
