"""What went wrong most often in a project's earlier work."""

from ...receipts.lessons import Lessons
from ..text import bullets, section

LESSONS_SHOWN = 5


def lessons_brief(lessons: Lessons) -> str:
    lines = [f"{lesson.reason[:170]} ({lesson.count}x)" for lesson in lessons.most_frequent()[:LESSONS_SHOWN]]
    return section("Lessons: earlier work here lost turns when it", bullets(lines))
