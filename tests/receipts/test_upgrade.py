"""A released version, taken from this repository's history, leaves a horizon behind; this one finishes it."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from support import survival
from support.project import BASE_IMAGE, IMAGE
from support.story import FINISH, call, deliver, propose, put, story, story_of_do, turn, verdict
from tabilet.errors import Exit

# Each release, with the format of its receipts and the first arguments of its `crashing.py`.
RELEASES = {"0e5ec1e": (1, []), "54da3c0": (2, ["horizon"])}
STRIDE = int(os.environ.get("TABILET_CRASH_STRIDE", 59))


@pytest.fixture(scope="module", params=RELEASES)
def released(tmp_path_factory, request):
    commit = request.param
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(
        ["git", "--git-dir=.git", "archive", "--prefix=tabilet/", commit],
        cwd=Path(__file__).parents[2],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(f"needs the commit {commit} in this clone's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)

    receipt_format, words = RELEASES[commit]

    def run(project, *args, killed_after=0, **more):
        usual, project.env["PYTHONPATH"] = project.program, str(folder)
        project.program = [sys.executable, folder / "tabilet/tests/support/crashing.py", *words, str(killed_after)]
        done = project.run(*(BASE_IMAGE if word == IMAGE else word for word in args), **more)
        project.program = usual
        del project.env["PYTHONPATH"]
        return done

    run.receipt_format = receipt_format
    return run


FIX = [turn(put("one.py", "VALUE = 1  # fixed\n")), FINISH]
# The first script, the flags and exit code of its stop, and what the user then runs.
STOPS = {
    "a limit in mid-row": (
        story(),
        ["--limit=max_turns_per_row=1"],
        16,
        [["extend-limit", "--limit=max_turns_per_row=9"], ["resume"]],
    ),
    "the provider": (story([deliver("one")]), [], 22, [["resume"]]),
    "the gates": (story([deliver("one", 2), FINISH, FINISH]), [], 24, [["recover", "--set-aside"]]),
    "a blocked row": (story([turn(call("block", reason="Why"))]), [], 17, [["recover", "--continue"]]),
    "the baseline": (
        story(plan=propose("one", checks=[{"name": "unit", "argv": ["false"]}])),
        [],
        17,
        [["amend", "--check=unit=true"], ["resume"]],
    ),
    "a review": (
        story(others={"review M01 [12] *": [verdict("Wrong")], "fix *": FIX}),
        [],
        25,
        [["recover", "--waive"]],
    ),
    "manual evidence": (story(plan=propose("one", milestone={"manual_evidence": ["Fine"]})), [], 17, [["resume"]]),
    "an external action": (story(plan=propose("one", external_actions=["Publish"])), [], 17, [["resume"]]),
}


@pytest.mark.parametrize("kind", STOPS)
def test_each_kind_of_stop_is_finished(project, released, kind):
    script, flags, code, commands = STOPS[kind]
    project.script(script)
    released(project, *project.chat_arguments(*flags), typed="confirm\n", code=code)
    assert project.receipt["schema"] == f"tabilet.receipt/{released.receipt_format}"
    project.script(story())
    for command in commands:
        project.run(*command, typed=("pass\n" if kind == "manual evidence" else "") + "Because\nconfirm\n")
    assert (project.receipt["state"], project.subjects().count("Add one"), project.subjects()[-1]) == (
        "completed",
        1,
        "Close M01",
    )


def test_a_plan_file_settings_lessons_and_an_audit_carry_over(project, released):
    project.script(story([deliver("one", 2), FINISH, deliver("one"), FINISH]))
    for command in (["audit", "enable"], ["setup", "--image", BASE_IMAGE, "--yes"], project.chat_arguments()):
        released(project, *command, typed="confirm\n")
    files = [{"path": "tabilet/memory-bank/status-M01.md", "old": "| one ", "new": "| two | `[ ]` | |\n| one "}]
    project.script(story(plan=propose("two", files=files)))
    released(project, "plan", "--request", "Two", "--out", plan := project.home / "plan.json")
    project.run("run", "--plan", plan, "--approve", json.loads(plan.read_text())["digest"])
    assert "failed the check unit (1x)" in project.brief("row M01/two")
    assert (
        sqlite3.connect(project.root / "tabilet/audit.sqlite3").execute("SELECT state FROM runs").fetchall()
        == [("completed",)] * 2
    )
    project.run("doctor")


def test_a_horizon_that_was_killed_is_finished(project, make_project, released):
    project.script(survival.SCRIPT)
    steps = released(project, *project.chat_arguments(), typed="confirm\n", code=Exit.SETUP).stderr.count("STEP ")
    survival.bring_to_the_end(project)
    for step in range(steps, 0, -STRIDE):
        killed = make_project()
        killed.script(survival.SCRIPT)
        released(killed, *killed.chat_arguments(), typed="confirm\n", killed_after=step, code=-signal.SIGKILL)
        survival.bring_to_the_end(killed)
        assert (survival.final_tree(killed), len(killed.subjects())) == (survival.final_tree(project), 5), step


@pytest.mark.parametrize("released", ["54da3c0"], indirect=True)
def test_a_do_that_paused_in_mid_row_is_finished(project, released):
    project.script(story_of_do("one", "Name one"))
    released(
        project, "do", "Name one", "--image", IMAGE, "--limit=max_turns_per_row=1", typed="confirm\n", code=Exit.CAP
    )
    project.run("extend-limit", "--limit=max_turns_per_row=9", typed="confirm\n")
    project.run("resume")
    assert project.receipt["state"] == "completed"
    assert project.subjects() == ["Add one"]
