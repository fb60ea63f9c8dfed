"""Counts of failures that were corrected, kept privately for each project."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter

from .formats import NewerFormat, migrated
from .record import Stored
from .state import project_folder, write_private

MOST_KEPT = 100


class Lesson(Stored):
    kind: str
    reason: str
    count: int


class Lessons:
    def __init__(self, project: Path) -> None:
        self._path = project_folder(project) / "lessons.json"

    def _read(self) -> list[Lesson]:
        try:
            stored = migrated(json.loads(self._path.read_bytes()), "lessons", [])
            return TypeAdapter(list[Lesson]).validate_python(stored["lessons"])
        except (OSError, ValueError, KeyError):  # they are hints, never worth a stop
            return []

    def most_frequent(self) -> list[Lesson]:
        try:
            return self._read()
        except NewerFormat:
            return []

    def add(self, corrected: Iterable[tuple[str, str]]) -> None:
        if not (counts := Counter(corrected)):
            return
        try:
            counts.update({(lesson.kind, lesson.reason): lesson.count for lesson in self._read()})
        except NewerFormat:
            return
        lessons = [{"kind": kind, "reason": why, "count": n} for (kind, why), n in counts.most_common(MOST_KEPT)]
        write_private(self._path, json.dumps({"schema": "tabilet.lessons/1", "lessons": lessons}).encode())

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
