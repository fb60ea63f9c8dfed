"""An exclusive claim on milestones: for each, a ref on a remote that only ever moves forward."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from ...errors import Exit, Stop, not_ready
from ...receipts.plan import ClaimTerms
from ...receipts.receipt import Receipt
from ...receipts.stored import Stored
from ...sandbox.git.repository import Repository
from ..text import one_line
from .users_git import UsersGit

CLAIMS = "refs/tabilet/claims/"


class _Said(Stored):
    """A claim's commit message."""

    claim: Literal["held", "released"]
    milestone: str
    horizon: str


@dataclass(frozen=True)
class Held:
    commit: str
    # Empty once it is released.
    horizon: str
    holder: str


class Claims:
    def __init__(self, users: UsersGit, remote: str) -> None:
        self._users = users
        self._remote = remote

    def _read(self, milestone: str, commit: str) -> Held:
        git, fix = self._users.repository.git, f"Find out who wrote {CLAIMS}{milestone}, then delete it on the remote."
        try:
            holder, _, message = git.line("log", "-1", "--format=%cn <%ce>, since %cI%n%B", commit).partition("\n")
            if (said := _Said.model_validate_json(message)).milestone != milestone:
                raise ValueError(milestone)
        except (ValueError, Stop):
            raise not_ready(f"The claim on {milestone} is malformed.", fix) from None
        has_signers = self._users.repository.config.get("gpg.ssh.allowedsignersfile")
        if has_signers and self._users.attempt("verify-commit", commit)[0]:
            raise not_ready(f"The claim on {milestone} is not signed by one of your allowed signers.", fix)
        return Held(commit, said.horizon if said.claim == "held" else "", one_line(holder, 200))

    def look(self, milestones: Sequence[str]) -> dict[str, Held]:
        there = self._users.remote_refs(self._remote, f"{CLAIMS}*")
        if found := {name: there[CLAIMS + name] for name in milestones if CLAIMS + name in there}:
            self._users.fetch(self._remote, [CLAIMS + name for name in found])
        return {name: self._read(name, commit) for name, commit in found.items()}

    def _refusal(self, milestone: str, claim: Held) -> Stop:
        fix = "Agree with them who works on it. `--take-over` moves the claim to you."
        return Stop(Exit.LOCKED, f"{milestone} is claimed on {self._remote} by {claim.holder}.", fix)

    def terms(self, milestones: Sequence[str], *, take_over: bool, ours: str) -> ClaimTerms:
        """`ours` is a horizon that the new one replaces."""
        held = {name: claim for name, claim in self.look(milestones).items() if claim.horizon not in ("", ours)}
        if held and not take_over:
            raise self._refusal(*next(iter(held.items())))
        displaced = {claim.commit: f"{name} from {claim.holder}" for name, claim in held.items()}
        return ClaimTerms(remote=self._remote, takes_over=displaced)

    def _publish(self, state: Literal["held", "released"], horizon: str, before: dict[str, Held | None]) -> bool:
        empty = self._users.repository.git.tree_of("")
        commits = {
            CLAIMS + name: self._users.commit(
                empty,
                [claim.commit] if claim else [],
                os.fsencode(_Said(claim=state, milestone=name, horizon=horizon).model_dump_json()),
            )
            for name, claim in before.items()
        }
        return not commits or self._users.push(self._remote, commits)

    def take(self, milestones: Sequence[str], horizon: str, terms: ClaimTerms, replaces: str) -> None:
        """It may be called again: what this horizon holds stays as it is."""
        for _ in range(3):
            claims = self.look(milestones)
            for name, claim in claims.items():
                if claim.horizon not in ("", horizon, replaces) and claim.commit not in terms.takes_over:
                    raise self._refusal(name, claim)
            ours = [name for name, claim in claims.items() if claim.horizon == horizon]
            lacking = {name: claims.get(name) for name in milestones if name not in ours}
            if self._publish("held", horizon, lacking):
                return
        raise Stop(Exit.LOCKED, f"{self._remote} keeps refusing the claim.", f"Check that you may push to {CLAIMS}.")

    def release(self, milestones: Sequence[str], horizon: str) -> None:
        claims = self.look(milestones).items()
        self._publish("released", horizon, {name: claim for name, claim in claims if claim.horizon == horizon})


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
