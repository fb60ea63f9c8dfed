"""One self-contained HTML page for a horizon."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from markupsafe import Markup

from ...errors import Refusal, Stop
from ...receipts.events import Event, Replied, RequestFailed, StateChanged
from ...receipts.journal import journal_path, read_journal
from ...receipts.outputs import Outputs
from ...receipts.receipt import Commit, Receipt
from ...receipts.state import horizon_folder
from ...receipts.usage import Tokens
from ...sandbox.git.gateway import Git
from ...sandbox.git.repository import Repository
from ..delivery.description import evidence_text
from ..delivery.pushing import as_it_stands
from ..evidence.telling import proof_line
from ..text import clip, plural, visible
from . import words
from .screen import diff_style
from .summary import remarks

DIFF_BYTES = 300_000
OUTPUT_CHARS = 8000


@dataclass
class _Spent:
    first: float
    last: float
    tokens: Tokens = field(default_factory=Tokens)


def _conversations(events: Sequence[Event]) -> dict[str, _Spent]:
    spent: dict[str, _Spent] = {}
    for event in (event for event in events if event.key):
        entry = spent.setdefault(event.key, _Spent(event.at, event.at))
        entry.last = event.at
        if isinstance(event, Replied | RequestFailed):
            entry.tokens += event.tokens
    return spent


def render_page(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    return environment.get_template(template).render(values)


def render_markdown(project: Path, receipt: Receipt) -> str:
    """A pull request's text."""
    return evidence_text(as_it_stands(Repository(project), receipt)[0]) + "\n"


def render_report(receipt: Receipt) -> str:
    events = read_journal(journal_path(receipt.id))[0]
    project, outputs = Path(receipt.project), Outputs(horizon_folder(receipt.id))

    def diff(commit: Commit) -> list[tuple[str, str]]:
        try:
            text = Git(project, project / ".git").diff(commit.parent, commit.id, most_bytes=DIFF_BYTES)
        except Stop:
            text = "This commit is no longer in the repository."
        return [(line.removesuffix("\r"), diff_style(line)) for line in text.removesuffix("\n").split("\n")]

    def output(output_id: str) -> str:
        try:
            return clip(outputs.text(output_id), OUTPUT_CHARS)
        except Refusal:
            return "The output has been removed."

    lines = ((e, (e.state, "dim") if isinstance(e, StateChanged) else words.event_line(e)) for e in events)
    return render_page(
        "report.html",
        receipt=receipt,
        plan=receipt.plan,
        next_command=receipt.command(receipt.stopped.next_words) if receipt.stopped else "",
        conversations=_conversations(events),
        timeline=[(event.at - receipt.approved_at.timestamp(), *line) for event, line in lines if line],
        diff=diff,
        output=output,
        join=shlex.join,
        plural=plural,
        number=lambda count: "unknown" if count is None else f"{count:,}",
        duration=words.duration,
        check_verdict=words.check_verdict,
        proof_line=proof_line,
        remarks=list(remarks(receipt)),
    )
