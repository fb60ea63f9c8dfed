"""A conversation's tools: their schemas, and the checking and running of calls."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from ...errors import Refusal
from ...receipts.events import Call
from ...receipts.record import explain
from ..prompts import notice, tool_description
from ..providers.wire import Json, ToolSchema
from ..text import one_line

Outcome = TypeVar("Outcome", covariant=True)
CALL_CHARS = 4 << 20


@dataclass(frozen=True)
class Tool(Generic[Outcome]):
    name: str
    arguments: type[BaseModel]
    handler: Callable[[Any], Outcome]
    # False where running an interrupted call again could repeat an effect.
    repeatable: bool = True
    # Describes what the call will change, so that a later launch can tell whether it did.
    witness: Callable[[Any], str] | None = None


def _plain(node: Any, definitions: Json) -> Any:
    """Many servers understand neither `$ref` nor nullable unions."""
    if isinstance(node, list):
        return [_plain(entry, definitions) for entry in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _plain(definitions[node["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in node:
        node = {name: value for name, value in node.items() if name != "anyOf"} | node["anyOf"][0]
    kept = ("type", "description", "items", "required", "enum", "additionalProperties")
    plain = {name: _plain(value, definitions) for name, value in node.items() if name in kept}
    if "properties" in node:
        plain["properties"] = {name: _plain(value, definitions) for name, value in node["properties"].items()}
    return plain


@functools.cache
def _schema(name: str, arguments: type[BaseModel]) -> ToolSchema:
    schema = arguments.model_json_schema()
    return ToolSchema(name, tool_description(name), _plain(schema, schema.get("$defs", {})))


class Toolbox(Generic[Outcome]):
    def __init__(self, tools: Sequence[Tool[str]], closers: Sequence[Tool[Outcome]]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self.closers = {tool.name: tool for tool in closers}
        self.schemas = [_schema(tool.name, tool.arguments) for tool in (*tools, *closers)]

    def _read(self, call: Call) -> tuple[Tool[object], BaseModel]:
        if not (tool := self._tools.get(call.name) or self.closers.get(call.name)):
            names = ", ".join(schema.name for schema in self.schemas)
            raise Refusal(f"There is no tool {call.name[:100]!r} in this conversation. There are: {names}.")
        if len(call.arguments) > CALL_CHARS:
            raise Refusal(f"The call is over the limit of {CALL_CHARS >> 20} MiB. Do it in smaller steps.")
        try:
            given = json.loads(call.arguments, object_hook=lambda d: {k: v for k, v in d.items() if v is not None})
            return tool, tool.arguments.model_validate_json(json.dumps(given))
        except (ValueError, RecursionError) as error:
            text = f"The arguments of {call.name} are not the JSON object that it takes: {explain(error)}."
            raise Refusal(text, "call", f"gave {call.name} bad arguments") from error

    def describe(self, call: Call) -> tuple[str, str]:
        """A line for the user, and the call's witness."""
        tool, arguments = self._read(call)
        subject = next((value for _, value in arguments if isinstance(value, str)), "")
        return one_line(subject[:1000], 300), tool.witness(arguments) if tool.witness else ""

    def call(self, call: Call) -> str:
        return self._tools[call.name].handler(self._read(call)[1]) or "(empty)"

    def close(self, call: Call) -> Outcome:
        return self.closers[call.name].handler(self._read(call)[1])

    def after_interruption(self, call: Call, witness: str) -> str:
        """The result of a call that a stop cut short, or "" if it can simply run again."""
        tool, arguments = self._read(call)
        if not tool.repeatable:
            return notice("unknown_outcome")
        return "Done." if tool.witness and tool.witness(arguments) != witness else ""
