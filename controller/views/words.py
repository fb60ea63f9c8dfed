"""Events and figures in words, for progress lines, the log and the report alike."""

from ...receipts.events import (
    CallEnded,
    CallStarted,
    CheckEnded,
    Committed,
    Event,
    Notice,
    Opened,
    Recovered,
    RequestFailed,
    Reviewed,
)
from ...receipts.receipt import CheckRun, Finding
from ...receipts.usage import Tokens, Usage
from ..text import one_line, plural

RESTARTS = {"start": "", "headroom": " (anew: the context was full)", "model": " (anew: another model or wire)"}


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    parts = ((minutes // 60, "h"), (minutes % 60, "min"), (rest if minutes < 60 else 0, "s"))
    return " ".join(f"{count} {unit}" for count, unit in parts if count)


def token_totals(tokens: Tokens) -> str:
    counts = ("unknown" if count is None else f"{count:,}" for _, count in tokens)
    return "tokens in {} (cached {}, cache-write {}), out {}".format(*counts)


def short_totals(tokens: Tokens) -> str:
    return f"tokens {tokens.input:,} in, {tokens.output:,} out" if tokens.reported else "tokens unknown"


def usage_line(usage: Usage) -> str:
    if not usage.provider_attempts:
        return "no request to the model"
    cost = f"; ${usage.cost_usd:.4f}" if usage.cost_usd else ""
    turns = plural(sum(usage.turns.values()), "turn")
    return f"{turns}, {plural(usage.provider_attempts, 'provider attempt')}; {token_totals(usage.tokens)}{cost}"


def describe_finding(finding: Finding) -> str:
    place = ":".join(str(part) for part in (finding.file, finding.line) if part)
    return one_line(f"{finding.severity}{place and f' {place}'}: {finding.finding}")


def check_verdict(run: CheckRun) -> str:
    if run.phase == "red":
        return "passes with the tests alone" if run.passed else "fails with the tests alone, as it must"
    verdict = "passed" if run.passed else f"failed (exit {run.status}{run.cause and f': {one_line(run.cause)}'})"
    return f"{verdict} at the baseline" if run.phase == "baseline" else verdict


def event_line(event: Event) -> tuple[str, str] | None:
    """A line and its style, for the events that a person wants to see."""
    match event:
        case Opened():
            return one_line(event.key) + RESTARTS[event.why], "bold"
        case CallStarted():
            return f"  {one_line(event.tool)} {event.summary}".rstrip(), ""
        case CallEnded() if event.fault:
            said = f"it {event.reason}" if event.fault == "check" else event.text.removeprefix("Error: ")
            return f"  refused: {one_line(said[:1000], 200)}", "yellow"
        case CheckEnded(run=CheckRun() as run):
            style = "green" if run.passed != (run.phase == "red") else "red"
            return f"  check {one_line(run.name)} {check_verdict(run)}, {duration(run.seconds)}", style
        case Committed():
            return f"committed {event.commit.id[:10]} {event.commit.subject}", "green"
        case Reviewed(review=review):
            listed = "".join(f"\n  {describe_finding(finding)}" for finding in review.findings)
            verdict = plural(len(review.blocking), "blocking finding")
            return (
                f"review {review.iteration} of {review.milestone}: {verdict}{listed}",
                "yellow" if review.blocking else "green",
            )
        case RequestFailed():
            return f"  attempt failed: {event.reason}", "yellow"
        case Recovered() if event.text not in ("interview", "amend"):
            return f"recovered by the user: {event.text}", "yellow"
        case Notice():
            return event.text, "yellow"
    return None
