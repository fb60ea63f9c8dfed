"""`tabilet log` and `tabilet report`: a horizon's journal, read back."""

import sys
import textwrap
import time
from collections import Counter
from pathlib import Path

from ....errors import Exit, Refusal, Stop
from ....receipts.events import CallEnded, CheckEnded, Committed, Replied, StateChanged
from ....receipts.journal import journal_path, read_journal
from ....receipts.lessons import Lessons
from ....receipts.outputs import Outputs
from ....receipts.state import horizon_folder, write_private
from ...api.projects import find_receipt
from ...named_files import check_out
from ...text import one_line
from ...views.progress import json_event
from ...views.screen import Screen
from ...views.summary import show_summary
from ...views.words import event_line, short_totals


def log(project: Path, receipt_id: str | None, output_id: str | None, screen: Screen, *, full: bool) -> None:
    receipt = find_receipt(project, receipt_id, open_only=False)
    if output_id:
        try:
            return screen.show(Outputs(horizon_folder(receipt.id)).text(output_id).removesuffix("\n"), wrap=False)
        except Refusal as refusal:
            raise Stop(
                Exit.USAGE, refusal.text, "`tabilet log` lists the IDs; pass `--receipt` for an older horizon."
            ) from None
    turns = Counter[str]()
    for event in read_journal(journal_path(receipt.id))[0]:
        if screen.as_json:
            screen.emit(json_event(event))
            continue
        line, detail = event_line(event), ""
        if isinstance(event, Replied):
            turns[event.key] += 1
            line, detail = (
                (f"  turn {turns[event.key]} of {one_line(event.key, 40)}, {short_totals(event.tokens)}", "dim"),
                event.text,
            )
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
            proved = "".join(
                f"\n    red, then green: {one_line(test)}" for test in event.commit.tests.red_then_green[:20]
            )
            line = line[0] + proved, line[1]
        if line:
            screen.show(f"{time.strftime('%H:%M:%S', time.localtime(event.at))} {line[0]}", line[1], wrap=False)
        if detail and (full or (isinstance(event, CallEnded) and event.gate_failure)):
            screen.show(textwrap.indent(detail, " " * 13), "dim", wrap=False)
    return None if screen.as_json else show_summary(screen, receipt)


def lessons(project: Path, screen: Screen, *, clear: bool) -> None:
    kept = Lessons(project)
    if clear:
        kept.clear()
    if screen.as_json:
        return screen.emit([lesson.model_dump() for lesson in kept.most_frequent()])
    lines = [f"{lesson.count:>4}x {lesson.kind:<7} {one_line(lesson.reason)}" for lesson in kept.most_frequent()]
    return screen.show("\n".join(lines) or ("The lessons are cleared." if clear else "No lessons yet."))


def markdown_report(project: Path, receipt_id: str | None, out: Path | None) -> None:
    from ....sandbox.repository import Repository
    from ...delivery.description import evidence_text
    from ...delivery.pushing import as_it_stands

    text = (
        evidence_text(as_it_stands(Repository(project), find_receipt(project, receipt_id, open_only=False))[0]) + "\n"
    )
    if out:
        check_out(out, "report", b"under Tabilet")
        out.write_text(text, encoding="utf-8")
    else:
        sys.stdout.write(text)  # it is inert already, by characters that the screen would spell out


def report(project: Path, receipt_id: str | None, out: Path | None) -> None:
    from ...views.report import render_report

    receipt = find_receipt(project, receipt_id, open_only=False)
    page = render_report(receipt, read_journal(journal_path(receipt.id))[0]).encode()
    if out:
        check_out(out, "report", b'content="Tabilet"')
        out.write_bytes(page)
    else:
        write_private(out := horizon_folder(receipt.id) / "report.html", page)
    Screen().show(str(out.absolute()), wrap=False)
