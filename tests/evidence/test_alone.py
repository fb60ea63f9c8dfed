"""Evidence by itself: two trees and a check, with no horizon, receipt or model."""

import threading
from contextlib import closing

import pytest

from support.project import BASE_IMAGE
from support.story import UNIT, case
from support.workspace import copy_of
from tabilet.controller.evidence.check_copy import Terms
from tabilet.controller.evidence.checker import Checker
from tabilet.controller.evidence.claim import CheckFailed, Claim, Reference
from tabilet.controller.evidence.proof import prove
from tabilet.errors import Stop
from tabilet.receipts.plan import Check
from tabilet.sandbox.containers.engine import Engine
from tabilet.sandbox.containers.sandbox import Sandbox

SLEEPS = Check(name="slow", argv=["sleep", "999"])


@pytest.fixture
def checker(image, at_home):
    with Engine() as engine:
        sandbox = Sandbox(engine, engine.image(BASE_IMAGE))
        with closing(Checker(sandbox, copy_of(at_home), Terms(), seconds=900)) as checker:
            checker.cancel = engine.cancel
            yield checker


def claim_of(checker, files):
    head, check = checker.source.head(), Check(**UNIT)
    tree = checker.source.tree_with_files(head, {name: text.encode() for name, text in files.items()})
    return Claim([check], head, tree, {check.name: Reference(checker.job_on(head, check))}, ["test_*.py"])


def test_a_change_is_proved_or_refused(checker, at_home):
    proof = prove(checker, claim_of(checker, {"one.py": "VALUE = 1\n", "test_one.py": case("one", 1)}))
    assert proof.red_then_green == ["test_one.Case.test"]
    with pytest.raises(CheckFailed, match="test_zero"):
        prove(checker, claim_of(checker, {"zero.py": "VALUE = 1\n"}))
    assert at_home.receipt_files() == []


def test_cancel_ends_the_wait_for_a_check(checker):
    threading.Timer(0.5, checker.cancel.set).start()
    with pytest.raises(Stop, match="Interrupted"):
        checker.wait(checker.job_on(checker.source.head(), SLEEPS))


def test_runs_that_are_given_up_make_room_for_the_next(checker):
    head = checker.source.head()
    for number in range(8):  # more than there are threads
        checker.start(checker.job_on(head, Check(name="slow", argv=["sleep", f"99{number}"])))
    checker.keep_only(())
    assert checker.wait(checker.job_on(head, Check(**UNIT))).run.passed
