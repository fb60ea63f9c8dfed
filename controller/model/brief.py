"""The parts from which every conversation's first message is made."""

import contextlib
from collections.abc import Sequence

from ...errors import Refusal
from ..bank.memory_bank import Bank
from ..text import clip, fenced
from ..tools.reading import file_map
from ..tools.workspace import Workspace


def section(title: str, body: str) -> str:
    return f"## {title}\n\n{body.strip(chr(10))}" if body.strip() else ""


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def project_brief(workspace: Workspace, bank: Bank, commit: str, history_chars: int) -> str:
    """What all conversations share. It comes first and changes rarely, so that providers can cache it."""
    budget = min(48_000, history_chars // 8)
    rules = ""
    with contextlib.suppress(Refusal):  # read through the file system, as it is often a link to another file
        rules = workspace.read("AGENTS.md").decode("utf-8-sig", errors="replace")
    documents = {"AGENTS.md": clip(rules, budget // 3)}
    documents |= {path: clip(bank.text(path), budget // 8) for path in bank.fact_files}
    parts = [section(path, fenced(text, "markdown")) for path, text in documents.items() if text.strip()]
    files = clip(file_map(workspace.copy.git.files(commit), budget // 6), budget // 6)
    return joined("# The project", *parts, section("Files when this work began", files))
