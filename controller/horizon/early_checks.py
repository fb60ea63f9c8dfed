"""Runs the checks on a snapshot after each edit, while the model thinks, so that a gate has less to wait."""

import contextlib

from ...errors import Refusal, Stop
from ...receipts.plan import Check
from ..evidence.claim import Claim
from ..prompts import notice
from ..tools.writing import FileWriter
from .gate import Gate

QUICK_SECONDS = 2


class EarlyChecks:
    def __init__(self, gate: Gate, writer: FileWriter) -> None:
        self._gate = gate
        self._writer = writer
        self._edits_seen = 0
        self._claim: Claim | None = None
        self._untold: list[Check] = []

    def start(self) -> None:
        if self._writer.edits == self._edits_seen:
            return
        self._edits_seen = self._writer.edits
        self._untold = []
        with contextlib.suppress(Refusal, Stop, OSError):  # the gate will say so, at a better moment
            claim = self._claim = self._gate.claim(self._gate.candidate())
            verifier = self._gate.verifier
            verifier.prover.start_whole_runs(claim)
            self._untold = [check for check in claim.checks if self._is_quick(claim, check)]
            if len(self._untold) == len(claim.checks):
                verifier.prover.start_side_runs(claim)
            elif claim.red_globs:  # too dear to run after each edit, but they will need a second lane
                verifier.checker.warm_up(claim.tree, claim.parent, lanes=2)

    def _is_quick(self, claim: Claim, check: Check) -> bool:
        seconds = (
            self._gate.verifier.checker.took(claim.references[check.name].job)
            if check.name in claim.references
            else None
        )
        return seconds is not None and seconds < QUICK_SECONDS

    def forget(self) -> None:
        """The model has been told of these checks in another way."""
        self._untold = []
        self._edits_seen = self._writer.edits

    def news(self) -> str:
        """The failures of the quick checks that have ended."""
        if not (claim := self._claim):
            return ""
        verifier = self._gate.verifier
        ended = [check for check in self._untold if verifier.checker.is_done(claim.green_job(check))]
        self._untold = [check for check in self._untold if check not in ended]
        failures = filter(None, (verifier.prover.early_failure(claim, check) for check in ended))
        return "\n\n".join(notice("quick_check", failure=failure) for failure in failures)
