"""What a project is built with, read from its manifests. They only ever suggest."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import Exit, Stop

# For each stack: the template's default base, the files that mark it, and the further files that a build needs.
STACKS = {
    "python": (
        "python:3.12-slim",
        ("pyproject.toml", "requirements*.txt", "*-requirements.txt", "requirements/*.txt", "setup.cfg", "setup.py"),
        ("constraints*.txt", "requirements*.in"),
    ),
    "node": ("node:22-slim", ("package.json",), ("package-lock.json", "npm-shrinkwrap.json")),
    "go": ("golang:1", ("go.mod",), ("go.sum",)),
    "rust": ("rust:1", ("Cargo.toml",), ("Cargo.lock", "*/Cargo.toml", "crates/*/Cargo.toml")),
}


def _files(project: Path, patterns: tuple[str, ...]) -> list[Path]:
    # Never through a link, which could hand any file of the user's to a build that has a network.
    return sorted({p for pattern in patterns for p in project.glob(pattern) if p.is_file() and p.resolve() == p})


def detect_stack(project: Path) -> str | None:
    marked = (name for name, (_, marks, _) in STACKS.items() if _files(project, marks))
    return next(marked, "python" if _files(project, ("*.py",)) else None)


def manifests(project: Path, stack: str) -> dict[str, bytes]:
    _, marks, more = STACKS[stack]
    found = {path.relative_to(project).as_posix(): path.read_bytes() for path in _files(project, marks + more)}
    if stack == "node" and "package.json" in found:
        spaces = parsed(found, "package.json").get("workspaces", [])
        named = map(posixpath.normpath, spaces.get("packages", []) if isinstance(spaces, dict) else spaces)
        globs = [glob for glob in named if not glob.startswith(("/", "..", "!"))]
        members = _files(project, tuple(f"{glob}/package.json" for glob in globs))
        found |= {p.relative_to(project).as_posix(): p.read_bytes() for p in members if "node_modules" not in p.parts}
    return found


def text_of(files: dict[str, bytes], name: str) -> str:
    try:
        return files.get(name, b"").decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Stop(Exit.USAGE, f"{name} is not UTF-8.", "Save it as UTF-8.") from error


def parsed(files: dict[str, bytes], name: str) -> dict[str, Any]:
    parse: Callable[[str], Any] = json.loads if name.endswith(".json") else tomllib.loads
    try:
        return dict(parse(text_of(files, name))) if name in files else {}
    except (ValueError, TypeError) as error:
        raise Stop(Exit.USAGE, f"{name} cannot be read: {error}.", "Fix it.") from error


def suggested_checks(project: Path, stack: str | None) -> dict[str, list[str]]:
    if stack == "go":
        return {"test": ["go", "test", "./..."], "lint": ["go", "vet", "./..."]}
    if stack == "rust":
        return {"test": ["cargo", "test", "--offline"]}
    files = manifests(project, stack) if stack in STACKS else {}
    if stack == "node":
        scripts = parsed(files, "package.json").get("scripts", {})
        return {name: ["npm", "run", name] for name in ("test", "lint", "typecheck") if name in scripts}
    if stack != "python":
        return {}
    said = " ".join(text_of(files, name) for name in files)
    checks = {"test": ["python3", "-m", *(["pytest", "-q"] if uses_pytest(project, said) else ["unittest", "-q"])]}
    return checks | ({"lint": ["ruff", "check", "--no-fix"]} if re.search(r"\bruff\b", said) else {})


def uses_pytest(project: Path, manifest_text: str) -> bool:
    tests = _files(
        project, ("pytest.ini", "tox.ini", "conftest.py", "test*/conftest.py", "test_*.py", "test*/test_*.py")
    )
    signs = re.compile(rb"pytest|^def test", re.MULTILINE)
    named = any(path.name in ("pytest.ini", "conftest.py") or signs.search(path.read_bytes()) for path in tests[:50])
    return named or "pytest" in manifest_text
