"""The tools that one conversation may use, and the checking and running of its calls."""

import functools
import json
from collections.abc import Sequence
from typing import Any, Generic

from pydantic import BaseModel

from ....errors import Refusal
from ....receipts.events import Call
from ....receipts.stored import explain
from ...text import one_line
from ..prompts import notice, tool_description
from ..providers.wire import ToolSchema
from . import closing, reading, structure, writing
from .tool import Outcome, Tool

CALL_CHARS = 4 << 20


# All conversations are offered the same list, so that a provider caches it once.
ARGUMENTS: dict[str, type[BaseModel]] = {
    "read_file": reading.ReadFile,
    "list_files": reading.ListFiles,
    "search": reading.Search,
    "outline": structure.Outline,
    "find_symbol": structure.FindSymbol,
    "read_output": reading.ReadOutput,
    "git_log": reading.GitLog,
    "git_show": reading.GitShow,
    "write_file": writing.WriteFile,
    "edit_file": writing.EditFile,
    "restore_file": writing.RestoreFile,
    "run": writing.Run,
    "run_check": closing.RunCheck,
    "finish": closing.Finish,
    "block": closing.Block,
    "ask_user": closing.AskUser,
    "propose": closing.Propose,
    "stop": closing.GiveUp,
    "verdict": closing.Verdict,
    "consolidate": closing.Consolidate,
}


def _plain(node: Any, definitions: dict[str, Any]) -> Any:
    """Many servers understand neither `$ref` nor nullable unions."""
    if isinstance(node, list):
        return [_plain(entry, definitions) for entry in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _plain(definitions[node["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in node:
        node = {name: value for name, value in node.items() if name != "anyOf"} | node["anyOf"][0]
    # An object's description is its class's docstring, which is for readers of the code.
    kept = ("type", "items", "required", "enum", "additionalProperties", "" if "properties" in node else "description")
    plain = {name: _plain(value, definitions) for name, value in node.items() if name in kept and value}
    if "properties" in node:
        plain["properties"] = {name: _plain(value, definitions) for name, value in node["properties"].items()}
    return plain


@functools.cache
def schemas() -> list[tuple[str, str, dict[str, Any]]]:
    """Each tool's name, description and parameters."""
    generated = {name: arguments.model_json_schema() for name, arguments in ARGUMENTS.items()}
    return [
        (name, tool_description(name), _plain(schema, schema.get("$defs", {}))) for name, schema in generated.items()
    ]


class Toolbox(Generic[Outcome]):
    def __init__(self, tools: Sequence[Tool[str]], closers: Sequence[Tool[Outcome]]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self.closers = {tool.name: tool for tool in closers}
        self.schemas = [ToolSchema(*schema) for schema in schemas()]

    def with_more(self, more: Sequence[tuple[Tool[str], ToolSchema]]) -> "Toolbox[Outcome]":
        toolbox = Toolbox([*self._tools.values(), *(tool for tool, _ in more)], list(self.closers.values()))
        toolbox.schemas += [schema for _, schema in more]
        return toolbox

    def _read(self, call: Call) -> tuple[Tool[object], BaseModel]:
        if not (tool := self._tools.get(call.name) or self.closers.get(call.name)):
            names = ", ".join([*self._tools, *self.closers])
            raise Refusal(f"There is no tool {call.name[:100]!r} in your role. Yours are: {names}.")
        if len(call.arguments) > CALL_CHARS:
            raise Refusal(f"The call is over the limit of {CALL_CHARS >> 20} MiB. Do it in smaller steps.")
        try:
            given = json.loads(call.arguments, object_hook=lambda d: {k: v for k, v in d.items() if v is not None})
            return tool, tool.arguments.model_validate_json(json.dumps(given))
        except (ValueError, RecursionError) as error:
            text = f"The arguments of {call.name} are not the JSON object that it takes: {explain(error)}."
            raise Refusal(text, "call", f"gave {call.name} bad arguments") from error

    def describe(self, call: Call) -> tuple[str, str]:
        """A line for the user, and a digest of what the call will change."""
        tool, arguments = self._read(call)
        subject = next((value for _, value in arguments if isinstance(value, str)), "")
        return one_line(subject[:1000], 300), tool.state_digest(arguments) if tool.state_digest else ""

    def call(self, call: Call) -> str:
        return self._tools[call.name].handler(self._read(call)[1]) or "(empty)"

    def close(self, call: Call) -> Outcome:
        return self.closers[call.name].handler(self._read(call)[1])

    def after_interruption(self, call: Call, state_before: str) -> str:
        """The result of a call that a stop cut short, or "" if it can simply run again."""
        tool, arguments = self._read(call)
        if not tool.repeatable:
            return notice("unknown_outcome")
        return "Done." if tool.state_digest and tool.state_digest(arguments) != state_before else ""
