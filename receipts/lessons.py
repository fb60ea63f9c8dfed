"""Counts of failures that were corrected, kept privately for each project."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field

from .state import project_folder, write_private
from .stored import NewerFormat, Stored, Text, Unreadable, Versioned

MOST_KEPT = 100


class Lesson(Stored):
    kind: str
    reason: Text
    count: int


class _Kept(Versioned):
    format: Literal["tabilet.lessons/1"] = Field("tabilet.lessons/1", alias="schema")
    lessons: list[Lesson]


def lessons_path(project: Path) -> Path:
    return project_folder(project) / "lessons.json"


def read_lessons(project: Path) -> list[Lesson]:
    """The most frequent first. They are hints, never worth a stop."""
    with contextlib.suppress(Unreadable):
        return _Kept.read(lessons_path(project)).lessons
    return []


def add_lessons(project: Path, corrected: Iterable[tuple[str, str]]) -> None:
    if not (counts := Counter(corrected)):
        return
    try:
        counts.update({(one.kind, one.reason): one.count for one in _Kept.read(lessons_path(project)).lessons})
    except Unreadable as why:
        if isinstance(why, NewerFormat):
            return
    lessons = [Lesson(kind=kind, reason=reason, count=n) for (kind, reason), n in counts.most_common(MOST_KEPT)]
    write_private(lessons_path(project), _Kept(lessons=lessons).model_dump_json().encode())
