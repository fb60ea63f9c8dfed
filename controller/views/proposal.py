"""The proposal, whole, in the order in which a person can judge it."""

import shlex
from collections.abc import Sequence

from ...receipts.plan import Limits, Plan, PlannedMilestone, PlannedRow
from ..planning.bank_rules import rows_left
from ..planning.validation import Draft, Ground
from ..scope import sensitive_reach
from ..text import one_line, plural
from .screen import Screen


def _joined(values: Sequence[str]) -> str:
    return ", ".join(map(one_line, values)) or "none"


def _command(argv: Sequence[str]) -> str:
    # A line break inside an argument must not pass for a line of the proposal.
    return shlex.join(argv).replace("\n", "\\n")


def show_proposal(screen: Screen, draft: Draft, ground: Ground) -> None:
    plan, proposal = draft.plan, draft.plan.proposal
    closing = [m for m in proposal.milestones if not rows_left(draft.bank.milestones[m.id], m)]
    rows = [row for milestone in proposal.milestones for row in milestone.rows]
    screen.heading(f"Proposal: {one_line(proposal.title)}")
    screen.show(f"  {plural(len(rows), 'row')} on {plan.branch} from {plan.base[:12] or 'its first commit'}")
    screen.show(f"  Reviewed and closed afterwards: {_joined([milestone.id for milestone in closing])}")
    if proposal.boundary:
        screen.show(f"  Leaves out: {one_line(proposal.boundary)}")
    screen.heading("Planning diff")
    screen.diff(plan.diff or "  none")
    screen.heading("Rows")
    if not rows:
        screen.show("  none")
    for milestone in proposal.milestones:
        for row in milestone.rows:
            _show_row(screen, draft, ground, milestone, row)
        if milestone.fix_paths:
            screen.show(f"  Review fixes of {milestone.id} may also change: {_joined(milestone.fix_paths)}")
            show_reach(screen, plan, milestone.fix_paths, ground.tracked)
        for wanted in milestone.manual_evidence:
            screen.show(f"  {milestone.id} will wait for your evidence: {one_line(wanted)}")
    screen.heading("Checks")
    if not proposal.checks:
        screen.show("  none")
    if proposal.prepare:
        screen.show(f"  first, to prepare: {_command(proposal.prepare)}", wrap=False)
    for check in proposal.checks:
        provided = f"  (provided by {one_line(check.provided_by)})" if check.provided_by else ""
        screen.show(f"  {one_line(check.name)}: {_command(check.argv)}{provided}", wrap=False)
    screen.heading("Planned commits")
    subjects = [f"Plan: {proposal.title}"] * bool(plan.diff)
    for milestone in proposal.milestones:
        subjects += [row.commit for row in milestone.rows]
        subjects += [f"Close {'and retire ' * milestone.retire}{milestone.id}, after any review fixes"] * (
            milestone in closing
        )
    for number, subject in enumerate(subjects, 1):
        screen.show(f"  {number}. {one_line(subject)}")
    screen.show("  Made as you, with Git hooks and signing off. Nothing is merged or pushed.", "dim")
    screen.heading("Sandbox")
    screen.show(f"  Image: {one_line(plan.image)}\n  {plan.image_id}")
    screen.show(f"  Shared, read-only: {_joined(plan.shares)}\n  Caches: {_joined(proposal.caches)}")
    screen.show("  Each command: a fresh container, no network, 4 CPUs, 8 GiB, 512 processes.", "dim")
    screen.heading("External actions, listed for you and never performed")
    for action in proposal.external_actions or ["none"]:
        screen.show(f"  {one_line(action)}")
    _show_limits(screen, plan, ground)
    screen.show(f"\nDigest: {plan.digest}", "dim")


def _show_row(screen: Screen, draft: Draft, ground: Ground, milestone: PlannedMilestone, row: PlannedRow) -> None:
    screen.show(f"  {milestone.id}/{one_line(row.item)}: {one_line(row.commit)}", "cyan")
    if (text := draft.bank.milestones[milestone.id].find(row.item)[0].text) not in draft.plan.diff:
        screen.show(f"    {one_line(text)}", "dim")
    screen.show(f"    paths: {_joined(row.scope)}\n    checks: {_joined(row.checks)}")
    if row.tests:
        screen.show(f"    must fail first: {_joined(row.tests)}")
    show_reach(screen, draft.plan, row.scope, ground.tracked)


def show_reach(screen: Screen, plan: Plan, globs: Sequence[str], tracked: Sequence[str]) -> None:
    words = [word for check in plan.proposal.checks for part in check.argv for word in part.split()]
    if kinds := sensitive_reach(globs, tracked, words + plan.proposal.prepare):
        screen.show(
            f"    ! Caution, can change what runs on the host or defines the checks: {', '.join(kinds)}", "yellow"
        )


def _show_limits(screen: Screen, plan: Plan, ground: Ground) -> None:
    screen.heading("Limits")
    for name in Limits.model_fields:
        value, default = getattr(plan.limits, name), getattr(ground.default_limits, name)
        proposed = value == plan.proposal.limits.get(name) and value != default and name not in ground.chosen_limits
        mark = f"  ! {'raised' if value > default else 'lowered'} by the planner from {default}" if proposed else ""
        mark = mark or ("  (yours)" if value != default else "")
        screen.show(f"  {name:<22} {'not set' if value is None else value}{mark}", "yellow" if proposed else "")
