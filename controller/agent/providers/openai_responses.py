"""OpenAI's Responses API, with nothing stored on the server."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ....receipts.events import Call, CallEnded
from ....receipts.usage import Tokens
from .openai_common import OpenAIWire, read_usage
from .wire import Json, Reply, Request, call_ids, encode, ended_early, reported_error, unusable


class Responses(OpenAIWire):
    TEXT_PART = "input_text"

    def results(self, ended: Sequence[CallEnded]) -> list[str]:
        return [encode({"type": "function_call_output", "call_id": end.call, "output": end.text}) for end in ended]

    def ask(self, request: Request, alive: Callable[[], None]) -> Reply:
        head = {
            "model": self._settings.model,
            "store": False,
            "tools": [{"type": "function", **vars(tool), "strict": False} for tool in request.tools],
            "instructions": request.system,
        }
        tail = {"max_output_tokens": request.max_tokens} | self._options(request, knows_cache_key=True)
        if self._settings.effort:
            tail["reasoning"] = {"effort": self._settings.effort}
        items: list[Json] = []
        last: Json = {}
        for event in self._transport.events("/responses", head, "input", request.items, tail, alive):
            if event["type"] == "response.output_item.done":
                items.append(event["item"])
            elif event["type"] in ("response.completed", "response.incomplete", "response.failed"):
                last = event
        if not last:
            raise ended_early(Tokens())
        response = last["response"]
        tokens = read_usage(response.get("usage"), "input_tokens", "output_tokens")
        if last["type"] == "response.failed":
            failure = reported_error(response.get("error") or "the response failed")
            raise replace(failure, tokens=tokens, may_have_cost=bool(items or tokens.total))
        if last["type"] == "response.incomplete":
            raise unusable((response.get("incomplete_details") or {}).get("reason") or "incomplete", tokens)
        return _reply(items or response.get("output") or [], tokens)


def _reply(items: list[Json], tokens: Tokens) -> Reply:
    parts = [part for item in items if item["type"] == "message" for part in item.get("content") or []]
    if refusal := next((part["refusal"] for part in parts if part.get("refusal")), None):
        raise unusable("refusal", tokens, refusal)
    uses = [item for item in items if item["type"] == "function_call"]
    for use, call_id in zip(uses, call_ids(use.get("call_id") for use in uses), strict=True):
        use["call_id"] = call_id
    calls = [Call(id=use["call_id"], name=use["name"], arguments=use.get("arguments") or "{}") for use in uses]
    native = [encode(item) for item in items or [{"role": "assistant", "content": "(no reply)"}]]
    return Reply("".join(part.get("text") or "" for part in parts), calls, native, tokens)
