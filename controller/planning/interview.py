"""What a planning conversation's journal holds that later conversations need."""

import contextlib
import json
from collections.abc import Iterator, Sequence

from ...errors import Refusal
from ...receipts.events import Call, CallEnded, Event, Replied, Said
from ..prompts import notice
from ..text import clip, one_line
from ..tools.reading import ReadFile
from ..tools.structure import SOURCE_BYTES, Source
from ..workspace.workspace import Workspace

MOST_NAMES = 12
NO_ANSWER = "(no answer: use your judgement)"


def _answered_calls(events: Sequence[Event]) -> Iterator[tuple[Call, str] | Said]:
    calls: dict[str, Call] = {}
    for event in events:
        if isinstance(event, Replied):
            calls = {call.id: call for call in event.calls}
        elif isinstance(event, CallEnded) and not event.fault and event.call in calls:
            yield calls[event.call], event.text
        elif isinstance(event, Said) and event.words:
            yield event


def users_answers(events: Sequence[Event]) -> list[str]:
    answers = []
    for entry in _answered_calls(events):
        if isinstance(entry, Said):
            answers.append(f"Of an earlier proposal: {clip(entry.words, 4000)}")
        elif entry[0].name == "ask_user" and not entry[1].startswith((NO_ANSWER, notice("nobody"), notice("not_run"))):
            question = one_line(json.loads(entry[0].arguments)["question"], 500)
            answers.append(f"Asked {question!r}: {clip(entry[1], 4000)}")
    return answers


def definitions_read(events: Sequence[Event], workspace: Workspace) -> dict[str, list[str]]:
    """For each file of which the planner read a part, what is defined there."""
    focus: dict[str, list[str]] = {}
    for entry in _answered_calls(events):
        if not isinstance(entry, Said) and entry[0].name == "read_file":
            with contextlib.suppress(Refusal, ValueError):
                read = ReadFile.model_validate_json(entry[0].arguments)
                path = workspace.locate(read.path)
                source, last = Source(path, workspace.read(path, SOURCE_BYTES)), read.offset + read.limit - 1
                if read.offset > 1 or last < len(source.lines) - 1:
                    seen = (d.name for d in source.definitions() if d.first_line <= last and read.offset <= d.last_line)
                    focus[path] = list(dict.fromkeys([*focus.get(path, ()), *seen]))[:MOST_NAMES]
    return focus
