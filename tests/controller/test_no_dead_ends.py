"""Each of these stops has a way on, and none loses work on the way."""

import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ordinary_user
from support.project import IMAGE, Project
from support.story import FINISH, call, case, deliver, propose, put, row, shell, story, turn
from tabilet.controller import api
from tabilet.errors import Exit

pytestmark = pytest.mark.logic
CONFIRM = "confirm\n"


@pytest.fixture
def small_disk(tmp_path):
    with ordinary_user.small_disk(tmp_path / "0/project", "5M") as folder:
        yield folder


@pytest.mark.parametrize(
    "content", ["yes new | head -c 1000000", "head -c 1000000 /dev/urandom"], ids=["files", "objects"]
)
def test_a_landing_on_a_full_disk_changes_nothing_and_finishes_once_there_is_room(small_disk, make_project, content):
    project = make_project(has_engine=False)
    project.commit({"table.txt": "old\n"})
    (filler := small_disk / ".git/filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 600_000))
    project.script(story([deliver("one"), shell(f"{content} > table.txt"), FINISH], propose(row("one", paths=["*"]))))
    assert "Free some disk space" in project.chat(code=Exit.SETUP).stderr
    assert project.git("--no-optional-locks", "status", "--porcelain") == ""
    filler.unlink()
    project.run("resume")
    assert (project.root / "table.txt").stat().st_size == 1_000_000
    assert project.git("status", "--porcelain") == ""


def paused_in_row_two(project):
    project.script(story(plan=propose("one", "two"), others={"row M01/two": [turn(put("two.py", "VALUE = 1\n"))]}))
    project.chat(code=Exit.PROVIDER_UNUSABLE)


def test_an_export_holds_the_unpushed_commits_that_it_began_on_and_can_come_back(project, tmp_path):
    project.git("clone", "-q", "--bare", ".", tmp_path / "remote.git")
    project.git("remote", "add", "origin", tmp_path / "remote.git")
    project.git("fetch", "-q", "origin")
    project.commit({"mine.txt": "Not pushed"})
    paused_in_row_two(project)
    project.run("export", "--out", tmp_path / "there")
    other = Project(tmp_path / "other", {}, "clone", project.has_engine)
    other.git("pull", "-q", tmp_path / "remote.git", "main")
    assert "Mine" in other.run("import", "--from", tmp_path / "there", typed=CONFIRM).stdout
    writes_its_test = turn(deliver("two")["calls"][1], put("two.py", "VALUE = 1  # elsewhere\n"))
    other.script(story(others={"row M01/two": [FINISH, writes_its_test]}))
    other.run("resume", code=Exit.PROVIDER_UNUSABLE)
    other.run("export", "--out", tmp_path / "back")
    assert "takes the place" in project.run("import", "--from", tmp_path / "back", typed=CONFIRM).stdout
    project.script(story(others={"row M01/two": [FINISH] * 3}))
    project.run("resume")
    assert project.text("two.py") == "VALUE = 1  # elsewhere\n"
    assert [project.git("show", f"{ref}:two.py") for ref in project.recovery_refs()] == ["VALUE = 1"]
    assert "completed" in project.run("import", "--from", tmp_path / "back", code=Exit.STALE).stderr


def replanning(project):
    project.script(story(plan=turn(call("propose", **propose("one")["calls"][0]["arguments"] | {"files": []}))))
    return ("recover", "--replan", "--request", "Again")


def test_replan_leaves_uncommitted_changes_alone(project):
    project.script(story([deliver("one", 2), FINISH, FINISH]))
    project.chat(code=Exit.GATES)
    project.write({"zero.py": "mine"})
    project.run(*replanning(project), typed=CONFIRM)
    assert project.text("zero.py") == "mine"


@pytest.fixture
def claimed(project, tmp_path):
    project.git("clone", "-q", "--bare", ".", tmp_path / "remote.git")
    project.git("remote", "add", "origin", tmp_path / "remote.git")
    project.claim = lambda: json.loads(
        project.git("--git-dir", tmp_path / "remote.git", "log", "-1", "--format=%B", "refs/tabilet/claims/M01")
    )
    return project


def test_a_claim_follows_its_receipt(claimed):
    claimed.script(story())
    killed = claimed.run(*claimed.chat_arguments("--claim", "origin"), typed=CONFIRM, code=None, crash=("delivery", 1))
    assert killed.returncode == -signal.SIGKILL
    assert claimed.claim()["horizon"] == claimed.receipt["id"]
    claimed.run("resume")
    assert claimed.claim()["claim"] == "released"


def test_replan_keeps_the_old_horizon_where_the_new_one_cannot_start(claimed, tmp_path):
    claimed.script(story([deliver("one", 2), FINISH, FINISH]))
    claimed.chat("--claim", "origin", code=Exit.GATES)
    (refuses := tmp_path / "remote.git/hooks/pre-receive").write_text("#!/bin/sh\nexit 1\n")
    refuses.chmod(0o700)
    claimed.run(*replanning(claimed), typed=CONFIRM, code=Exit.SETUP)
    assert [receipt["state"] for receipt in claimed.status()["receipt"]] == ["needs_review", "approved"]
    refuses.unlink()
    claimed.run("resume", "--receipt", claimed.receipt["id"])
    assert [receipt["state"] for receipt in claimed.status()["receipt"]] == ["abandoned", "completed"]


@pytest.mark.engine
@pytest.mark.parametrize("command", ["chat", "do"])
def test_files_whose_names_are_not_utf8_go_through_every_step(project, command, tmp_path):
    name = os.fsdecode(b"tests/test_caf\xe9.py")
    project.commit({name: case("zero", 0), "tests/__init__.py": "", os.fsdecode(b"d\xe9j\xe0/AGENTS.md"): "Rules"})
    project.git("clone", "-q", "--bare", ".", tmp_path / "remote.git")
    project.git("remote", "add", "origin", tmp_path / "remote.git")
    edits = shell(
        """for f in tests/test_caf*; do echo >> "$f"; done; cp test_one.py "$(printf 'tests/test_\\374.py')" """
    )
    looks = turn(call("list_files", path="."), call("search", pattern="VALUE"), call("find_symbol", name="Case"))
    planned = row("one", task="Name one.", paths=["**"], tests=["tests/*", "test_*.py"])
    milestone = {"id": "M01", "title": "Numbers", "acceptance": "Named.", "rows": [planned]}
    plan = turn(
        call("propose", title="One", checks=propose()["calls"][0]["arguments"]["checks"], milestones=[milestone])
    )
    project.serve(story([deliver("one"), edits, looks, FINISH], plan))
    project.chat(operation="do" if command == "do" else "propose")
    assert "Add one" in project.subjects()
    for words in (
        ["log", "--full"],
        ["report"],
        ["report", "--markdown"],
        ["deliver", "--signoff", "--without-bank"],
        ["undo"],
    ):
        project.run(*words, typed=CONFIRM)


@pytest.mark.engine
def test_two_projects_on_two_threads_leave_each_others_containers_alone(project, make_project):
    def complete(one, seconds):
        one.script(story([shell(f"sleep {seconds}; echo slept"), deliver("one"), FINISH]))
        launch = api.LaunchOptions(provider="fake", script=one.env["LLM_SCRIPT"])
        proposed = api.plan(one.root, api.PlanOptions(request="One", image=IMAGE), launch)
        events = []
        outcome = api.run(one.root, proposed, proposed.digest, launch, api.Controls(listeners=[events.append]))
        return outcome.state, next(event.text for event in events if event.event == "call_ended")

    with project.as_this_process(), ThreadPoolExecutor() as threads:
        ended = list(threads.map(complete, [project, make_project()], [0, 6]))
    assert ended == [("completed", "slept\n[exit 0]")] * 2
