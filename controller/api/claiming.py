"""Takes and releases a horizon's claim, if its plan has one."""

from collections.abc import Callable

from ...errors import Stop
from ...receipts.receipt import Receipt
from ...sandbox.repository import Repository
from ..delivery.claims import CLAIMS, Claims
from ..delivery.users_git import UsersGit


def _milestones(receipt: Receipt) -> list[str]:
    return [milestone.id for milestone in receipt.plan.proposal.milestones]


def hold_claim(repository: Repository, receipt: Receipt) -> None:
    if terms := receipt.plan.claim:
        Claims(UsersGit(repository), terms.remote).take(_milestones(receipt), receipt.id, terms, receipt.replaces)


def release_claim(repository: Repository, receipt: Receipt, warn: Callable[[str], None]) -> None:
    if (terms := receipt.plan.claim) and not receipt.open:
        try:
            Claims(UsersGit(repository), terms.remote).release(_milestones(receipt), receipt.id)
        except Stop as stop:
            refs = " ".join(CLAIMS + name for name in _milestones(receipt))
            warn(f"The claim could not be released: {stop.cause} Later, run `git push --delete {terms.remote} {refs}`.")
