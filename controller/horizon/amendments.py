"""Changes that only the user can make to an approved plan: a higher limit, or mended terms."""

import shlex
from collections.abc import Sequence

from ...errors import Exit, Stop
from ...receipts.events import Recovered, Said
from ...receipts.plan import Check, Plan, PlannedMilestone, PlannedRow
from ...receipts.receipt import Receipt
from ..bank.status_file import item_key
from ..cli.options import AmendFlags
from ..limits import parse_limit
from ..model.meter import CapReached
from ..planning.terms import term_faults
from ..prompts import notice
from ..text import one_line
from .ledger import Ledger, in_flight
from .rows import row_key

SHELL_OPERATORS = {"&&", "||", "|", ";", "&", "<", ">", ">>", "2>&1"}


def with_raised_limit(receipt: Receipt, name: str, value: str) -> tuple[Plan, str]:
    """The plan with one limit raised, and the change in words."""
    limits, new = receipt.plan.limits, parse_limit(name, value)
    if receipt.state != "paused":
        cause = f"Only a paused horizon's limits can be raised, and this one is {receipt.state}."
        raise Stop(
            Exit.STALE, cause, f"Run `{receipt.command(receipt.stopped.then if receipt.stopped else 'resume')}`."
        )
    if (old := getattr(limits, name)) is None or new <= old:
        now = "is not set, so it cannot be raised" if old is None else f"is {old}, and can only go up"
        raise Stop(Exit.STALE, f"{name} {now}.", "Give a limit that is set, and a higher --value.")
    raised = limits.model_copy(update={name: new})
    return receipt.plan.model_copy(update={"limits": raised}), f"{name}: {old} -> {new}"


def extend(ledger: Ledger, plan: Plan, change: str) -> None:
    stopped = ledger.receipt.stopped
    ledger.receipt.amend(plan, change)
    if stopped and stopped.exit == Exit.CAP:
        stop, elapsed = Stop(Exit.CAP, f"A limit was raised ({change})."), ledger.receipt.elapsed_seconds
        if elapsed >= plan.limits.max_runtime_seconds:  # `resume` would only pause again
            stop = CapReached(plan.limits, "max_runtime_seconds", elapsed)
        ledger.stop(stop, stopped.fingerprint)
    ledger.save()


def _argv(command: str) -> list[str]:
    try:
        argv = shlex.split(command)
    except ValueError as error:
        raise Stop(Exit.USAGE, f"Cannot split {command!r} into words: {error}.", "Check its quotes.") from error
    if SHELL_OPERATORS.intersection(argv, command.split()):
        raise Stop(Exit.USAGE, "A check runs without a shell.", f"Write it as: sh -c {shlex.quote(command)}")
    return argv


def _target(ledger: Ledger, plan: Plan, wanted: str | None) -> tuple[PlannedMilestone, PlannedRow | None]:
    """The row that is named or at work; or just a milestone, whose review fixes are then meant."""
    done = {commit.conversation for commit in ledger.receipt.commits if commit.kind == "row"}
    milestones = plan.proposal.milestones
    rows = [(m, row) for m in milestones for row in m.rows if row_key(m, row) not in done]
    working = ledger.writing_conversation()
    if wanted:
        rows = [(m, row) for m, row in rows if item_key(wanted) in (item_key(row.item), item_key(f"{m.id}/{row.item}"))]
        whole = [m for m in milestones if m.id == wanted]
    else:
        rows = [(m, row) for m, row in rows if row_key(m, row) == working] or rows[:1]
        whole = [
            m for m in milestones if working.startswith(f"fix {m.id} ") or not (rows or ledger.receipt.closed(m.id))
        ]
    if whole:
        return whole[0], None
    if len(rows) != 1:
        names = ", ".join(f"{m.id}/{row.item}" for m in milestones for row in m.rows if row_key(m, row) not in done)
        raise Stop(Exit.USAGE, f"--row must name one unfinished row, or a milestone. Rows: {names or 'none'}.", "")
    return rows[0]


def amended_plan(
    ledger: Ledger, changes: AmendFlags, shares: Sequence[str], image_id: str, tracked: Sequence[str]
) -> tuple[Plan, list[str]]:
    """The new plan, and each change in words."""
    plan, said = ledger.receipt.plan.model_copy(deep=True), list[str]()
    proposal = plan.proposal

    def change(what: str, old: object, new: object) -> None:
        if old != new:
            said.append(one_line(f"{what}: {old or 'none'} -> {new or 'none'}"))

    def edit(what: str, values: list[str], added: Sequence[str], removed: Sequence[str] = ()) -> None:
        if unknown := set(removed) - set(values):
            raise Stop(Exit.USAGE, f"{what} do not hold {', '.join(unknown)}.", f"They are: {', '.join(values)}.")
        old, values[:] = ", ".join(values), [v for v in dict.fromkeys([*values, *added]) if v not in removed]
        change(what, old, ", ".join(values))

    if changes.add_path or changes.remove_path or changes.no_red:
        milestone, row = _target(ledger, plan, changes.row)
        name = f"{milestone.id}/{row.item}" if row else f"the review fixes of {milestone.id}"
        if row and changes.no_red:
            row.paths = row.scope
            edit(f"Tests of {name} that must fail first", row.tests, (), list(row.tests))
        edit(
            f"Paths of {name}",
            row.paths if row else milestone.fix_paths,
            changes.add_path or (),
            changes.remove_path or (),
        )
    for given in changes.check or ():
        name, _, command = given.partition("=")
        if name not in (names := [check.name for check in proposal.checks]) or not _argv(command):
            raise Stop(Exit.USAGE, f"--check takes NAME=COMMAND, where NAME is one of: {', '.join(names)}.", "")
        check = proposal.check(name)
        change(f"Check {name}", shlex.join(check.argv), shlex.join(_argv(command)))
        check.argv = Check(name=name, argv=_argv(command)).argv
    if changes.prepare is not None:
        change("Prepare", shlex.join(proposal.prepare), shlex.join(_argv(changes.prepare)))
        proposal.prepare = _argv(changes.prepare)
    edit("Shared paths", plan.shares, shares, changes.unshare or ())
    edit("Caches", proposal.caches, changes.cache or ())
    if changes.image:
        change("Image", f"{plan.image} ({plan.image_id})", f"{changes.image} ({image_id})")
        plan.image, plan.image_id = changes.image, image_id
    if faults := term_faults(proposal, plan.shares, tracked):
        raise Stop(Exit.USAGE, "\n".join(faults), "Correct the amendment.")
    if not said:
        raise Stop(Exit.USAGE, "That would change nothing.", "See `tabilet amend --help` for what can be changed.")
    return plan, said


def amend(ledger: Ledger, plan: Plan, said: list[str]) -> None:
    receipt, stopped = ledger.receipt, ledger.receipt.stopped
    receipt.amend(plan, "\n".join(said))
    ledger.save()
    if (key := ledger.writing_conversation()) and ledger.closing_tool(key) in ("", "block"):
        ledger.record(Said(key=key, text=notice("amended", change="\n".join(said))))
    if not stopped or in_flight(ledger.journal.events):
        return
    # The user has looked at the failure and mended its cause, which is all that `recover` would ask.
    if stopped.exit == Exit.GATES or stopped.waits_for in ("baseline", "blocked"):
        if stopped.waits_for == "blocked":
            receipt.retry_rows = [row_key(m, row) for m in plan.proposal.milestones for row in m.rows]
        ledger.record(Recovered(text="amend"))
        ledger.stop(Stop(Exit.SETUP, "Amended, and not yet resumed."), stopped.fingerprint)
