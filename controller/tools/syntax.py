"""Finds a syntax error that an edit has just made, so that the model hears of it at once."""

import ast
import json
import tomllib
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath

from .structure import SOURCE_BYTES, Source, has_grammar


def _python(data: bytes) -> object:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(data)


EXACT_PARSERS: dict[str, Callable[[bytes], object]] = {
    ".py": _python,
    ".json": json.loads,
    ".toml": lambda data: tomllib.loads(data.decode("utf-8-sig")),
}


def _exact_fault(path: str, data: bytes) -> str:
    try:
        if data and (parse := EXACT_PARSERS.get(PurePosixPath(path).suffix)):
            parse(data)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return ""


def new_syntax_error(path: str, before: bytes, after: bytes) -> str:
    """A parser that already stumbled over the old text knows too little of the dialect to be believed."""
    if len(after) > SOURCE_BYTES:
        return ""
    if (fault := _exact_fault(path, after)) and not _exact_fault(path, before):
        return fault
    if has_grammar(path) and (fault or PurePosixPath(path).suffix not in EXACT_PARSERS):
        lines = Source(path, after).error_lines()
        if lines and not Source(path, before).error_lines():
            return f"near line {lines[0]}"
    return ""
