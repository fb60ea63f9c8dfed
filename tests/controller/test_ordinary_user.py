"""Every test on the engine runs as an ordinary user. These are about what only such a user meets, and about root."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

from support.ordinary_user import as_root, can_be_root
from support.project import Project, containers_of, eventually
from support.story import FINISH, call, deliver, shell, story, turn
from tabilet.errors import Exit

DELETES_WHAT_IS_INSTALLED = 'rm "$VIRTUAL_ENV/bin/activate" && echo deleted'


def owners(project):
    return {path.lstat().st_uid for top in (project.root, project.state_folder) for path in top.rglob("*")}


def test_the_suite_is_not_root():
    assert os.geteuid() != 0


def test_files_that_a_command_locks_are_refused_and_can_be_undone(project):
    locked = shell("id -un; mkdir -p out/a d; touch out/a/f d/f locked; chmod 0 out/a d locked")
    undo = turn(call("restore_file", path="d"), *FINISH["calls"])
    project.script(story([deliver("one"), locked, FINISH, undo, turn(call("restore_file", path="locked")), FINISH]))
    project.chat()
    assert project.results()[2].startswith("tabilet\n")
    assert "d: a folder" in project.results()[3]
    assert "locked: a file" in project.results()[5]
    assert not (project.horizon / "work").exists()


def test_a_pause_leaves_no_file_of_roots(project):
    project.script(story([shell(DELETES_WHAT_IS_INSTALLED)]))
    project.chat(code=Exit.PROVIDER_UNUSABLE)
    assert project.results()[0].startswith("deleted")
    assert owners(project) == {os.getuid()}


@pytest.mark.parametrize("cleans_up", [["gc"], ["recover", "--continue"]])
def test_what_a_kill_leaves_of_roots_is_removed_later(project, cleans_up):
    project.script(story([shell(f"{DELETES_WHAT_IS_INSTALLED}; touch deleted; sleep 200")]))
    process = project.spawn(*project.chat_arguments(), typed="confirm\n")
    eventually(lambda: list(project.state_folder.glob("horizons/*/work/deleted")), 60)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    eventually(lambda: not containers_of(process.pid))
    assert 0 in owners(project)
    project.run(*cleans_up, typed="confirm\n", code=None)
    assert owners(project) == {os.getuid()}


@pytest.mark.skipif(not can_be_root(), reason="the suite was not started as root")
def test_a_whole_horizon_runs_as_root_too(image):
    with as_root(), tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.script(story([shell(f"id -un; {DELETES_WHAT_IS_INSTALLED}"), deliver("one"), FINISH]))
        project.chat()
        assert project.results()[0].startswith("root\ndeleted")
        assert list(project.state_folder.glob("views/*")) == []
