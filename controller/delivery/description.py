"""A horizon's evidence as Markdown, for a pull request."""

import re
from collections.abc import Iterable

from ...receipts.receipt import Commit, Receipt
from ..evidence.telling import proof_line
from ..text import clip, joined, one_line, visible

MOST_LISTED = 30
MOST_CHARS = 50_000
# A word joiner is invisible, and ends a mention, an issue's number or a link for every forge.
JOINER = "\u2060"


def inert(text: str) -> str:
    """It mentions nobody, and names no issue."""
    return re.sub(r"(?i)(@|#|!(?=\d)|\bGH(?=-\d)|:(?=//)|\bwww(?=\.))", rf"\1{JOINER}", visible(text))


def _text(text: str, most: int = 600) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&#!])", r"\\\1", inert(one_line(text, most)))


def _listed(title: str, lines: Iterable[str]) -> str:
    found = list(dict.fromkeys(lines))
    more = [f"and {len(found) - MOST_LISTED} more"] if len(found) > MOST_LISTED else []
    return "\n".join([f"### {title}\n", *(f"- {line}" for line in found[:MOST_LISTED] + more)]) if found else ""


def _change(commit: Commit) -> str:
    proof = proof_line(commit.checks, commit.tests) or "no check ran"
    return f"**{_text(commit.subject)}** {_text(' '.join(commit.body))} ({_text(proof)})"


def _reviews(receipt: Receipt) -> Iterable[str]:
    for milestone in receipt.plan.proposal.milestones:
        if review := receipt.last_review(milestone.id):
            waiver = receipt.waiver_of(review)
            verdict = f"findings overruled by a person: {_text(waiver.text)}" if waiver else "nothing that blocks"
            yield f"Round {review.iteration}: {'open findings' if review.blocking and not waiver else verdict}"
            yield from (_text(str(finding)) for finding in review.findings)


def _purpose(receipt: Receipt, issue: str) -> str:
    """With a part of the work gone, it may no longer do what was asked."""
    if any(commit.kind == "row" and commit.id in receipt.withdrawn for commit in receipt.commits):
        return f"Part of {issue}" if issue else ""
    return f"Closes {issue}" if issue else receipt.plan.request and f"> {_text(receipt.plan.request, 3000)}"


def evidence_text(receipt: Receipt, issue: str = "") -> str:
    """`issue` names one that the user asked to have resolved."""
    usage = receipt.usage
    work = [commit for commit in receipt.standing_commits if commit.kind in ("row", "fix", "dependencies", "blocked")]
    tests = [commit.tests for commit in receipt.standing_commits if commit.tests]
    latest = receipt.head_tests or next(reversed(tests), None)
    cost = "unknown" if usage.unpriced else f"${usage.cost_usd:.2f}"
    models = ", ".join(dict.fromkeys(model for used in usage.models.values() for model in used))
    return joined(
        _purpose(receipt, issue),
        _listed("Changes", map(_change, work)),
        _listed(
            "Tests that failed without the change, and pass with it",
            (_text(test) for found in tests for test in found.red_then_green),
        ),
        _listed(
            "Old tests declared outdated",
            (_text(f"{old.test}: {old.why}") for found in tests for old in found.outdated),
        ),
        _listed("Known failures, as before this work", map(_text, latest.known_failures if latest else ())),
        _listed("Flaky tests", (_text(test) for found in tests for test in found.flaky)),
        _listed("Review: a model's opinion, not evidence", _reviews(receipt)),
        _listed("Left for a person to do", map(_text, receipt.external_actions)),
        f"Written by {_text(models) or 'a model'} under Tabilet, which ran the checks. "
        f"{f'{usage.tokens.total:,}' if usage.tokens.reported else 'Unknown'} tokens; cost {cost}.",
    )


def in_template(template: str, evidence: str) -> str:
    """The evidence goes under the heading that asks what changed. No box is ticked for the user."""
    evidence, template = clip(evidence, MOST_CHARS), template.replace("\r\n", "\n")
    if heading := re.search(r"(?im)^#+ .*(summary|descri|what|change|overview|purpose).*$", template):
        return f"{template[: heading.end()]}\n\n{evidence}\n{template[heading.end() :]}"
    return joined(evidence, template.strip())
