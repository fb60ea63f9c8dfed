"""Review, blocked rows, what people must give, and the audit."""

import json
import sqlite3
import threading

import pytest

from support.story import (
    BANK,
    CONSOLIDATE,
    FILES,
    FINISH,
    STATUS,
    UNIT,
    call,
    case,
    deliver,
    propose,
    put,
    row,
    story,
    turn,
    verdict,
)
from tabilet.errors import Exit

pytestmark = pytest.mark.logic
FIX = [turn(call("edit_file", path="one.py", old="VALUE", new="#\nVALUE")), FINISH]
BLOCK = turn(call("block", reason="Blocked by: a | decision\x1b[0m"))


def test_the_lenses_run_side_by_side_and_a_finding_is_fixed_in_its_own_commit(project):
    both = threading.Barrier(2, timeout=30)
    gates = []

    def meet(seen):
        both.wait()
        gates.append(project.text(STATUS))
        return turn(put("one.py", "tampered"))

    model = project.serve(
        story(
            others={
                "review M01 1 *": [meet, verdict("Lacks a <!-- comment")],
                "review M01 2 *": [verdict("Dull", severity="P3")],
                "fix M01 1": FIX,
            }
        )
    )
    project.chat()
    assert "**Review gate.** active\n**Review iterations.** 1\n**Review findings.** []" in gates[0]
    assert all(
        part in model.asked("review M01 1 acceptance")[0].brief
        for part in ("+VALUE = 1", "Each has a test", "Add one: 2 tests pass")
    )
    assert model.asked("fix M01 1")[0].brief.count("Lacks a") == 1
    assert "Lacks a <!-- comment" in model.asked("review M01 2 correctness")[0].brief
    assert project.subjects()[2:] == ["Fix: Lacks a <!-- comment", "Close M01"]
    assert "**Review gate.** passed\n**Review iterations.** 2\n" in project.text(STATUS)
    assert project.text("one.py") == "#\nVALUE = 1\n"
    assert [review["source"] for review in project.receipt["reviews"]] == ["model", "model"]


def test_a_repeated_finding_stops_until_a_person_waives_it(project):
    reviews = {
        "review M01 1 correctness": [verdict("Wrong")],
        "review M01 2 correctness": [verdict("Still off", repeat=True)],
    }
    project.script(story(others=reviews | {"fix *": FIX}))
    assert "--waive" in project.chat(code=Exit.REVIEW).stderr
    assert "Still off" in project.text(STATUS)
    project.run("resume", code=Exit.REVIEW)
    project.run("recover", "--waive", typed="It is fine\ncancel\n")
    assert project.receipt["evidence"] == []
    project.run("recover", typed="waive\n\nIt is fine\nconfirm\n")
    (waiver,) = project.receipt["evidence"]
    assert (waiver["source"], waiver["kind"], waiver["text"], waiver["by"]) == (
        "human",
        "waiver",
        "It is fine",
        "Tester",
    )
    assert '"waived": true' in project.text(STATUS)


def test_a_new_horizon_continues_an_active_gates_count_up_to_ten(project):
    gate = "\n\n**Review gate.** active\n**Review iterations.** 8\n"
    gate += '**Review findings.** [{"severity": "P2", "finding": "Old"}]\n'
    project.commit({STATUS: FILES[STATUS].replace("\n", gate, 1), "one.py": "VALUE = 1\n"}, "Start")
    reviews = {f"review M01 {n} correctness": [verdict(f"Fault {n}")] for n in (9, 10)}
    project.script(story(plan=propose(files=[], milestone={"fix_paths": ["one.py"]}), others=reviews | {"fix *": FIX}))
    assert "reached iteration 10" in project.chat(operation="next", code=Exit.REVIEW).stderr
    assert "P2: Old" in project.brief("review M01 9 correctness")
    assert project.status()["review_count"] == 10
    project.recover("continue", code=Exit.REVIEW)
    assert "fix M01 10" not in project.receipt["usage"]["turns"]


def test_no_model_judges_what_a_check_has_failed(project):
    checks = [UNIT, {"name": "tidy", "argv": ["sh", "-c", "! grep -s UNTIDY one.py"]}]
    untidy = turn(put("one.py", "VALUE = 1  # UNTIDY\n"))
    project.script(story([untidy, FINISH], propose("one", checks=checks), {"fix M01 1": [deliver("one"), FINISH]}))
    project.chat()
    assert not [key for key in project.receipt["usage"]["turns"] if key.startswith("review M01 1")]
    assert "# UNTIDY" in project.brief("fix M01 1")
    assert [review["source"] for review in project.receipt["reviews"]] == ["check", "model"]


def test_a_fix_that_is_given_up_keeps_its_work_when_waived(project):
    project.script(story(others={"review M01 1 correctness": [verdict("Wrong")], "fix M01 1": [FIX[0], BLOCK]}))
    project.chat(code=Exit.REVIEW)
    project.run("recover", "--waive", typed="Acceptable\nconfirm\n")
    assert (project.text("one.py"), project.git("show", f"{project.recovery_refs()[0]}:one.py")) == (
        "VALUE = 1\n",
        "#\nVALUE = 1",
    )


def test_consolidation_writes_only_fact_files_and_the_checks_run_on_the_final_tree(project):
    writes = turn(put("one.py", ""), put(STATUS, ""), put(f"{BANK}/product.md", "BROKEN"))
    fixed = turn(put(f"{BANK}/product.md", "Names one too.\n"))
    checks = [{"name": "unit", "argv": ["sh", "-c", f"! grep BROKEN {BANK}/product.md"]}]
    project.script(
        story(plan=propose("one", checks=checks), others={"consolidate M01": [writes, CONSOLIDATE, fixed, CONSOLIDATE]})
    )
    project.chat()
    assert [result[:5] for result in project.results("consolidate M01")] == [
        "Error",
        "Error",
        "Wrote",
        "Error",
        "Wrote",
        "Accep",
    ]
    assert project.receipt["commits"][-1]["paths"] == [f"{BANK}/product.md", STATUS]


def test_a_blocked_row_is_marked_and_independent_rows_go_on(project):
    plan = propose("one", "two", "three", notes={"two": "depends on: one"})
    project.script(story([deliver("one"), BLOCK], plan))
    said = project.chat(code=Exit.SETUP).stderr
    assert project.subjects() == ["Plan: Numbers", "Block M01/one", "Add three"]
    assert r"| one | `[!]` | A number. (Blocked: Blocked by: a \| decision\\x1b\[0m) |" in project.text(STATUS)
    assert "M01/two waits for M01/one" in said
    assert not (project.root / "one.py").exists()
    assert project.git("show", f"{project.recovery_refs()[0]}:one.py") == "VALUE = 1"
    assert [entry["item"] for entry in project.status()["blocked"]] == ["one"]
    project.run("resume", code=Exit.SETUP)
    project.script(story(plan=plan))
    project.recover("continue")
    assert project.subjects()[3:] == ["Add one", "Add two", "Close M01"]


def test_manual_evidence_and_external_actions_wait_for_a_person(project):
    finish = turn(call("finish", summary="Done.", external_actions=["Rotate the key"]))
    plan = propose(
        row("one"), milestone={"manual_evidence": ["Reads well", "Prints well"]}, external_actions=["Publish"]
    )
    project.script(story([deliver("one"), finish], plan))
    assert "Prints well" in project.chat(code=Exit.SETUP).stderr
    project.run("resume", typed="pass\nI read it\n", code=Exit.SETUP)
    said = project.run("resume", typed="pass\nI printed it\n", code=Exit.SETUP).stderr
    assert ("Publish" in said, "Rotate the key" in said, project.subjects()[-1]) == (True, True, "Close M01")
    project.run("resume", typed="cancel\n")
    assert project.receipt["state"] == "paused"
    project.run("resume", typed="confirm\n")
    given = [(entry["subject"], entry["text"]) for entry in project.receipt["evidence"]]
    assert given[:2] == [("Reads well", "I read it"), ("Prints well", "I printed it")]
    assert project.receipt["state"] == "completed"


def test_manual_evidence_that_fails_goes_to_a_fix_and_all_is_asked_again(project):
    fix = [turn(put("one.py", "VALUE = 1  # lighter\n"), *FINISH["calls"])]
    project.script(story(plan=propose("one", milestone={"manual_evidence": ["Reads", "Looks"]}), others={"fix *": fix}))
    project.chat(code=Exit.SETUP)
    project.run("resume", typed="No. It is wrong\n", code=Exit.SETUP)
    assert project.receipt["evidence"] == []
    said = project.run("resume", typed="pass\nIt does\nfail\nToo dark\n", code=Exit.SETUP).said
    assert "Too dark" in project.brief("fix M01 2")
    assert "lighter" in project.text("one.py")
    assert "needs manual evidence:\n  Reads\n  Looks" in said
    assert "Manual, failed, from" in project.run("resume", typed="pass\nStill\npass\nLight now\n").stdout
    assert project.receipt["state"] == "completed"


def test_no_call_after_a_closing_one_and_no_finding_is_lost(project):
    late_edit = turn(*deliver("one")["calls"], *FINISH["calls"], put("one.py", "VALUE = 1  # late\n"))
    grave, slight = verdict("Loses data", severity="P0", wording_only=True), verdict("A name", severity="P3")
    others = {
        "review M01 1 correctness": [turn(*slight["calls"], *grave["calls"]), grave],
        "review M01 2 correctness": [verdict("A misleading name", wording_only=True)],
        "fix *": [turn(put("test_one.py", case("one", 1) + "# kept\n"), *FINISH["calls"])],
    }
    project.script(story([late_edit, FINISH], others=others))
    assert "Not blocking: P3 one.py: A misleading name" in project.chat().stdout
    assert "late" in project.text("one.py")
    assert "Loses data" in project.brief("fix M01 1")


def test_the_audit_keeps_one_run_for_a_horizon_however_often_it_resumes(project):
    project.script(story(plan=propose("one", milestone={"manual_evidence": ["Fine"]})))
    assert "disabled" in project.run("audit", "status").stdout
    project.run("audit", "enable")
    project.chat(code=Exit.SETUP)
    project.run("resume", typed="pass\nFine\n")
    database = sqlite3.connect(project.root / "tabilet/audit.sqlite3")
    assert database.execute("SELECT id, state FROM runs").fetchall() == [(project.receipt["id"], "completed")]
    kinds = {kind for (kind,) in database.execute("SELECT kind FROM events")}
    assert kinds == {"transition", "check", "commit", "usage", "review"}
    (last,) = database.execute("SELECT detail FROM events ORDER BY id DESC").fetchone()
    assert json.loads(last)["usage"]["commits"] == 3
    assert project.git("status", "--porcelain") == "?? tabilet/.gitignore"


def test_another_tools_audit_database_is_a_gap_and_nothing_more(project):
    project.commit({"tabilet/.gitignore": "audit.sqlite3\n"}, "Start")
    path = project.root / "tabilet/audit.sqlite3"
    sqlite3.connect(path).executescript(
        "CREATE TABLE schema_meta (key, value); INSERT INTO schema_meta VALUES ('audit_enabled', '1')"
    )
    before = path.read_bytes()
    project.script(story())
    assert project.chat().stderr.count("Audit gap:") == 1
    project.run("audit", "enable", code=Exit.SETUP)
    assert path.read_bytes() == before
