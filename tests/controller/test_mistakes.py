"""Ordinary slips and untidy repositories: each gets the right result, or a message that names the way on."""

import os
import pty
import select
import subprocess
import threading

import pytest

from support.project import IMAGE, TABILET
from support.story import FINISH, STATUS, call, deliver, propose, story, turn
from tabilet.errors import Exit
from tabilet.sandbox.files import probe_marker

pytestmark = pytest.mark.logic


def test_commands_in_a_subfolder_act_on_the_project(offline):
    top, offline.root = offline.root, offline.root / "tabilet"
    assert offline.status()["project"] == str(top)
    assert f"Name {top} instead" in offline.run("status", offline.root, code=Exit.SETUP).stderr


def test_out_replaces_only_its_own_kind_of_file(project):
    project.script(story())
    plan = ["plan", "--image", IMAGE, "--request", "Numbers", "--out"]
    assert "is not a plan" in project.run(*plan, "zero.py", code=Exit.USAGE).stderr
    for _ in range(2):
        project.run(*plan, project.home / "plan.json")
    project.chat()
    assert "is not a report" in project.run("report", "--out", "zero.py", code=Exit.USAGE).stderr
    for _ in range(2):
        project.run("report", "--out", project.home / "report.html")
    assert project.text("zero.py") == "VALUE = 0\n"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["log", "--clear"], "give it with --lessons"),
        (["chat", "Add CSV export"], "--request"),
        (["chat", "--provider", "fake", "--request", "x"], "has `text` or `calls`, not call"),
        (["chat", "--provider", "openai", "--api-base", "localhost:1"], "not a web address"),
        (["setup", "--api-base", "localhost:1", "--yes"], "not a web address"),
        (["chat", "--limit", "max_rows=0"], "max_rows cannot be '0'"),
    ],
)
def test_a_slip_is_named(project, arguments, said):
    project.script({"plan": [{"call": []}]})
    assert said in project.run(*arguments, *["--image", IMAGE] * (arguments[0] != "log"), code=Exit.USAGE).stderr


@pytest.mark.engine
def test_a_saved_share_that_is_gone_can_be_dropped(project):
    project.script(story())
    (project.root / "vendor").mkdir()
    project.run("setup", "--image", IMAGE, "--share", "vendor", "--yes")
    (project.root / "vendor").rmdir()
    assert "setup --fresh" in project.chat(code=Exit.SETUP).stderr
    assert "setup --fresh" in project.run("doctor", code=Exit.SETUP).stdout
    project.run("setup", "--image", IMAGE, "--fresh", "--yes")
    project.run("doctor")


def test_a_paused_horizon_refuses_a_check_that_cannot_run_and_clears_a_dead_probe(project):
    project.script(story())
    project.chat("--limit", "max_turns_per_row=1", code=Exit.CAP)
    assert (
        "no program 'absent'"
        in project.run("amend", "--check", "unit=absent -q", typed="confirm\n", code=Exit.USAGE).stderr
    )
    assert "sh -c 'true && true'" in project.run("amend", "--check", "unit=true && true", code=Exit.USAGE).stderr
    probe_marker(project.horizon / "work").touch()
    project.run("extend-limit", "--limit", "max_turns_per_row=9", typed="confirm\n")
    project.run("resume")
    assert project.subjects()[-1] == "Close M01"


def test_a_milestone_that_another_horizon_closed_stays_closed(project):
    project.script(story(plan=propose("one", "two")))
    project.chat("--limit", "max_rows=1", code=Exit.CAP)
    rest = propose("two")
    rest["calls"][0]["arguments"]["files"] = []
    project.script(story(plan=rest))
    project.chat(operation="next")
    project.recover("continue")
    assert project.subjects() == ["Plan: Numbers", "Add one", "Add two", "Close M01"]


def test_a_row_that_is_done_no_longer_says_that_it_is_blocked(project):
    for reason in ("Need (a) | b", "Still need it"):
        project.script(story([turn(call("block", reason=reason))]))
        project.recover("continue", code=Exit.SETUP) if project.receipt_files() else project.chat(code=Exit.SETUP)
        assert project.text(STATUS).count("Blocked") == 1
    project.script(story())
    project.recover("continue")
    planned = project.git("show", f"{project.receipt['commits'][0]['id']}:{STATUS}")
    assert project.text(STATUS).splitlines()[-1] == planned.splitlines()[-1].replace("[ ]", "[+]")


def test_files_committed_with_crlf_against_a_later_rule_are_not_changes(project):
    project.commit({"whole.bat": "a\r\n", "mixed.bat": "a\r\nb\n"})
    project.write({".gitattributes": "*.bat text eol=crlf\n"})
    project.git("add", ".gitattributes")
    project.git("commit", "-qm", "Rule")
    tamper = turn(call("run", command="chmod +x whole.bat; printf 'c\\r\\n' >> mixed.bat"), *FINISH["calls"])
    undo = turn(*(call("restore_file", path=path) for path in ("whole.bat", "mixed.bat")), *FINISH["calls"])
    project.script(story([deliver("one"), tamper, undo]))
    project.chat("--allow-dirty")
    assert "Outside your scope: mixed.bat, whole.bat" in project.results()[3]
    assert ".bat" not in project.git("diff", "--name-only", "HEAD~3", "HEAD")


def test_a_landing_waits_for_the_users_own_git(project):
    lock = project.root / ".git/index.lock"

    def busy(_):
        lock.touch()
        threading.Timer(3, lock.unlink).start()
        return FINISH

    project.serve(story([deliver("one"), busy]))
    project.chat()
    assert project.subjects()[-2:] == ["Add one", "Close M01"]


@pytest.mark.engine
def test_a_paste_is_one_answer_and_answers_no_later_question(project):
    ours, theirs = pty.openpty()

    def question(_):
        os.write(ours, b"typed ahead\n")
        return turn(call("ask_user", question="Delete it?"))

    def answer(prompt, typed):
        seen = b""
        while prompt not in seen:
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 65536)
        os.write(ours, typed)

    model = project.serve({"plan": [question, turn(call("stop", reason="Enough"))]})
    command = [TABILET, "chat", "--image", IMAGE, "--operation", "propose"]
    process = subprocess.Popen(command, cwd=project.root, env=project.env, stdin=theirs, stdout=theirs, stderr=theirs)
    project.processes.append(process)
    answer(b"want done?\r\n> ", b"Add these:\rone\rtwo\r")
    answer(b"| Delete it?", b"No\r")
    assert process.wait(60) == 2
    assert ("Add these:\none\ntwo" in model.seen[0].brief, model.seen[1].latest) == (True, "No")
    os.close(ours), os.close(theirs)
