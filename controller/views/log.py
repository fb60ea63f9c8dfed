"""A horizon's journal, read back."""

import textwrap
import time
from collections import Counter
from pathlib import Path

from ...errors import Refusal, bad_usage
from ...receipts.events import CallEnded, CheckEnded, Committed, Replied, StateChanged
from ...receipts.journal import journal_path, read_journal
from ...receipts.lessons import read_lessons
from ...receipts.outputs import Outputs
from ...receipts.receipt import Receipt
from ...receipts.state import horizon_folder
from ..text import one_line
from .progress import json_event
from .screen import Screen
from .summary import show_summary
from .words import event_line, short_totals


def show_output(screen: Screen, receipt: Receipt, output_id: str) -> None:
    try:
        screen.show(Outputs(horizon_folder(receipt.id)).text(output_id).removesuffix("\n"), wrap=False)
    except Refusal as refusal:
        fix = "`tabilet log` lists the IDs; pass `--receipt` for an older horizon."
        raise bad_usage(refusal.text, fix) from None


def show_log(screen: Screen, receipt: Receipt, *, full: bool) -> None:
    turns = Counter[str]()
    for event in read_journal(journal_path(receipt.id))[0]:
        if screen.as_json:
            screen.emit(json_event(event))
            continue
        line, detail = event_line(event), ""
        if isinstance(event, Replied):
            turns[event.key] += 1
            line = f"  turn {turns[event.key]} of {one_line(event.key, 40)}, {short_totals(event.tokens)}", "dim"
            detail = event.text
        elif isinstance(event, StateChanged):
            line = f"{event.state} {one_line(event.reason, 200)}".rstrip(), "bold"
        elif isinstance(event, CheckEnded) and event.run and line:
            line = f"{line[0]}; output id: {event.run.output_id}", line[1]
        elif isinstance(event, CallEnded):
            detail = event.text
            if event.fault and (full or event.gate_failure):
                line = "  refused:", "yellow"
            if "output id: " in detail and not line:
                line = f"    output id: {detail.rpartition('output id: ')[2][:16]}", "dim"
        elif isinstance(event, Committed) and event.commit.tests and line:
            tests = event.commit.tests.red_then_green[:20]
            proved = "".join(f"\n    red, then green: {one_line(test)}" for test in tests)
            line = line[0] + proved, line[1]
        if line:
            screen.show(f"{time.strftime('%H:%M:%S', time.localtime(event.at))} {line[0]}", line[1], wrap=False)
        if detail and (full or (isinstance(event, CallEnded) and event.gate_failure)):
            screen.show(textwrap.indent(detail, " " * 13), "dim", wrap=False)
    if not screen.as_json:
        show_summary(screen, receipt)


def show_lessons(screen: Screen, project: Path, if_none: str) -> None:
    lessons = read_lessons(project)
    if screen.as_json:
        screen.emit([lesson.model_dump() for lesson in lessons])
    else:
        screen.show("\n".join(f"{one.count:>4}x {one.kind:<7} {one_line(one.reason)}" for one in lessons) or if_none)
