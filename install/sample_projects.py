"""The throwaway projects of `tabilet demo` and `tabilet eval`."""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..images.build import pull
from ..images.stacks.python import DEFAULT_BASE
from ..sandbox.containers.engine import Engine
from ..sandbox.files import write_files
from ..sandbox.git.gateway import Git

BASE_IMAGE = "tabilet-base:1"


def load_sample(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / f"samples/{name}.toml").read_text(encoding="utf-8"))


def create_project(root: Path, files: Mapping[str, str]) -> Path:
    write_files(root, {path: text.encode() for path, text in files.items()})
    git = Git(root, None)
    git.run("init", "-q", "--template=", "-b", "main")
    git.run("config", "user.name", "Tabilet sample")
    git.run("config", "user.email", "sample@example.invalid")
    git.run("add", "--all")
    git.run("commit", "-q", "-m", "Start")
    return root


def sample_image(chosen: str | None, engine: Engine, say: Callable[[str], None], *, may_pull: bool) -> str:
    """An image with Python: the chosen one, a local one, or a pulled one."""
    candidates = [chosen] if chosen else [BASE_IMAGE, DEFAULT_BASE]
    if local := next((name for name in candidates if engine.find_image(name)), None):
        return local
    if may_pull:
        say(f"Pulling {candidates[-1]}")
        pull(engine, candidates[-1])
    return candidates[-1]
