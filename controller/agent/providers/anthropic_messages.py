"""Anthropic's Messages API."""

import importlib
import json
from collections import defaultdict
from collections.abc import Callable, Sequence

import anthropic

from ....receipts.events import Call, CallEnded
from ....receipts.usage import Tokens
from .settings import Settings
from .transport import Transport
from .wire import Json, Reply, Request, call_ids, encode, ended_early, unusable

FAST_MODE = "fast-mode-2026-02-01"
# For each provider, the SDK's client and a module that it needs.
CLIENTS = {
    "anthropic": ("Anthropic", "anthropic"),
    "bedrock": ("AnthropicBedrock", "botocore"),
    "vertex": ("AnthropicVertex", "google.auth"),
}


class Messages:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        client, needs = CLIENTS[settings.provider]
        importlib.import_module(needs)  # the client would only miss it at the first request
        base = settings.base if settings.provider == "vertex" else settings.base.removesuffix("/v1")
        self._transport = Transport(anthropic, getattr(anthropic, client), settings, base)
        if settings.speed == "fast":
            betas = [self._transport.headers.get("anthropic-beta"), FAST_MODE]
            self._transport.headers["anthropic-beta"] = ",".join(filter(None, betas))
        self._habits = settings.habits
        lifetime = {"ttl": "1h"} if settings.prompt_cache_ttl == "1h" else {}
        self._breakpoint: Json = {}
        if settings.prompt_cache != "off":
            self._breakpoint = {"cache_control": {"type": "ephemeral", **lifetime}}

    def user(self, text: str, shared: Sequence[str] = ()) -> list[str]:
        first = [{"type": "text", "text": part, **self._breakpoint} for part in shared]
        return [encode({"role": "user", "content": [*first, {"type": "text", "text": text}]})]

    def results(self, ended: Sequence[CallEnded]) -> list[str]:
        blocks = [
            {"type": "tool_result", "tool_use_id": end.call, "content": end.text, "is_error": bool(end.fault)}
            for end in ended
        ]
        return [encode({"role": "user", "content": blocks})]

    def _options(self) -> Json:
        settings, options = self._settings, dict[str, object]()
        if settings.temperature is not None:
            options["temperature"] = settings.temperature
        if settings.effort == "none":
            options["thinking"] = {"type": "disabled"}
        elif settings.effort:
            options["output_config"] = {"effort": "low" if settings.effort == "minimal" else settings.effort}
            options |= {"thinking": {"type": "adaptive"}} if self._habits.thinks_when_asked else {}
        return options | ({"speed": "fast"} if settings.speed == "fast" else {})

    def ask(self, request: Request, alive: Callable[[], None]) -> Reply:
        head = {
            "model": self._settings.model,
            "tools": [
                {"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools
            ],
            "system": [{"type": "text", "text": request.system, **self._breakpoint}],
        }
        # At the top level, the breakpoint follows the end of the history without any edit to it.
        tail, items = {"max_tokens": request.max_tokens} | self._options(), request.items
        if self._habits.takes_top_level_cache_control:
            tail |= self._breakpoint
        else:
            last = json.loads(items[-1])
            last["content"][-1] |= self._breakpoint
            items = [*items[:-1], encode(last)]
        blocks: dict[int, Json] = {}
        pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        usage: Json = {}
        ending: Json = {}
        for event in self._transport.events("/v1/messages", head, "messages", items, tail, alive):
            if event["type"] == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif event["type"] == "content_block_delta":
                for name in ("text", "thinking", "signature", "partial_json"):
                    if name in event["delta"]:
                        pieces[event["index"], name].append(event["delta"][name])
            elif event["type"] == "message_delta":
                ending = event["delta"]
            # Counts are cumulative, so a later one replaces an earlier one.
            counts = event.get("usage") or event.get("message", {}).get("usage") or {}
            usage |= {name: count for name, count in counts.items() if count is not None}
        tokens = _tokens(usage)
        if not (reason := ending.get("stop_reason")):
            raise ended_early(tokens.model_copy(update={"output": None}))
        if reason not in ("tool_use", "end_turn", "stop_sequence"):
            details = ending.get("stop_details") or {}
            detail = ": ".join(filter(None, (details.get("category"), details.get("explanation"))))
            raise unusable(reason, tokens, detail)
        for (index, name), parts in pieces.items():
            blocks[index][name] = (blocks[index].get(name) or "") + "".join(parts)
        return _reply(list(blocks.values()), tokens)


def _tokens(usage: Json) -> Tokens:
    cached, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    total = usage["input_tokens"] + (cached or 0) + (written or 0) if "input_tokens" in usage else None
    return Tokens(input=total, cached=cached, cache_write=written, output=usage.get("output_tokens"))


def _reply(blocks: list[Json], tokens: Tokens) -> Reply:
    uses = [block for block in blocks if block["type"] == "tool_use"]
    calls = []
    for use, call_id in zip(uses, call_ids(use.get("id") for use in uses), strict=True):
        arguments = use.pop("partial_json", "") or encode(use.get("input") or {})
        try:
            parsed = json.loads(arguments)
        except ValueError:  # the call's result will say so
            parsed = {}
        use |= {"id": call_id, "input": parsed if isinstance(parsed, dict) else {}}
        calls.append(Call(id=call_id, name=use["name"], arguments=arguments))
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    # The API sends blank text, but refuses to take it back.
    content = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    message = {"role": "assistant", "content": content or [{"type": "text", "text": "(no reply)"}]}
    return Reply(text, calls, [encode(message)], tokens)
