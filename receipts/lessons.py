"""Counts of failures that were corrected, kept privately for each project."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter

from .record import Record
from .state import project_folder, write_private

MOST_KEPT = 100


class Lesson(Record):
    kind: str
    reason: str
    count: int


class Lessons:
    def __init__(self, project: Path) -> None:
        self._path = project_folder(project) / "lessons.json"

    def most_frequent(self) -> list[Lesson]:
        try:
            return TypeAdapter(list[Lesson]).validate_python(json.loads(self._path.read_bytes())["lessons"])
        except (OSError, ValueError, KeyError, TypeError):  # they are hints, never worth a stop
            return []

    def add(self, corrected: Iterable[tuple[str, str]]) -> None:
        if not (counts := Counter(corrected)):
            return
        counts.update({(lesson.kind, lesson.reason): lesson.count for lesson in self.most_frequent()})
        lessons = [{"kind": kind, "reason": why, "count": n} for (kind, why), n in counts.most_common(MOST_KEPT)]
        write_private(self._path, json.dumps({"schema": "tabilet.lessons/1", "lessons": lessons}).encode())

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
