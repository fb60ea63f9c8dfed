"""A Python project's third-party requirements, without the project itself: that must come from /workspace."""

import configparser
import re
from pathlib import Path

from .stacks import parsed, suggested_checks, text_of

DEVELOPMENT = re.compile(r"(dev|develop|development|test|tests|testing|lint|typing|check)s?", re.IGNORECASE)
_LOCAL = re.compile(r"\s*(-e\s*|--editable[\s=]+)?(\.|/|file:)")
_NAME_AND_EXTRAS = re.compile(r"\s*([\w.-]+)\s*(?:\[(.*?)\])?")


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _declared(files: dict[str, bytes]) -> tuple[str, list[str]]:
    """The project's name, and the requirements in pyproject.toml and setup.cfg for running and testing it."""
    pyproject, setup = parsed(files, "pyproject.toml"), configparser.ConfigParser(interpolation=None, strict=False)
    setup.read_string(text_of(files, "setup.cfg"))
    project, poetry = pyproject.get("project", {}), pyproject.get("tool", {}).get("poetry", {})
    name = _canonical(project.get("name") or poetry.get("name") or setup.get("metadata", "name", fallback=""))
    in_setup = dict(setup.items("options.extras_require")) if setup.has_section("options.extras_require") else {}
    extras = {key: value.splitlines() for key, value in in_setup.items()} | project.get("optional-dependencies", {})
    groups = pyproject.get("dependency-groups", {})
    queue = [*project.get("dependencies", []), *setup.get("options", "install_requires", fallback="").splitlines()]
    queue += [
        entry for table in (extras, groups) for key in table if DEVELOPMENT.fullmatch(key) for entry in table[key]
    ]
    for table in (poetry, *(group for key, group in poetry.get("group", {}).items() if DEVELOPMENT.fullmatch(key))):
        # By name only: Poetry's version syntax is not pip's.
        queue += [package for package in table.get("dependencies", {}) if package != "python"]
    wanted = []
    for entry in queue:
        if isinstance(entry, dict):
            queue += groups.pop(entry.get("include-group"), [])
        elif (match := _NAME_AND_EXTRAS.match(entry)) and _canonical(match[1]) == name:
            queue += [more for extra in (match[2] or "").split(",") for more in extras.pop(extra.strip(), [])]
        elif match:
            wanted.append(entry.strip())
    return name, wanted


def build_context(project: Path, files: dict[str, bytes]) -> tuple[str, dict[str, bytes]]:
    """The project's name, and requirements files of which `tabilet-requirements.txt` names all that is needed."""
    name, wanted = _declared(files)
    context = {}
    for path in (path for path in files if path.endswith(".txt")):
        lines = [line for line in text_of(files, path).splitlines() if not _LOCAL.match(line)]
        context[path] = "\n".join([*lines, ""]).encode()
        words = set(re.split(r"[-_./]", path)) - {"requirements", "txt", "base", "main"}
        if "constraints" not in words and all(DEVELOPMENT.fullmatch(word) for word in words):
            wanted.append(f"-r {path}")
    said = " ".join([*wanted, *(data.decode() for data in context.values())])
    tools = {word for argv in suggested_checks(project, "python").values() for word in argv} & {"pytest", "ruff"}
    wanted += [tool for tool in sorted(tools) if not re.search(rf"\b{tool}(?![\w-])", said)]
    return name, context | {"tabilet-requirements.txt": "\n".join([*dict.fromkeys(wanted), ""]).encode()}
