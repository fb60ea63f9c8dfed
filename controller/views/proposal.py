"""The proposal, whole, in the order in which a person can judge it: the work, what deserves a second look, the rest."""

import shlex
from collections.abc import Iterator, Sequence

from ...receipts.plan import Check, Limits, Plan, PlannedRow, ReferenceServer, RowId, SandboxTerms, uses_bank
from ..operations.amend import Revision
from ..operations.move import Arrival
from ..operations.plan import Proposed
from ..scope import sensitive_reach
from ..text import one_line, plural, some_of
from .screen import Screen
from .words import usage_line


def _joined(values: Sequence[str]) -> str:
    return ", ".join(map(one_line, values)) or "none"


def _command(argv: Sequence[str]) -> str:
    # A line break inside an argument must not pass for a line of the proposal.
    return shlex.join(argv).replace("\n", "\\n")


def describe_check(check: Check) -> str:
    remarks = {
        "in {}": check.cwd,
        "provided by {}": check.provided_by,
        "report {}": check.report,
        "up to {} s": check.seconds,
    }
    said = ", ".join(one_line(remark.format(value)) for remark, value in remarks.items() if value)
    return f"{one_line(check.name)}: {_command(check.argv)}" + (f"  ({said})" if said else "")


def show_sandbox(screen: Screen, terms: SandboxTerms) -> None:
    size = f"{plural(terms.cpus, 'CPU')}, {terms.memory_gib} GiB, {terms.processes} processes"
    screen.show(f"  Each command: a fresh container, no network, {size}.")
    if terms.env:
        screen.show(f"  Variables: {_command([f'{name}={value}' for name, value in terms.env.items()])}", wrap=False)
    for service in terms.services:
        settings = [f"{name}={value}" for name, value in service.environment.items()]
        started = _command([*settings, service.image, *service.command])
        pinned = service.image_id or "to be pulled"
        screen.show(f"  Service {service.name}, on loopback: {started}\n    {pinned}", wrap=False)
        if service.health:
            screen.show(f"    ready when this passes: {_command(service.health)}", wrap=False)


def _reach_of(plan: Plan, globs: Sequence[str], tracked: Sequence[str]) -> str:
    words = [word for check in plan.proposal.checks for part in check.argv for word in part.split()]
    kinds = sensitive_reach(globs, tracked, words + plan.proposal.prepare)
    return f"can change what runs on the host or defines the checks: {', '.join(kinds)}" if kinds else ""


def show_proposal(screen: Screen, proposed: Proposed, earlier: Proposed | None = None) -> None:
    """What differs from the `earlier` proposal is marked."""
    plan, proposal = proposed.plan, proposed.plan.proposal
    screen.heading(f"Proposal: {one_line(proposal.title)}")
    old_lines = {line for line, _ in _lines(earlier)} if earlier else None
    for line, style in _lines(proposed):
        is_new = old_lines is not None and line.startswith(" ") and line not in old_lines
        screen.show(f"*{line[1:]}" if is_new else line, "yellow" if is_new else style, wrap=style != "command")
    if earlier:
        screen.heading("Since the last proposal")
        now = {line for line, _ in _lines(proposed)}
        gone = [line.strip() for line, _ in _lines(earlier) if line not in now and line.startswith(" ")]
        differs = "; so does the diff" if earlier.plan.diff != plan.diff else ""
        is_same = earlier.digest == proposed.digest
        screen.show("  Nothing differs." if is_same else f"  A line that starts with * is new{differs}.")
        for line in gone:
            screen.show(f"  was: {line}", "dim")
    if plan.diff:
        screen.heading("Changes to the memory bank")
        screen.diff(plan.diff)
    _show_surroundings(screen, plan)
    screen.show(f"  Planning: {usage_line(proposed.usage)}")


def _show_surroundings(screen: Screen, plan: Plan) -> None:
    screen.heading("Sandbox and limits")
    screen.show(f"  Image: {one_line(plan.image)}\n  {one_line(plan.image_id)}")
    if plan.shares or plan.proposal.caches:
        screen.show(f"  Shared, read-only: {_joined(plan.shares)}\n  Caches: {_joined(plan.proposal.caches)}")
    show_sandbox(screen, plan.sandbox)
    for server in plan.references:
        show_reference(screen, server)
    if plan.claim:
        screen.show(f"  A claim on the milestones is pushed to {one_line(plan.claim.remote)}, and released at the end.")
        for displaced in plan.claim.takes_over.values():
            screen.show(f"  ! It takes over {one_line(displaced)}", "yellow")
    screen.show("  " + ", ".join(f"{name}={'none' if value is None else value}" for name, value in plan.limits))


def show_reference(screen: Screen, server: ReferenceServer) -> None:
    place = one_line(server.address) or f"`{_command(server.command)}`, run on this machine"
    screen.show(f"  ! Text leaves the sandbox for {server.name} at {place}", "yellow", wrap=False)
    if server.tools:
        tools = _joined([tool.name for tool in server.tools])
        screen.show(f"    {_joined(server.roles)} may call {tools}, at most {server.max_calls} times")
    if server.retain_tool:
        screen.show(f"    The host gives each reviewed milestone's closing summary to {one_line(server.retain_tool)}")


def _show_terms(screen: Screen, plan: Plan) -> None:
    """All that a plan allows, where its bank is not at hand."""
    proposal = plan.proposal
    screen.show(f"  Request: {one_line(plan.request, 2000)}")
    for row_id, row in proposal.rows():
        screen.show(f"  {one_line(str(row_id))}: {one_line(row.commit)}\n    changes: {_joined(row.scope)}")
    lines = [f"Check {describe_check(check)}" for check in proposal.checks]
    lines += [f"Review fixes may change: {_joined(m.fix_paths)}" for m in proposal.milestones if m.fix_paths]
    lines += [f"Author of its commits: {one_line(plan.author)}"] if plan.author else []
    lines += [f"To prepare: {_command(proposal.prepare)}"] if proposal.prepare else []
    lines += [f"! The host adds the package {plan.describe(one)}, with a network" for one in proposal.dependencies]
    screen.show("\n".join(f"  {line}" for line in lines), wrap=False)
    if plan.diff:
        screen.diff(plan.diff)
    _show_surroundings(screen, plan)


def _lines(proposed: Proposed) -> Iterator[tuple[str, str]]:
    plan, proposal = proposed.plan, proposed.plan.proposal
    for milestone in proposal.milestones:
        if not uses_bank(plan.operation):
            yield f"  Done when: {one_line(milestone.acceptance)} ({one_line(milestone.title)})", ""
        for row in milestone.rows:
            yield from _row_lines(proposed, milestone.row_id(row), row)
        if milestone.fix_paths:
            yield f"  Review fixes of {milestone.id} may also change: {_joined(milestone.fix_paths)}", ""
    if proposal.boundary:
        yield f"  Leaves out: {one_line(proposal.boundary)}", ""
    answers = [plural(len(plan.answers), "answer")] if plan.answers else []
    if told := [document.name for document in plan.documents] + answers:
        yield f"  Workers and reviewers get your request, and: {_joined(told)}", "dim"
    yield "\nChecks", "bold"
    if proposal.prepare:
        yield f"  first, to prepare: {_command(proposal.prepare)}", "command"
    yield from ((f"  {line}", "command") for line in list(map(describe_check, proposal.checks)) or ["none"])
    if cautions := list(_cautions(proposed)):
        yield "\nWorth a second look", "bold"
        yield from ((f"  ! {caution}", "yellow") for caution in cautions)
    yield "\nCommits", "bold"
    yield f"  {_commits(proposed)}", ""
    yield f"  Author: {one_line(plan.author)}", ""
    yield "  No Git hook runs, and nothing is signed, pushed or merged.", "dim"


def _row_lines(proposed: Proposed, row_id: RowId, row: PlannedRow) -> Iterator[tuple[str, str]]:
    yield "", ""
    yield f"  {one_line(proposed.plan.name_of(row_id))}: {one_line(row.commit)}", "cyan"
    yield f"    {one_line(proposed.outline.row_texts.get(row_id, row.task))}", ""
    yield f"    changes: {_joined(row.scope)}", ""
    red = f"; tests in {_joined(row.tests)} must fail first" if row.tests else "; no test must fail first"
    yield f"    proof: {_joined(row.checks)}{red}", ""


def _commits(proposed: Proposed) -> str:
    plan, proposal = proposed.plan, proposed.plan.proposal
    rows = plural(sum(len(milestone.rows) for milestone in proposal.milestones), "row")
    parts = [*(["the plan"] if plan.diff else []), *(["the new packages"] if proposal.dependencies else []), rows]
    for milestone in proposal.milestones:
        if milestone.id in proposed.outline.reviewed:
            parts.append(f"any review fixes{plan.of_milestone(milestone.id)}")
        if milestone.id in proposed.outline.closed:
            parts.append(f"its closing{' and retirement' if milestone.retire else ''}")
    return f"On {plan.branch}, from {plan.base[:12] or 'its first commit'}: {', '.join(parts)}."


def _cautions(proposed: Proposed) -> Iterator[str]:
    plan, proposal = proposed.plan, proposed.plan.proposal
    if proposal.dependencies:
        packages = "; ".join(map(plan.describe, proposal.dependencies))
        yield f"The host adds these packages, and runs their install scripts with a network: {packages}"
    scopes = {str(row_id): row.scope for row_id, row in proposal.rows()}
    scopes |= {f"A review fix of {milestone.id}": milestone.fix_paths for milestone in proposal.milestones}
    for name, globs in scopes.items():
        if reach := _reach_of(plan, globs, proposed.tracked):
            yield f"{one_line(name)} {reach}"
    commands = [(check.argv, check.cwd) for check in proposal.checks]
    if proposal.milestones and (dropped := [c.name for c in proposed.saved_checks if (c.argv, c.cwd) not in commands]):
        yield f"Saved checks that this plan changes or leaves out: {_joined(dropped)}"
    if proposed.excluded:
        yield f"Git is told to ignore these, and they would be committed all the same: {_joined(proposed.excluded)}"
    for name in Limits.model_fields:
        value, default = getattr(plan.limits, name), getattr(proposed.default_limits, name)
        if value == proposal.limits.get(name) and value not in (default, None) and name not in proposed.chosen_limits:
            yield f"The planner {'raised' if value > default else 'lowered'} {name} from {default} to {value}"
    for milestone in proposal.milestones:
        for wanted in milestone.manual_evidence:
            yield f"{milestone.id} will wait for your evidence: {one_line(wanted)}"
    yield from (f"Left to you, and never performed: {one_line(action)}" for action in proposal.external_actions)


def show_arrival(screen: Screen, arrival: Arrival) -> None:
    screen.heading(f"Import: {one_line(arrival.receipt.plan.proposal.title)} ({arrival.receipt.state})")
    _show_terms(screen, arrival.receipt.plan)
    if arrival.image_changed:
        screen.show("  ! Its own image is not on this machine, so it goes on in that one.", "yellow")
    if old := arrival.replaced:
        kept = "Its partial work is kept under a recovery ref."
        screen.show(f"  ! It takes the place of the same horizon in {old.project}. {kept}", "yellow")
    screen.heading(f"Commits that land on {arrival.receipt.plan.branch}, which no gate here has seen")
    for line, paths in arrival.commits:
        screen.show(f"  {line[:10]} {one_line(line.partition(' ')[2])}\n    {some_of(paths, len(paths))}")
    screen.show(f"  Uncommitted work: {some_of(arrival.work, 20) or 'none'}")


def show_revision(screen: Screen, revision: Revision) -> None:
    screen.heading(f"Change to horizon {revision.receipt.id[:8]}")
    screen.show("\n".join(f"  {change}" for change in revision.changes))
    if revision.plan.limits != revision.receipt.plan.limits:
        screen.show("What has been used, and the clock since approval, go on counting.", "yellow")
    if reach := _reach_of(revision.plan, revision.added_paths, revision.tracked):
        screen.show(f"  ! That {reach}", "yellow")
