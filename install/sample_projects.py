"""The throwaway projects of `tabilet demo` and `tabilet eval`."""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..sandbox.engine import Engine
from ..sandbox.git import Git
from .image_build import pull
from .stacks.python import DEFAULT_BASE

BASE_IMAGE = "tabilet-base:1"


def load_sample(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / f"samples/{name}.toml").read_text(encoding="utf-8"))


def create_project(root: Path, files: Mapping[str, str]) -> Path:
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text, encoding="utf-8")
    git = Git(root, None)
    git.run("init", "-q", "--template=", "-b", "main")
    git.run("config", "user.name", "Tabilet sample")
    git.run("config", "user.email", "sample@example.invalid")
    git.run("add", "--all")
    git.run("commit", "-q", "-m", "Start")
    return root


def sample_image(chosen: str | None, engine_socket: str | None, say: Callable[[str], None], *, may_pull: bool) -> str:
    """An image with Python: the chosen one, a local one, or a pulled one."""
    engine, python = Engine(engine_socket), DEFAULT_BASE
    candidates = [chosen] if chosen else [BASE_IMAGE, python]
    if local := next((name for name in candidates if engine.find_image(name)), None):
        return local
    if may_pull:
        say(f"Pulling {candidates[-1]}")
        pull(engine, candidates[-1])
    return candidates[-1]
