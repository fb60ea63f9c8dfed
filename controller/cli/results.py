"""The commands that show what is there, and what happened."""

import sys
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from .. import api
from ..views.screen import Screen
from .flags import HERE, AsJson, Project, ReceiptId, flag
from .root import app


@app.command()
def status(
    project: Project = HERE,
    everywhere: Annotated[bool, Option("--all", help="List the open horizons of every project")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the bank's milestones and the project's horizons."""
    from ..views.status import show_status, show_waiting

    if as_json or not sys.stdout.isatty():
        Screen(as_json=True).emit(
            {"schema": "tabilet.status/1", "receipt": api.waiting_everywhere()} if everywhere else api.status(project)
        )
    elif everywhere:
        show_waiting(Screen(), api.waiting_everywhere())
    else:
        show_status(Screen(), api.status(project))


@app.command()
def log(
    project: Project = HERE,
    receipt: ReceiptId = None,
    full: Annotated[bool, Option("--full", help="Also show what the model said and each tool's result")] = False,
    output: Annotated[str | None, flag("--output", "ID", "Print one saved output")] = None,
    lessons: Annotated[bool, Option("--lessons", help="Show the failures that were corrected most often")] = False,
    clear: Annotated[bool, Option("--clear", help="With --lessons: forget them")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a horizon's turns, commands, checks and commits."""
    from ...receipts.lessons import lessons_path
    from ..views.log import show_lessons, show_log, show_output

    if clear and not lessons:
        raise BadParameter("it forgets the lessons, so give it with --lessons.", param_hint="--clear")
    if clear:
        lessons_path(project).unlink(missing_ok=True)
    if lessons:
        show_lessons(Screen(as_json=as_json), project, "The lessons are cleared." if clear else "No lessons yet.")
    elif output:
        show_output(Screen(as_json=as_json), api.find_receipt(project, receipt, open_only=False), output)
    else:
        show_log(Screen(as_json=as_json), api.find_receipt(project, receipt, open_only=False), full=full)


@app.command()
def report(
    project: Project = HERE,
    receipt: ReceiptId = None,
    out: Annotated[Path | None, flag("--out", "FILE", "Where to write it [default: the state folder]")] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print a pull request's text instead")] = False,
) -> None:
    """Write a horizon as one HTML page."""
    from ...receipts.state import horizon_folder, write_private
    from ..named_files import check_out
    from ..views.report import render_markdown, render_report

    found = api.find_receipt(project, receipt, open_only=False)
    text = render_markdown(project, found) if markdown else render_report(found)
    if out:
        check_out(out, "report", b"under Tabilet" if markdown else b'content="Tabilet"')
        out.write_text(text, encoding="utf-8")
    elif markdown:
        sys.stdout.write(text)  # it is inert already, by characters that the screen would spell out
    else:
        write_private(out := horizon_folder(found.id) / "report.html", text.encode())
    if out and not markdown:
        Screen().show(str(out.absolute()), wrap=False)
