"""The review gate: checks first, then two lenses, then a fix for what blocks."""

import functools
import json
from concurrent.futures import wait
from typing import Any

from pydantic import Field, TypeAdapter

from ...errors import Exit, Stop
from ...receipts.events import Reviewed
from ...receipts.plan import PlannedMilestone
from ...receipts.receipt import CheckRun, Finding, Review
from ...receipts.record import Record
from ..background import in_background
from ..bank.memory_bank import Milestone
from ..model.brief import bullets, joined, section
from ..model.loop import Task
from ..prompts import prompt
from ..text import fenced, one_line
from ..tools.reading import reading_tools
from ..tools.toolbox import Tool, Toolbox
from ..views.words import describe_finding
from . import briefs
from .checks import check_last_commit, describe_run, has_todays_terms
from .commits import commit_files, commit_verified
from .gates import Gate
from .horizon import Horizon
from .work import Block, work

LENSES = ("correctness", "acceptance")
MOST_ITERATIONS = 10


class Verdict(Record):
    findings: list[Finding] = Field(max_length=50)


def gate_lines(milestone: Milestone, state: str, iteration: int, findings: list[Finding], **marks: bool) -> bytes:
    """The milestone's status file with these gate lines."""
    listed: list[dict[str, Any]] = [
        finding.model_dump(exclude_defaults=True) | (marks if finding.blocks else {}) for finding in findings
    ]
    return milestone.file.with_gate(state, min(iteration, MOST_ITERATIONS), listed).encode()


def _gate_findings(milestone: Milestone) -> list[Finding]:
    if milestone.gate.state != "active":
        return []
    try:
        return TypeAdapter(list[Finding]).validate_python(json.loads(milestone.gate.findings), extra="ignore")
    except ValueError:  # written by hand in another shape: the reviewer can still read it
        return [Finding(severity="P2", finding=milestone.gate.findings[:4000])]


def opened_gate(horizon: Horizon, milestone: Milestone) -> tuple[int, bytes]:
    """The next iteration, and the status file that announces it. An active gate's count goes on."""
    in_bank = milestone.gate.iterations if milestone.gate.state == "active" else 0
    iteration = max(in_bank, horizon.receipt.review_iteration(milestone.id) or 0) + 1
    return iteration, gate_lines(milestone, "active", iteration, _gate_findings(milestone))


def open_gate(horizon: Horizon, planned: PlannedMilestone) -> None:
    """For a review that no row's commit precedes."""
    milestone = horizon.bank.milestones[planned.id]
    iteration, text = opened_gate(horizon, milestone)
    files, subject = {milestone.file.path: text}, f"Open the review of {planned.id}"
    commit_files(horizon, "gate", files, subject, milestone=planned.id, opens_review=iteration)


def run_review(horizon: Horizon, planned: PlannedMilestone, iteration: int) -> None:
    earlier = _gate_findings(horizon.bank.milestones[planned.id])
    runs = check_last_commit(horizon, horizon.milestone_checks(planned))
    review = Review(milestone=planned.id, iteration=iteration, head=horizon.receipt.head, source="check", findings=[])
    if failed := [run for run in runs if not run.passed]:
        review.findings = [Finding(severity="P1", finding=f"The check {run.name} fails.") for run in failed]
        review.checks = failed
    elif iteration > MOST_ITERATIONS:
        spent = Finding(severity="P2", finding=f"All {MOST_ITERATIONS} review iterations are used.")
        review.source, review.findings = "model", [*earlier, spent]
    else:
        review.source, review.findings = "model", _lenses(horizon, planned, iteration, runs, earlier)
    before = {_identity(finding) for finding in earlier if finding.blocks}
    review.repeated = bool(before) and any(f.repeat or _identity(f) in before for f in review.blocking)
    horizon.receipt.reviews.append(review)
    horizon.ledger.save()
    horizon.ledger.record(Reviewed(review=review))


def _identity(finding: Finding) -> tuple[str, str]:
    return finding.file or "", " ".join(finding.finding.casefold().split())


def _lenses(
    horizon: Horizon, planned: PlannedMilestone, iteration: int, runs: list[CheckRun], earlier: list[Finding]
) -> list[Finding]:
    shared = briefs.shared_brief(horizon)
    subject = joined(
        briefs.specification(horizon, planned.id),
        briefs.rows_of(horizon, planned.id),
        section("Check evidence", "\n\n".join(fenced(describe_run(horizon, run, 1500)) for run in runs)),
        section("Earlier findings", bullets([describe_finding(finding) for finding in earlier])),
        briefs.milestone_diff(horizon, planned),
    )
    toolbox = Toolbox(reading_tools(horizon.workspace), [Tool[Verdict]("verdict", Verdict, lambda verdict: verdict)])

    def look(lens: str) -> Verdict:
        brief = joined(f"# Review {planned.id} for {lens}", prompt(f"lens-{lens}").strip(), subject)
        key = f"review {planned.id} {iteration} {lens}"
        return horizon.converse(Task(key, prompt("review"), toolbox, lambda: brief, lambda: shared))

    verdicts = [in_background(functools.partial(look, lens)) for lens in LENSES]
    wait(verdicts)  # if one lens stops, the other's turn is still paid for: let it land
    unique: dict[tuple[str, str], Finding] = {}
    for finding in sorted((f for verdict in verdicts for f in verdict.result().findings), key=lambda f: f.severity):
        unique.setdefault(_identity(finding), finding).repeat |= finding.repeat
    return list(unique.values())


def is_stuck(review: Review) -> bool:
    return review.repeated or review.iteration >= MOST_ITERATIONS


def is_outdated(horizon: Horizon, review: Review) -> bool:
    """Whether the code, or the terms of a check that failed, are no longer what was judged."""
    git = horizon.workspace.copy.git
    if not git.has(review.head) or not all(has_todays_terms(horizon, run) for run in review.checks):
        return True
    return not all(horizon.bank.is_hosts(change.path) for change in git.changes(review.head, horizon.receipt.head))


def _stop_for_a_person(review: Review, why: str) -> Stop:
    listed = "".join(f"\n  {describe_finding(finding)}" for finding in review.blocking)
    mend = "Mend it and commit, or change paths and checks with `tabilet amend`; then `--continue`."
    if review.source == "model":
        mend = mend * (review.iteration < MOST_ITERATIONS) or "No review is left: commit any mend of your own first."
        mend += " `--waive` overrules the findings, and `--abandon` ends the horizon."
    return Stop(Exit.REVIEW, f"The review of {review.milestone} {why}:{listed}", mend, "recover")


def stop_review(horizon: Horizon, planned: PlannedMilestone, review: Review) -> None:
    milestone = horizon.bank.milestones[planned.id]
    text = gate_lines(milestone, "active", review.iteration, review.findings)
    if text != milestone.file.text.encode():
        subject = f"Record the open review findings of {planned.id}"
        commit_files(horizon, "gate", {milestone.file.path: text}, subject, milestone=planned.id)
    why = "found the same fault twice running" if review.repeated else f"reached iteration {MOST_ITERATIONS}"
    raise _stop_for_a_person(review, why)


def fix_key(review: Review) -> str:
    return f"fix {review.milestone} {review.iteration}"


def fix(horizon: Horizon, planned: PlannedMilestone, review: Review) -> None:
    milestone, key = horizon.bank.milestones[planned.id], fix_key(review)
    host_files = {milestone.file.path: gate_lines(milestone, "active", review.iteration + 1, review.findings)}
    findings = [describe_finding(finding) for finding in review.blocking]

    def task() -> str:
        return joined(
            f"# Your task: fix what the review of {planned.id} found",
            "Fix these and nothing else. If the code shows that a finding is wrong, say why in your summary.",
            bullets(findings),
            section("Evidence", "\n\n".join(fenced(describe_run(horizon, run)) for run in review.checks)),
        )

    gate = Gate(horizon, planned.fix_scope, horizon.milestone_checks(planned), host_files=host_files)
    outcome = work(horizon, key, gate, task)
    if isinstance(outcome, Block):
        raise _stop_for_a_person(review, f"has findings that the model cannot fix ({one_line(outcome.reason, 500)})")
    verb = "Fix" if outcome.verified.candidate.work_paths else "Answer, with no change,"
    commit_verified(
        horizon,
        "fix",
        outcome.verified,
        f"{verb} the findings of review {review.iteration} of {planned.id}",
        [outcome.report.summary, *findings],
        milestone=planned.id,
        conversation=key,
        opens_review=review.iteration + 1,
        external_actions=outcome.report.external_actions,
    )
