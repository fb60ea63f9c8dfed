"""The state machine, with no engine: a table for `next_step`, and seeded walks through stops and recoveries."""

import json
import uuid
from contextlib import closing, suppress

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from support.no_engine import ONLY_IMAGE, NoEngine
from support.project import Project
from support.story import (
    BANK,
    CONSOLIDATE,
    FILES,
    FINISH,
    INDEX,
    STATUS,
    TABLE,
    UNIT,
    milestone_section,
    put,
    row,
    turn,
    verdict,
)
from tabilet.controller.agent.providers.provider import Provider
from tabilet.controller.agent.providers.settings import Settings
from tabilet.controller.bank.memory_bank import Bank
from tabilet.controller.evidence.check_copy import Terms
from tabilet.controller.horizon.bank_agenda import agenda_of
from tabilet.controller.horizon.driver import Driver
from tabilet.controller.horizon.machine import Do, Facts, Step, next_step
from tabilet.controller.horizon.recovery import Recovery
from tabilet.controller.workspace import Workspace
from tabilet.errors import Stop
from tabilet.receipts import store
from tabilet.receipts.ledger import Ledger
from tabilet.receipts.plan import ConversationId, Limits, Plan, RowId, digest_of
from tabilet.receipts.receipt import Receipt
from tabilet.receipts.state import horizon_folder, make_private
from tabilet.sandbox.containers.container import Result
from tabilet.sandbox.containers.sandbox import Sandbox
from tabilet.sandbox.git.repository import Repository
from tabilet.sandbox.git.working_copy import WorkingCopy

ONE, TWO = RowId(milestone="M01", item="one"), RowId(milestone="M01", item="two")
FIXING = ConversationId(role="fix", milestone="M01", iteration=1)


def receipt_for(milestones, base="base", project="/nowhere", checks=(UNIT,), diff="", **fields):
    proposal = {
        "title": "Numbers",
        "checks": checks,
        "milestones": milestones,
        "external_actions": fields.pop("actions", []),
    }
    terms = {
        "request": "",
        "milestone": None,
        "branch": "main",
        "image": "none",
        "image_id": ONLY_IMAGE.id,
        "shares": [],
    }
    plan = Plan(
        operation="next", proposal=proposal, diff=diff, base=base, limits=Limits(max_commits=99), **terms
    ).document()
    return Receipt(id=str(uuid.uuid4()), project=project, digest=digest_of(plan), approved=plan, head=base, **fields)


def bank_with(markers, index=FILES[INDEX]):
    rows = "".join(f"| {item} | `[{marker}]` | |\n" for item, marker in zip(("one", "two"), markers, strict=False))
    return Bank(
        {INDEX: index if isinstance(index, bytes) else index.encode(), STATUS: f"# M01\n\n{TABLE}{rows}".encode()}
    )


def reviewed(*severities, iteration=1, **more):
    findings = [{"severity": severity, "finding": "Wrong"} for severity in severities]
    review = {
        "milestone": "M01",
        "iteration": iteration,
        "head": "base",
        "source": "model",
        "findings": findings,
    } | more
    return {"milestones": {"M01": {"review_iteration": iteration}}, "reviews": [review]}


def working(owner):
    return {"working_copy": {"state": "working", "owner": owner}}


CLOSED = {"milestones": {"M01": {"closed": True}}}
WAIVER = {"evidence": [{"kind": "waiver", "milestone": "M01", "subject": "1", "text": "Fine", "by": "Tester"}]}
# The bank's two markers, the receipt's fields, the facts, and the step.
TABLE_OF_STEPS = [
    ("  ", {"baseline": "due", "diff": "a"}, {}, Step(Do.RUN_BASELINE)),
    ("", {"diff": "a"}, {}, Step(Do.COMMIT_PLAN)),
    ("  ", {"working_copy": {"state": "rebuilding"}}, {"branch_moved": True}, Step(Do.REBUILD)),
    ("  ", {"working_copy": {"state": "landing"}}, {"branch_moved": True}, Step(Do.FINISH_LANDING)),
    ("  ", {}, {}, Step(Do.RUN_ROW, "M01", "one")),
    ("  ", {}, {"branch_moved": True}, Step(Do.PAUSE_FOR_BRANCH)),
    ("  ", working(TWO.conversation), {}, Step(Do.RUN_ROW, "M01", "two")),
    ("X ", working(ONE.conversation), {}, Step(Do.SHELVE)),
    ("+ ", working(ONE.conversation), {}, Step(Do.SHELVE)),
    ("! ", {}, {}, Step(Do.RUN_ROW, "M01", "two")),
    ("!+", {"retry_rows": [ONE]}, {}, Step(Do.RUN_ROW, "M01", "one")),
    ("!+", {"blocked": [{"row": ONE, "reason": "Why"}]}, {}, Step(Do.PAUSE_FOR_ROWS)),
    (" ", working(ONE.conversation), {}, Step(Do.PAUSE_FOR_BANK)),
    ("++", {}, {}, Step(Do.OPEN_REVIEW, "M01")),
    ("++", {"milestones": {"M01": {"review_iteration": 1}}}, {}, Step(Do.RUN_REVIEW, "M01", iteration=1)),
    ("++", reviewed("P2"), {}, Step(Do.FIX_FINDINGS, "M01", iteration=1)),
    ("++", reviewed("P2") | working(FIXING), {"outdated_reviews": ["M01"]}, Step(Do.FIX_FINDINGS, "M01", iteration=1)),
    ("++", reviewed("P2") | WAIVER | working(FIXING), {}, Step(Do.SHELVE)),
    ("++", reviewed("P2", repeated=True), {}, Step(Do.STOP_REVIEW, "M01")),
    ("++", reviewed("P2", iteration=10), {}, Step(Do.STOP_REVIEW, "M01")),
    ("++", reviewed("P2", repeated=True), {"outdated_reviews": ["M01"]}, Step(Do.OPEN_REVIEW, "M01")),
    ("++", reviewed("P2") | WAIVER, {}, Step(Do.CLOSE_MILESTONE, "M01")),
    ("++", reviewed("P3"), {}, Step(Do.CLOSE_MILESTONE, "M01")),
    ("++", reviewed(), {"outdated_reviews": ["M01"]}, Step(Do.OPEN_REVIEW, "M01")),
    ("++", reviewed() | {"manual_evidence": ["Fine"]}, {}, Step(Do.PAUSE_FOR_EVIDENCE, "M01")),
    ("++", {}, {"closed_elsewhere": ["M01"]}, Step(Do.VERIFY_HEAD)),
    ("XX", {}, {}, Step(Do.VERIFY_HEAD)),
    ("++", CLOSED | {"verified_head": "older"}, {}, Step(Do.VERIFY_HEAD)),
    ("++", CLOSED | {"verified_head": "base", "actions": ["Publish"]}, {}, Step(Do.PAUSE_FOR_ACTIONS)),
    ("++", CLOSED | {"verified_head": "base"}, {"branch_moved": True}, Step(Do.COMPLETE)),
]


@pytest.mark.parametrize(
    ("markers", "fields", "facts", "step"),
    TABLE_OF_STEPS,
    ids=lambda value: value.do.name if isinstance(value, Step) else "",
)
def test_the_next_step(markers, fields, facts, step):
    fields = {"baseline": "passed"} | fields
    milestone = {"id": "M01", "rows": [row("one"), row("two")], "manual_evidence": fields.pop("manual_evidence", [])}
    progress = fields.pop("milestones", {})
    receipt = Receipt.model_validate(receipt_for([milestone], **fields).model_dump() | {"milestones": progress})
    before = receipt.model_dump()
    assert next_step(agenda_of(receipt, bank_with(markers)), Facts(**facts)) == step
    assert receipt.model_dump() == before


@pytest.mark.parametrize("index", ["café".encode("cp1252"), "# Milestones\n```\n## M01"])
def test_an_index_that_cannot_be_read_stops_the_work_and_keeps_it(index):
    receipt = receipt_for([{"id": "M01", "rows": [row("one")]}], baseline="passed", **working(ONE.conversation))
    assert next_step(agenda_of(receipt, bank_with(" ", index)), Facts()) == Step(Do.PAUSE_FOR_BANK)


def test_a_check_waits_for_the_row_of_the_named_milestone():
    rows = [row("one", checks=["own"])]
    checks = [{"name": "own", "argv": ["true"], "provided_by": "M02/one"}]
    receipt = receipt_for([{"id": "M01", "rows": rows}, {"id": "M02", "rows": rows}], checks=checks, baseline="passed")
    bank = bank_with(" ").with_files({f"{BANK}/status-M02.md": f"{TABLE}| one | `[ ]` | |\n".encode()})
    assert next_step(agenda_of(receipt, bank), Facts()) == Step(Do.RUN_ROW, "M02", "one")


class NoCommands(NoEngine):
    """An engine on which every check passes at once. It shows nothing about containers."""

    def containers(self, image, layout, spare=0):
        containers = super().containers(image, layout)
        containers.run = lambda *_, **__: Result(0, b"", 0)
        return containers


SECOND = f"{BANK}/status-M02.md"
ROWS = {"one": ("M01", STATUS), "two": ("M02", SECOND), "three": ("M02", SECOND)}
WRITES = {f"row {name}/{item}": (f"{item}.py", f"{item}\n") for item, (name, _) in ROWS.items()}
WRITES |= {"fix M01 1": ("fixed.py", "fixed\n"), "consolidate M01": (f"{BANK}/lessons.md", "Learnt.\n")}
SCRIPT = {key: [turn(put(*write)), CONSOLIDATE if key.startswith("cons") else FINISH] for key, write in WRITES.items()}
SCRIPT |= {"review M01 1 correctness": [verdict("Wrong")], "review *": [verdict()], "consolidate *": [CONSOLIDATE]}


class Walk:
    """A horizon of two milestones on real Git, stopped and recovered at will."""

    def __init__(self, folder, private_ref=""):
        pending = {
            STATUS: f"# M01\n\n{TABLE}| one | `[ ]` | |\n",
            SECOND: f"# M02\n\n{TABLE}| zero | `[+]` | |\n| two | `[ ]` | |\n| three | `[ ]` | |\n",
        }
        self.project = project = Project(folder, FILES | pending | {INDEX: FILES[INDEX] + milestone_section("M02")})
        (project.home / "script.json").write_text(json.dumps(SCRIPT))
        milestones = [
            {"id": name, "rows": [row(item, paths=["*.py"]) for item in ROWS if ROWS[item][0] == name]}
            for name in ("M01", "M02")
        ]
        self.receipt = receipt_for(milestones, project.start_commit, str(project.root), arm_ref=private_ref)
        with closing(Ledger(self.receipt)) as ledger:
            ledger.save()
        repository = Repository(project.root)
        self.copy = WorkingCopy(make_private(horizon_folder(self.receipt.id)), repository, "main")
        self.copy.create(project.start_commit)
        self.written, self.cancelled, self._countdown = set(), set(), 0

    def _listen(self, event):
        if event.event == "call_ended" and event.text.startswith("Wrote"):
            self.written.add(WRITES[event.key])
        self._countdown -= event.event != "state"
        if self._countdown == 0 and event.event != "state":
            raise KeyboardInterrupt

    def launch(self, way, stop_after=-1):
        (self.receipt,) = store.scan(self.receipt.id)
        if not self.receipt.open:
            return
        self._countdown = -1
        provider = Provider(Settings(provider="fake", script=str(self.project.home / "script.json")))
        with (
            NoCommands() as engine,
            closing(Workspace(Sandbox(engine, ONLY_IMAGE), self.copy, Terms(), 60, 4000)) as workspace,
            closing(Ledger(self.receipt, [self._listen])) as ledger,
        ):
            recovery = Recovery(ledger, self.copy)
            self._countdown = stop_after
            with suppress(KeyboardInterrupt, Stop):
                if way != "resume":
                    getattr(recovery, way)(recovery.report())
                if recovery.prove_checkpoint():
                    Driver(ledger, workspace, provider, None, []).drive()
        self.receipt = ledger.receipt
        assert not self.receipt.stopped or self.receipt.stopped.exit != 1, self.receipt.stopped.reason

    def act(self, action):
        project = self.project
        if action == "commit":
            project.commit({"notes": project.git("rev-parse", "HEAD")})
        elif action in ROWS and f"{action} | `[ ]`" in (text := project.text(ROWS[action][1])):
            project.commit({ROWS[action][1]: text.replace(f"{action} | `[ ]`", f"{action} | `[X]`")})
            self.cancelled.add(action)

    def assert_nothing_lost(self):
        places = ["main", *self.project.recovery_refs()]
        for path, content in self.written:
            in_copy = (self.copy.root / path).exists() and (self.copy.root / path).read_text() == content
            assert in_copy or any(
                self.project.git("show", f"{place}:{path}", check=False) == content.strip() for place in places
            ), path
        assert not [item for item in self.cancelled if (self.project.root / f"{item}.py").exists()]


ROUNDS = st.tuples(
    st.integers(1, 45),
    st.sampled_from(["", "commit", "commit", *ROWS]),
    st.sampled_from(["resume", "go_on", "go_on", "set_aside"]),
)


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(ROUNDS, min_size=1, max_size=5))
@example([(45, "", "resume"), (22, "commit", "go_on"), (3, "commit", "go_on")])
@example([(45, "", "resume"), (45, "two", "go_on"), (12, "three", "go_on")])
def test_any_order_of_stops_commits_and_recoveries_keeps_all_work(at_home, tmp_path_factory, rounds):
    walk, way = Walk(tmp_path_factory.mktemp("walk")), "resume"
    for stop_after, action, next_way in rounds:
        walk.launch(way, stop_after)
        walk.act(action if walk.receipt.open else "")
        walk.assert_nothing_lost()
        way = next_way
    walk.launch("go_on")
    walk.assert_nothing_lost()
    assert walk.receipt.state == "completed", walk.receipt.stopped
    for commit in (commit for commit in walk.receipt.commits if commit.kind == "row"):
        assert [path for path in commit.paths if path.endswith(".py")] == [f"{commit.item}.py"]
    assert sorted(commit.item for commit in walk.receipt.commits if commit.kind == "row") == sorted(
        ROWS.keys() - walk.cancelled
    )


def test_a_horizon_can_land_on_a_private_ref_and_touch_nothing_else(at_home, tmp_path):
    walk = Walk(tmp_path / "walk", "refs/tabilet/trial")
    walk.launch("resume")
    assert (walk.project.subjects(), walk.project.git("status", "--porcelain")) == ([], "")
    assert walk.project.subjects("refs/tabilet/trial")[-3:] == ["Add two", "Add three", "Close M02"]
