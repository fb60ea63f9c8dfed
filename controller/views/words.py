"""Events and figures in words, for progress lines, the log and the report alike."""

from ...receipts import events
from ...receipts.evidence import CheckRun
from ...receipts.usage import Tokens, Usage
from ..evidence.telling import proof_line, result_of_run
from ..text import indented, one_line, plural
from .status import spent

RESTARTS = {
    "start": "",
    "fallback": " (anew, with the fallback model)",
    "headroom": " (anew: the context was full)",
    "model": " (anew: another model, API or version)",
}
PHASES = {
    "baseline": " before the work",
    "prepare": " could not be prepared",
    "green": "",
    "red": " with the tests alone",
    "old_tests": " with the old tests",
    "repeat": " once more",
}


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    parts = ((minutes // 60, "h"), (minutes % 60, "min"), (rest if minutes < 60 else 0, "s"))
    return " ".join(f"{count} {unit}" for count, unit in parts if count)


def short_totals(tokens: Tokens) -> str:
    if not tokens.reported:
        return "tokens unknown"
    cached, written = tokens.cached or 0, tokens.cache_write or 0
    cache = f" ({cached:,} cached, {written:,} cache-write)" if cached or written else ""
    return f"tokens {tokens.input:,} in{cache}, {tokens.output:,} out"


def usage_line(usage: Usage) -> str:
    if not (usage.provider_attempts or usage.models):
        return "no request to the model"
    turns = plural(sum(usage.turns.values()), "turn")
    planning = ", after planning" if "plan" in usage.models and "plan" not in usage.turns else ""
    totals = spent(usage.tokens.shown(), usage.shown_cost) + (", planning included" if planning else "")
    return f"{turns}, {plural(usage.provider_attempts, 'provider attempt')}{planning}; {totals}"


def check_verdict(run: CheckRun) -> str:
    return f"{one_line(run.name)}{PHASES[run.phase]}: {result_of_run(run)}"


def event_line(event: events.Event) -> tuple[str, str] | None:
    """A line and its style, for the events that a person wants to see."""
    match event:
        case events.Opened():
            return one_line(event.key) + RESTARTS[event.why], "bold"
        case events.CallStarted():
            return f"  {one_line(event.tool)} {event.summary}".rstrip(), ""
        case events.CallEnded() if event.fault:
            # A gate's text is advice for the model; its reason is the fact.
            is_gates = event.fault in ("check", "red", "gate", "scope")
            said = f"it {event.reason}" if is_gates else event.text.removeprefix("Error: ")
            return f"  refused: {one_line(said[:1000], 200)}", "yellow"
        case events.CheckEnded(run=CheckRun() as run):
            style = "dim" if run.phase not in ("green", "prepare") else "green" if run.passed else "yellow"
            return f"  check {check_verdict(run)}, {duration(run.seconds)}", style
        case events.Committed(commit=commit):
            proof = proof_line(commit.checks, commit.tests)
            return f"committed {commit.id[:10]} {commit.subject}" + (f"\n  {proof}" if proof else ""), "green"
        case events.Reviewed(review=review):
            listed = indented(map(str, review.findings))
            verdict = plural(len(review.blocking), "blocking finding")
            style = "yellow" if review.blocking else "green"
            return f"review {review.iteration} of {review.milestone}: {verdict}{listed}", style
        case events.RequestFailed():
            again = f"; again in {duration(event.retry_seconds)}" if event.retry_seconds else ""
            return f"  attempt failed: {event.reason}{again}", "yellow"
        case events.Told():
            return f"the user said: {one_line(event.text, 300)}", "cyan"
        case events.Recovered() if event.text not in ("interview", "amend"):
            return f"recovered by the user: {event.text}", "yellow"
        case events.Notice():
            return event.text, "yellow"
    return None
