"""What a project's CI workflows, task runners and pre-commit pins say about its checks. They only ever suggest."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from typing import Any

from ...errors import Stop
from .committed import Folder, dig, listed


def documents(folder: Folder, *globs: str) -> Iterator[dict[str, Any]]:
    """A YAML file that does not parse is no reason to refuse a project."""
    top = Folder(folder.tree, "")
    for name in top.matching(*globs):
        with contextlib.suppress(Stop):
            yield top.parsed(name, "yaml")


def jobs(folder: Folder) -> Iterator[dict[str, Any]]:
    for workflow in documents(folder, ".github/workflows/*.yml", ".github/workflows/*.yaml"):
        if isinstance(by_name := dig(workflow, "jobs"), dict):
            yield from (job for job in by_name.values() if isinstance(job, dict))


def known_lines(folder: Folder) -> list[str]:
    scripts = [str(dig(step, "run")) for job in jobs(folder) for step in listed(job, "steps")]
    runners = folder.files("tox.ini", "Makefile", "justfile", "Justfile", "scripts/test", "scripts/test.sh")
    scripts += [data.decode(errors="replace") for data in runners.values()]
    lines = (line.strip() for script in scripts for line in re.split(r"\n|&&", re.sub(r"\\\r?\n", " ", script)))
    return [line for line in lines if not line.startswith("#")]


def arguments_after(folder: Folder, program: str) -> Iterator[list[str]]:
    """The words that follow this pattern in each known command, less those that hold a variable."""
    for line in known_lines(folder):
        if (found := re.search(rf"(?:^|[\s@}}]){program}(?:\s+(.*)|$)", line)) and not re.search(r"install|deps", line):
            with contextlib.suppress(ValueError):
                words = shlex.split(re.sub(r"\$?\{+[^}]*\}+|\$\([^)]*\)", "$", found[1] or ""), comments=True)
                yield [word for word in words if "$" not in word]


def pre_commit_pin(folder: Folder, hook: str) -> str:
    for config in documents(folder, ".pre-commit-config.yaml"):
        for source in listed(config, "repos"):
            has_hook = any(re.fullmatch(hook, str(dig(entry, "id"))) for entry in listed(source, "hooks"))
            if has_hook and (version := re.fullmatch(r"v?(\d+(\.\d+)+)", str(dig(source, "rev")))):
                return version[1]
    return ""
