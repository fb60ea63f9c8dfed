"""Changes that only the user can make to an approved plan: a higher limit, or fixed terms."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...errors import Exit, Stop, bad_usage, not_ready, stale
from ...receipts.events import Recovered, Said
from ...receipts.ledger import Ledger, in_flight
from ...receipts.plan import Dependency, Plan, PlannedMilestone, PlannedRow, SandboxTerms
from ...receipts.receipt import Receipt
from ..agent.meter import CapReached
from ..agent.prompts import notice
from ..bank.status_file import item_key
from ..limits import parse_limit
from ..text import one_line


@dataclass(frozen=True)
class Changes:
    """What `amend` can change. Paths apply to `row`, by default the one at work."""

    row: str | None = None
    add_paths: Sequence[str] = ()
    remove_paths: Sequence[str] = ()
    no_red: bool = False
    checks: Mapping[str, list[str]] = field(default_factory=dict)
    prepare: list[str] | None = None
    shares: Sequence[str] = ()
    unshare: Sequence[str] = ()
    caches: Sequence[str] = ()
    image: str | None = None
    dependencies: Sequence[Dependency] = ()
    # Packages that are approved but not yet added, by name.
    remove_dependencies: Sequence[str] = ()
    # The saved variables, services and size, to take the place of the plan's.
    sandbox: SandboxTerms | None = None


def with_raised_limit(receipt: Receipt, name: str, value: str) -> tuple[Plan, str]:
    """The plan with one limit raised, and the change in words."""
    limits, new = receipt.plan.limits, parse_limit(name, value)
    if receipt.state != "paused":
        cause = f"Only a paused horizon's limits can be raised, and this one is {receipt.state}."
        raise stale(cause, f"Run `{receipt.command(receipt.stopped.next_words if receipt.stopped else 'resume')}`.")
    if (old := getattr(limits, name)) is None or new <= old:
        now = "is not set, so it cannot be raised" if old is None else f"is {old}, and can only go up"
        raise stale(f"{name} {now}.", "Give a limit that is set, and a higher --value.")
    raised = limits.model_copy(update={name: new})
    return receipt.plan.model_copy(update={"limits": raised}), f"{name}: {old} -> {new}"


def extend(ledger: Ledger, plan: Plan, change: str) -> None:
    stopped = ledger.receipt.stopped
    ledger.amend(plan, change)
    if stopped and stopped.exit == Exit.CAP:
        stop, elapsed = Stop(Exit.CAP, f"A limit was raised ({change})."), ledger.receipt.elapsed_seconds
        if elapsed >= plan.limits.max_runtime_seconds:  # `resume` would only pause again
            stop = CapReached(plan.limits, "max_runtime_seconds", elapsed)
        ledger.stop(stop, stopped.fingerprint)


def _target(receipt: Receipt, plan: Plan, wanted: str | None) -> tuple[PlannedMilestone, PlannedRow | None]:
    """The row that is named or at work; or just a milestone, whose review fixes are then meant."""
    proposal, owner = plan.proposal, receipt.working_copy.owner
    done = {commit.row for commit in receipt.commits if commit.kind == "row"}
    unfinished = [row_id for row_id, _ in proposal.rows() if row_id not in done]
    if wanted:
        rows = [row for row in unfinished if item_key(wanted) in (item_key(row.item), item_key(str(row)))]
        whole = [milestone for milestone in proposal.milestones if milestone.id == wanted]
    elif owner:
        rows = [owner.row] if owner.row else []
        whole = [] if owner.row else [proposal.milestone(owner.milestone)]
    else:
        rows = unfinished[:1]
        whole = [] if rows else [m for m in proposal.milestones if not receipt.progress(m.id).closed]
    if whole:
        return whole[0], None
    if len(rows) != 1:
        names = ", ".join(map(str, unfinished)) or "none"
        raise bad_usage("--row must name one unfinished row, or a milestone.", f"The rows are: {names}.")
    return proposal.milestone(rows[0].milestone), proposal.row(rows[0])


class _Draft:
    """A copy of the plan, with each change made to it in words."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan.model_copy(deep=True)
        self.said: list[str] = []

    def note(self, what: str, old: str, new: str) -> None:
        if old != new:
            self.said.append(one_line(f"{what}: {old or 'none'} -> {new or 'none'}"))

    def edited(self, what: str, values: list[str], added: Sequence[str], removed: Sequence[str] = ()) -> list[str]:
        if unknown := set(removed) - set(values):
            raise bad_usage(f"{what} do not hold {', '.join(unknown)}.", f"They are: {', '.join(values)}.")
        new = [value for value in dict.fromkeys([*values, *added]) if value not in removed]
        self.note(what, ", ".join(values), ", ".join(new))
        return new


def _sandbox_terms(terms: SandboxTerms) -> dict[str, str]:
    """One by one, so that a change shows only what differs."""
    flat = {f"Sandbox {name}": str(value) for name, value in terms.model_dump(exclude={"env", "services"}).items()}
    flat |= {f"Variable {name}": shlex.quote(value) for name, value in terms.env.items()}
    for service in terms.services:
        said = service.model_dump(exclude={"name"}, exclude_defaults=True)
        flat |= {f"Service {service.name}, {name}": json.dumps(value) for name, value in said.items()}
    return flat


def _change_dependencies(draft: _Draft, receipt: Receipt, changes: Changes) -> None:
    """Another version of a package that is still due takes its place."""
    approved, due = draft.plan.proposal.dependencies, receipt.dependencies_due
    for name in set(changes.remove_dependencies) - {one.name for one in due}:
        fix = f"Still to be added: {', '.join(one.name for one in due) or 'nothing'}. "
        raise bad_usage(f"No package {name} waits to be added.", f"{fix}To drop one that was, revert its commit.")
    new = [wanted for wanted in changes.dependencies if wanted not in approved]
    for old in due:
        if old.name in changes.remove_dependencies or any(old.is_same_package(wanted) for wanted in new):
            approved.remove(old)
            draft.said.append(f"The package {old} is no longer added.")
    for wanted in new:
        approved.append(wanted)
        draft.said.append(f"The host adds the package {wanted} from the project's registry, with a network.")


def amended_plan(receipt: Receipt, changes: Changes, image_id: str) -> tuple[Plan, list[str]]:
    """The new plan, and each change in words."""
    draft = _Draft(receipt.plan)
    plan, proposal = draft.plan, draft.plan.proposal
    if changes.add_paths or changes.remove_paths or changes.no_red:
        milestone, row = _target(receipt, plan, changes.row)
        if row:
            name = milestone.row_id(row)
            if changes.no_red:
                row.paths = row.scope
                row.tests = draft.edited(f"Tests of {name} that must fail first", row.tests, (), row.tests)
            row.paths = draft.edited(f"Paths of {name}", row.paths, changes.add_paths, changes.remove_paths)
        else:
            what = f"Paths of the review fixes of {milestone.id}"
            milestone.fix_paths = draft.edited(what, milestone.fix_paths, changes.add_paths, changes.remove_paths)
    for check_name, argv in changes.checks.items():
        if check_name not in (names := [check.name for check in proposal.checks]):
            raise bad_usage(f"There is no check {check_name!r}.", f"The checks are: {', '.join(names)}.")
        draft.note(f"Check {check_name}", shlex.join(proposal.check(check_name).argv), shlex.join(argv))
        proposal.check(check_name).argv = argv
    if changes.prepare is not None:
        draft.note("Prepare", shlex.join(proposal.prepare), shlex.join(changes.prepare))
        proposal.prepare = changes.prepare
    plan.shares = draft.edited("Shared paths", plan.shares, changes.shares, changes.unshare)
    proposal.caches = draft.edited("Caches", proposal.caches, changes.caches)
    if changes.image:
        draft.note("Image", f"{plan.image} ({plan.image_id})", f"{changes.image} ({image_id})")
        plan.image = changes.image
        plan.image_id = image_id
    _change_dependencies(draft, receipt, changes)
    if changes.sandbox:
        before, after = _sandbox_terms(plan.sandbox), _sandbox_terms(changes.sandbox)
        for term in before | after:
            draft.note(term, before.get(term, ""), after.get(term, ""))
        plan.sandbox = changes.sandbox
    if not draft.said:
        raise bad_usage("That would change nothing.", "See `tabilet amend --help` for what can be changed.")
    return plan, draft.said


def amend(ledger: Ledger, plan: Plan, said: list[str]) -> None:
    receipt, stopped = ledger.receipt, ledger.receipt.stopped
    ledger.amend(plan, "\n".join(said))
    if (owner := receipt.working_copy.owner) and ledger.closing_tool(owner) in ("", "block"):
        ledger.record(Said(key=owner.key, text=notice("amended", change="\n".join(said))))
    if not stopped or in_flight(ledger.journal.events):
        return
    # The user has looked at the failure and fixed its cause, which is all that `recover` would ask.
    if stopped.exit == Exit.GATES or stopped.waits_for in ("baseline", "blocked"):
        if stopped.waits_for == "blocked":
            ledger.retry_blocked_rows()
        ledger.record(Recovered(text="amend"))
        ledger.stop(not_ready("Amended, and not yet resumed."), stopped.fingerprint)
