"""Closing a milestone and a horizon: what people must give, consolidation, retirement."""

from dataclasses import replace

from pydantic import Field

from ...errors import Refusal
from ...receipts.plan import Name, PlannedMilestone
from ...receipts.receipt import Receipt, Review, now
from ...receipts.record import Record
from ..bank.markdown import append_lines
from ..bank.memory_bank import Bank
from ..bank.retirement import retire
from ..model.brief import bullets, joined, section
from ..model.loop import Task
from ..prompts import prompt
from ..text import markdown_cell, one_line
from ..tools.reading import reading_tools
from ..tools.toolbox import Tool, Toolbox
from ..tools.writing import FileWriter
from . import briefs
from .commits import MILESTONE_TRAILER, check_commit_cap, commit_verified
from .gates import Gate, Verified
from .horizon import Horizon
from .ledger import Waiting
from .review import gate_lines


class DownstreamNote(Record):
    milestone: str = Field(description="The ID of another active milestone.")
    note: Name


class Consolidate(Record):
    summary: str = Field(description="What you changed in the bank, or why nothing had to change.")
    downstream_notes: list[DownstreamNote] = Field(
        [], description="The host adds each to that milestone's status file."
    )


def is_closed(horizon: Horizon, planned: PlannedMilestone) -> bool:
    """By this horizon, or by another one while this one was paused."""
    receipt, git = horizon.receipt, horizon.workspace.copy.git
    if receipt.closed(planned.id):
        return True
    if horizon.bank.milestones[planned.id].gate.state != "passed":
        return False
    since = [f"^{horizon.plan.base}"] * git.has(horizon.plan.base)
    latest = git.line("log", "-1", "--format=%B", f"--grep=^{MILESTONE_TRAILER}: {planned.id}$", receipt.head, *since)
    return latest.startswith("Close ") and receipt.id not in latest


def evidence_due(receipt: Receipt, planned: PlannedMilestone) -> list[str]:
    return [wanted for wanted in planned.manual_evidence if not receipt.given("manual", wanted, planned.id)]


def actions_due(receipt: Receipt) -> list[str]:
    return [action for action in receipt.external_actions if not receipt.given("external_action", action)]


def _listed(lines: list[str]) -> str:
    return "".join(f"\n  {one_line(line)}" for line in lines)


def wait_for_evidence(horizon: Horizon, planned: PlannedMilestone) -> None:
    due = _listed(evidence_due(horizon.receipt, planned))
    raise Waiting("evidence", f"{planned.id} needs manual evidence:{due}", "Check these, then say what you saw.")


def wait_for_actions(horizon: Horizon) -> None:
    due = _listed(actions_due(horizon.receipt))
    cause = f"The work is done. These external actions are yours; Tabilet never performs them:{due}"
    raise Waiting("actions", cause, "Acknowledge them to finish the horizon.")


def report_blocked(horizon: Horizon, stuck: list[str]) -> None:
    receipt = horizon.receipt
    actions = actions_due(receipt)
    also = f"\nExternal actions, not performed:{_listed(actions)}" if actions else ""
    raise Waiting(
        "blocked",
        f"All that could be done is done. Blocked, or waiting for what is blocked:{_listed(stuck)}{also}",
        "Remove the obstacle (`tabilet amend` changes paths, checks and the image) and try again, "
        "or end the horizon with `tabilet recover --abandon`.",
        "recover --continue",
    )


def _closing_files(
    horizon: Horizon, planned: PlannedMilestone, review: Review, report: Consolidate, changed: list[str]
) -> dict[str, bytes | None]:
    bank = horizon.bank
    milestone = bank.milestones[planned.id]
    files = {milestone.file.path: gate_lines(milestone, "passed", review.iteration, review.findings, waived=True)}
    for downstream in report.downstream_notes:
        other = bank.milestones.get(downstream.milestone)
        if not other or other is milestone or other.file.problems:
            raise Refusal(f"{downstream.milestone} is not another active milestone with a readable status file.")
        text = files[other.file.path].decode() if other.file.path in files else other.file.text
        note = f"\n**From {planned.id}.** {markdown_cell(downstream.note, 1000)}\n"
        files[other.file.path] = append_lines(text, note).encode()
    if not planned.retire:
        return dict(files)
    verification = f"Checks passed: {', '.join(horizon.milestone_checks(planned))}. Review: model evidence"
    verification += ", with findings waived by a person." if review.blocking else "."
    return files | retire(
        Bank({**bank.files, **files}),
        planned.id,
        date=now().date().isoformat(),
        evidence=horizon.receipt.head,
        verification=verification,
        consolidated=changed,
    )


def consolidation_key(planned: PlannedMilestone) -> str:
    return f"consolidate {planned.id}"


def close_milestone(horizon: Horizon, planned: PlannedMilestone, review: Review) -> None:
    """The passed gate, consolidation and retirement: one commit, and the checks run on exactly its tree."""
    check_commit_cap(horizon)
    key, workspace = consolidation_key(planned), horizon.workspace
    gate = Gate(horizon, horizon.bank.fact_files, horizon.milestone_checks(planned))

    def consolidate(report: Consolidate) -> tuple[Consolidate, Verified]:
        changed = workspace.copy.survey_by_force().changed if planned.retire else []
        return report, replace(gate, host_files=_closing_files(horizon, planned, review, report, changed)).verify()

    def brief() -> str:
        others = [
            f"{m.id} {m.entry.title}" for m in horizon.bank.milestones.values() if m.open_rows and m.id != planned.id
        ]
        return joined(
            f"# Consolidate {planned.id}",
            f"You may write: {', '.join(gate.globs)}",
            briefs.specification(horizon, planned.id),
            briefs.rows_of(horizon, planned.id),
            section("Milestones still open", bullets(others[:100])),
            briefs.milestone_diff(horizon, planned),
            briefs.work_so_far(horizon),
        )

    tools = [*reading_tools(workspace), *FileWriter(workspace, gate.scope).tools()]
    toolbox = Toolbox(tools, [Tool("consolidate", Consolidate, consolidate)])
    report, verified = horizon.converse(
        Task(key, prompt("consolidate"), toolbox, brief, lambda: briefs.shared_brief(horizon))
    )
    waiver = horizon.receipt.given("waiver", str(review.iteration), planned.id)
    body = [report.summary, f"Review findings waived by {waiver.by}: {waiver.text}" if waiver else ""]
    subject = f"Close {'and retire ' * planned.retire}{planned.id}"
    commit_verified(horizon, "close", verified, subject, body, milestone=planned.id, conversation=key)
