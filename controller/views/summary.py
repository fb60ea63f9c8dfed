"""What a user who was away reads first."""

import shlex
from collections.abc import Iterator

from ...receipts.receipt import Receipt
from ..evidence.telling import proof_line, tests_that_pass
from ..horizon.recovery import StopReport
from ..text import one_line, plural, some_of
from .screen import Screen
from .words import duration, usage_line

NAMES_SHOWN = 10


def remarks(receipt: Receipt) -> Iterator[str]:
    """All that qualifies the word "verified"."""
    evidence = [commit.tests for commit in receipt.standing_commits if commit.tests]
    for tests in evidence:
        yield from (f"Declared outdated: {one_line(test.test)}: {one_line(test.why)}" for test in tests.outdated)
    latest = receipt.head_tests if receipt.verified_head == receipt.head else next(reversed(evidence), None)
    if latest and latest.known_failures:
        names = some_of(latest.known_failures, NAMES_SHOWN, latest.count("known_failures"))
        yield f"Known failures, as before this work: {names}"
    if flaky := [test for tests in filter(None, (*evidence, receipt.head_tests)) for test in tests.flaky]:
        yield f"Flaky, failing in one run and passing in another: {some_of(list(dict.fromkeys(flaky)), NAMES_SHOWN)}"
    if count := len(receipt.withdrawn):
        yield f"Not counted: {plural(count, 'commit')} that you took off the branch"
    if left_out := list(dict.fromkeys(path for commit in receipt.standing_commits for path in commit.left_out)):
        yield f"Written, but ignored by Git and so in no commit: {some_of(left_out, NAMES_SHOWN)}"


def show_summary(screen: Screen, receipt: Receipt) -> None:
    state = receipt.state.replace("_", " ").capitalize()
    screen.heading(f"{state}: {one_line(receipt.plan.proposal.title)}")
    for commit in receipt.standing_commits:
        screen.show(f"  {commit.id[:10]} {commit.subject}")
        if proof := proof_line(commit.checks, commit.tests):
            screen.show(f"    {proof}", "dim")
    last = receipt.standing_commits[-1:]
    if last and not last[0].checks and receipt.head_tests and receipt.verified_head == receipt.head:
        screen.show(f"    {tests_that_pass(receipt.head_tests.passed)}", "dim")
    for remark in remarks(receipt):
        screen.show(f"  {remark}", "yellow")
    for milestone in receipt.plan.proposal.milestones:
        name = receipt.plan.of_milestone(milestone.id)
        if review := receipt.last_review(milestone.id):
            verdict = "waived" if receipt.waiver_of(review) else "has open findings" if review.blocking else "passed"
            source = "human" if review.by else review.source
            screen.show(f"  Review{name}: {verdict} at iteration {review.iteration} ({source} evidence)")
            for finding in (finding for finding in review.findings if not finding.blocks):
                screen.show(f"    Not blocking: {one_line(str(finding), 300)}")
        if receipt.state == "completed" and not receipt.progress(milestone.id).closed:
            screen.show(f"  This horizon did not close {milestone.id}.")
    for given in receipt.evidence:
        kind = given.kind.replace("_", " ").capitalize() + ("" if given.passed else ", failed")
        screen.show(f"  {kind}, from {one_line(given.by)}: {one_line(given.text)}")
    for ref in receipt.recovery_refs:
        screen.show(f"  Partial work: {ref}")
    screen.show(f"  {duration(receipt.elapsed_seconds)}, {usage_line(receipt.usage)}".replace("; ", "\n  "))
    if receipt.stopped:
        screen.stopped(receipt.stopped.reason, receipt.stopped.fix, receipt.command(receipt.stopped.next_words))
    else:
        command = f"tabilet status {shlex.quote(receipt.project)}" if receipt.open else receipt.command("report")
        if receipt.state == "completed" and receipt.standing_commits and not receipt.arm_ref:
            screen.show(f"To push it, under a confirm of its own: {receipt.command('deliver')}", wrap=False)
        if receipt.state == "abandoned" and receipt.standing_commits:
            screen.show(f"Its commits stay. To take them back: {receipt.command('undo')}", wrap=False)
        screen.show(f"Next: {command}", "bold", wrap=False)


def show_stop_report(screen: Screen, receipt: Receipt, report: StopReport) -> None:
    screen.heading(f"Horizon {receipt.id[:8]}: {one_line(receipt.plan.proposal.title)}")
    screen.show(receipt.stopped.reason if receipt.stopped else "The controller ended without warning.")
    listed = {
        "Uncertain": report.uncertain,
        "Open review findings": list(map(str, report.open_review.blocking)) if report.open_review else [],
        f"New commits on {receipt.plan.branch}, which going on adopts": report.new_commits,
    }
    for title, lines in listed.items():
        if lines:
            screen.heading(title)
            screen.show("\n".join(f"  {one_line(line)}" for line in lines))
    screen.heading("Partial work")
    screen.diff(report.partial_diff or "  none")
    if receipt.stopped and receipt.stopped.waits_for == "blocked":
        screen.show("  A blocked row starts anew. Its earlier work stays under its ref.")
