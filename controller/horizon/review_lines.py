"""The review gate's three lines in a status file."""

import json
from typing import Any

from pydantic import TypeAdapter

from ...receipts.receipt import Finding, Receipt
from ..bank.memory_bank import Milestone
from .machine import MOST_REVIEWS


def with_review_lines(milestone: Milestone, state: str, iteration: int, findings: list[Finding]) -> dict[str, bytes]:
    """The milestone's status file. A finding that blocks can stand in a passed gate only because it was waived."""
    listed: list[dict[str, Any]] = [
        finding.model_dump(exclude_defaults=True) | ({"waived": True} if finding.blocks and state == "passed" else {})
        for finding in findings
    ]
    return {milestone.file.path: milestone.file.with_gate(state, min(iteration, MOST_REVIEWS), listed).encode()}


def open_findings(milestone: Milestone) -> list[Finding]:
    if milestone.gate.state != "active":
        return []
    try:
        return TypeAdapter(list[Finding]).validate_python(json.loads(milestone.gate.findings), extra="ignore")
    except ValueError:  # written by hand in another shape: the reviewer can still read it
        return [Finding(severity="P2", finding=milestone.gate.findings[:4000])]


def next_review(receipt: Receipt, milestone: Milestone) -> tuple[int, dict[str, bytes]]:
    """The next iteration, and the status file that announces it. An active gate's count goes on."""
    in_bank = milestone.gate.iterations if milestone.gate.state == "active" else 0
    iteration = max(in_bank, receipt.progress(milestone.id).review_iteration) + 1
    return iteration, with_review_lines(milestone, "active", iteration, open_findings(milestone))
