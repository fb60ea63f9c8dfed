"""No old test may be removed, skipped or made false unless the model declares it."""

from collections.abc import Sequence
from dataclasses import replace

from . import rules
from .bench import Bench
from .claim import Case, CheckFailed, Proof
from .outcomes import PASSED
from .telling import failing_tests, named
from .unreported import outdated_files

DECLARE = (
    "If your change broke them, fix it. If the task itself removes them or makes them false, call finish with "
    '`outdated_tests`: [{"test": an ID as listed, or a test file\'s path for all in it, "why": the reason}].'
)


def require_old_tests(bench: Bench, cases: Sequence[Case], proof: Proof) -> None:
    if paragraphs := [paragraph for case in cases for paragraph in _outdated(bench, case)]:
        raise CheckFailed("\n\n".join([*paragraphs, DECLARE]), proof.runs[0], "silenced an old test or made it false")


def _outdated(bench: Bench, case: Case) -> list[str]:
    """Paragraphs that name the old tests which no longer hold, and which the model has not declared."""
    if case.unwatched:
        return outdated_files(bench, case)
    edits, paragraphs = case.edits, []
    silenced = rules.compare(case.before, case.after or {}, edits.edited_files).silenced
    if missing := rules.undeclared(silenced, case.declared, edits.files_of):
        paragraphs.append(
            f"These tests passed before, and are now missing or skipped:\n{named(missing, edits.files_of)}"
        )
    if not (case.old_text and case.reference):
        return paragraphs
    listed = {test.id for test in silenced}
    suspects = [test for test in case.before.values() if test.id not in listed]
    for attempt in (0, 1):  # one failure may be chance
        trial = bench.trial(replace(case.old_text, attempt=attempt), "old_tests")
        broken = rules.no_longer_hold(suspects, case.before, trial.tests, edits.in_edited_file)
        if not (suspects := rules.undeclared(broken, case.declared, edits.files_of)):
            return paragraphs
    if case.old_text.selection:  # some tests pass only after others, whatever the code
        control = bench.trial(replace(case.old_text, tree=case.reference.run.tree), "old_tests").tests or {}
        suspects = [test for test in suspects if test.id in control and control[test.id].outcome == PASSED]
    if suspects:
        why = failing_tests(trial.failures[:3], 3000) or bench.output(trial, 3000)
        names = named(suspects, edits.files_of)
        paragraphs.append(f"You changed test files, and these tests' old text fails on your code:\n{names}\n\n{why}")
    return paragraphs
