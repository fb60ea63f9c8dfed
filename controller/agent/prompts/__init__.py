"""Everything that a model is told, as data files."""

import functools
import tomllib
from pathlib import Path

_FOLDER = Path(__file__).parent


@functools.cache
def prompt(name: str) -> str:
    return (_FOLDER / f"{name}.md").read_text(encoding="utf-8").strip()


@functools.cache
def _table(name: str) -> dict[str, str]:
    return tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))


def tool_description(name: str) -> str:
    return _table("tools")[name]


def notice(name: str, /, **values: object) -> str:
    return _table("notices")[name].format(**values)
