"""Every tool's schema. All conversations are offered the same list, so that a provider caches it once."""

import functools
from typing import Any

from pydantic import BaseModel

from ..prompts import tool_description
from . import closing, proposing, reading, structure, writing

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
    "propose": proposing.Propose,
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
    kept = ("type", "description", "items", "required", "enum", "additionalProperties")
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
