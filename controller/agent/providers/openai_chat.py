"""Chat Completions, as OpenAI and the many servers that imitate it really speak it."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from itertools import pairwise, takewhile
from typing import Any

import openai

from ....receipts.events import Call, CallEnded
from ....receipts.usage import Tokens
from ...background import in_background
from .openai_common import OpenAIWire, read_usage
from .settings import Settings
from .vendors import NOT_TAKEN_BACK
from .wire import Json, Reply, Request, call_ids, encode, ended_early, unusable

DRAIN_SECONDS = 0.1
# Some servers repeat these in each delta.
NEVER_JOINED = ("role", "id", "type", "name")


class _ReadToTheEnd(openai.Stream[object]):
    """The SDK hangs up at `[DONE]`, which would cost a new connection and TLS handshake on every turn."""

    def _iter_events(self) -> Iterator[Any]:
        events = super()._iter_events()
        yield from takewhile(lambda event: not event.data.startswith("[DONE]"), events)
        # The reply is whole, so a server that now stalls or breaks the connection costs nothing more.
        wait([in_background(lambda: list(events))], DRAIN_SECONDS)


class ChatCompletions(OpenAIWire):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._transport.stream_class = _ReadToTheEnd

    def results(self, ended: Sequence[CallEnded]) -> list[str]:
        return [encode({"role": "tool", "tool_call_id": end.call, "content": end.text}) for end in ended]

    def ask(self, request: Request, alive: Callable[[], None]) -> Reply:
        head = {
            "model": self._settings.model,
            "tools": [{"type": "function", "function": vars(t)} for t in request.tools],
        }
        tail = {
            "stream_options": {"include_usage": True},
            self._habits.reply_limit_field: request.max_tokens,
            **({"reasoning_effort": self._settings.effort} if self._settings.effort else {}),
        } | self._options(request, knows_cache_key=self._habits.knows_cache_key)
        items = [encode({"role": "system", "content": request.system}), *request.items]
        items = list(_bridged(items)) if self._habits.refuses_user_after_tool else items
        message: Json = {}
        calls: list[Json] = []
        tokens, reason = Tokens(), None
        for chunk in self._transport.events("/chat/completions", head, "messages", items, tail, alive):
            if chunk.get("usage"):
                tokens = read_usage(chunk["usage"], "prompt_tokens", "completion_tokens")
            for choice in (chunk.get("choices") or [])[:1]:
                delta = choice.get("delta") or {}
                for piece in delta.pop("tool_calls", None) or []:
                    _add_to_call(calls, piece)
                _accumulate(message, delta)
                reason = choice.get("finish_reason") or reason
        if not reason:
            raise ended_early(tokens)
        if reason in ("length", "content_filter", "error") or message.get("refusal"):
            raise unusable("refusal" if message.get("refusal") else reason, tokens, message.get("refusal") or "")
        return _reply(message, calls, tokens)


def _bridged(items: Sequence[str]) -> Iterator[str]:
    for before, item in pairwise(["", *items]):
        if before.startswith('{"role":"tool"') and item.startswith('{"role":"user"'):
            yield encode({"role": "assistant", "content": "Understood."})
        yield item


def _joined_details(pieces: list[Json]) -> list[Json]:
    """OpenRouter streams one block of reasoning as many entries, and wants the block back."""
    whole: list[Json] = []
    for piece in pieces:
        last = whole[-1] if whole else {}
        is_more = all(piece.get(name) == last.get(name) for name in ("type", "index")) and not last.get("signature")
        if whole and is_more and piece.get("type") in ("reasoning.text", "reasoning.summary"):
            joined = [name for name in ("text", "summary") if name in last | piece]
            texts = {name: (last.get(name) or "") + (piece.get(name) or "") for name in joined}
            last |= {name: value for name, value in piece.items() if value} | texts
        else:
            whole.append(piece)
    return whole


def _accumulate(whole: Json, delta: Json) -> None:
    """Join a delta's fields, known or not: vendors want their own back unchanged."""
    for name, value in delta.items():
        known = whole.get(name)
        if isinstance(value, dict) and isinstance(known, dict):
            _accumulate(known, value)
        elif isinstance(value, str | list) and type(known) is type(value) and name not in NEVER_JOINED:
            whole[name] += value
        elif value is not None and (name not in whole or value != ""):
            whole[name] = value


def _add_to_call(calls: list[Json], piece: Json) -> None:
    # Indexes may be missing, or all zero: a new ID, or failing that a new name, starts a new call.
    if piece.get("id"):
        same = (call for call in reversed(calls) if call.get("id") == piece["id"])
        known = next((call for call in same if call.get("index") == piece.get("index")), None)
    else:
        known = next((call for call in reversed(calls) if piece.get("index") in (None, call.get("index"))), None)
    if known and (piece.get("function") or {}).get("name") and _is_json(known.get("function", {}).get("arguments")):
        known = None
    if known is None:
        calls.append(known := {})
    _accumulate(known, piece)


def _is_json(arguments: object) -> bool:
    try:
        return isinstance(json.loads(arguments) if isinstance(arguments, str) else arguments, dict)
    except ValueError:
        return False


def _reply(message: Json, uses: list[Json], tokens: Tokens) -> Reply:
    calls = []
    for use, call_id in zip(uses, call_ids(use.get("id") for use in uses), strict=True):
        function = use.setdefault("function", {})
        given = function.get("arguments") or "{}"
        arguments = given if isinstance(given, str) else encode(given)
        calls.append(Call(id=call_id, name=function.get("name") or "", arguments=arguments))
        # A server would refuse the whole history over one malformed call; its result will say what was wrong.
        function |= {"name": function.get("name") or "unnamed", "arguments": arguments if _is_json(arguments) else "{}"}
        use |= {"id": call_id, "type": "function"}
        use.pop("index", None)
    message = {name: value for name, value in message.items() if name not in NOT_TAKEN_BACK}
    if message.get("reasoning_details"):
        message["reasoning_details"] = _joined_details(message["reasoning_details"])
    text = message["content"] if isinstance(message.get("content"), str) else ""
    message |= {"role": "assistant", "content": message.get("content") or (None if uses else "(no reply)")}
    return Reply(text, calls, [encode(message | ({"tool_calls": uses} if uses else {}))], tokens)
