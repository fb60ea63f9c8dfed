"""Worktrees, submodules, large files, partial clones and services, each through a whole horizon."""

import hashlib
import json

import pytest

from support.project import IMAGE, containers_of, eventually
from support.story import FINISH, UNIT, call, deliver, propose, put, row, shell, story, turn
from tabilet.errors import Exit

FILE_PROTOCOL = ("-c", "protocol.file.allow=always")


def seen_by(project, *turns):
    project.script(story([*turns, deliver("one"), FINISH]))
    project.chat()
    assert "Add one" in project.subjects("HEAD")
    return project.results()


@pytest.mark.logic
def test_worktrees_of_a_bare_repository_share_settings_and_run_side_by_side(project, tmp_path):
    project.git(
        "clone", "-q", "--bare", "-c", "user.name=Tester", "-c", "user.email=t@example.invalid", ".", tmp_path / "bare"
    )
    for name in ("left", "right"):
        project.git("-C", tmp_path / "bare", "worktree", "add", "-q", "-b", name, tmp_path / name)
    project.script(story())
    project.run("setup", tmp_path / "left", "--image", IMAGE, "--yes")
    both = [project.spawn("chat", tmp_path / name, "--request", "One", typed="confirm\n") for name in ("left", "right")]
    assert [(process.communicate(timeout=120), process.returncode)[1] for process in both] == [0, 0]
    for name in ("left", "right"):
        assert (tmp_path / name / "one.py").exists()
        assert project.git("-C", tmp_path / name, "status", "--porcelain") == ""
    assert project.git("-C", tmp_path / "bare", "rev-parse", "main") == project.start_commit


def test_nested_submodules_are_there_as_pinned_and_read_only(project, make_project):
    inner, outer = make_project({"inner.txt": "PINNED"}, name="inner"), make_project({"outer.txt": ""}, name="outer")
    outer.git(*FILE_PROTOCOL, "submodule", "add", "-q", inner.root, "inner")
    outer.commit({})
    project.git(*FILE_PROTOCOL, "submodule", "add", "-q", outer.root, "lib")
    project.commit({})
    project.script(story())
    assert "git submodule update --init --recursive" in project.chat(code=Exit.SETUP).stderr
    project.git(*FILE_PROTOCOL, "submodule", "update", "--init", "--recursive")
    project.write({"lib/inner/inner.txt": "EDITED"})
    reads = turn(call("read_file", path="lib/inner/inner.txt"))
    ran, read, *_ = seen_by(project, shell("cat lib/inner/inner.txt; touch lib/new"), reads)
    assert ("PINNED" in ran, "Read-only" in ran, "PINNED" in read) == (True, True, True)


def test_large_files_have_their_content_and_no_row_can_commit_one(project):
    name = hashlib.sha256(b"WEIGHTS").hexdigest()
    project.commit(
        {
            ".gitattributes": "*.bin filter=lfs\n",
            "a.bin": f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize 7\n",
        }
    )
    project.git("config", "filter.lfs.clean", "touch ran-on-the-host")
    project.write({"a.bin": "WEIGHTS"})
    project.script(story())
    assert "git lfs fetch" in project.chat(code=Exit.SETUP).stderr
    project.write({f".git/lfs/objects/{name[:2]}/{name[2:4]}/{name}": "WEIGHTS"})
    turns = [shell("cat a.bin"), turn(put("b.bin", "x")), FINISH, shell("rm b.bin"), deliver("one"), FINISH]
    project.script(story(turns, propose(row("one", paths=["*.py", "*.bin"]))))
    project.chat()
    assert ("WEIGHTS" in project.results()[0], "Git LFS file" in project.results()[2]) == (True, True)
    assert (project.text("a.bin"), (project.root / "ran-on-the-host").exists()) == ("WEIGHTS", False)
    assert project.git("cat-file", "blob", "HEAD:a.bin").startswith("version ")


@pytest.mark.parametrize(
    ("flags", "lacks_objects"), [(["blob:none"], False), (["blob:none", "--sparse"], True), (["tree:0"], True)]
)
@pytest.mark.logic
def test_a_partial_clone_works_or_names_the_command_that_fixes_it(project, tmp_path, flags, lacks_objects):
    project.commit({"zero.py": "VALUE = 0  # Again.\n"})
    project.git("config", "uploadpack.allowFilter", "true")
    who = ("-c", "user.name=Tester", "-c", "user.email=t@example.invalid")
    project.git("clone", "-q", *who, "--filter", *flags, f"file://{project.root}", tmp_path / "partial")
    project.root = tmp_path / "partial"
    if lacks_objects:
        project.script(story())
        command = project.chat(code=Exit.SETUP).stderr.split("`")[1]
        assert command in project.run("doctor", "--image", IMAGE, code=Exit.SETUP).stdout
        project.git(*command.split()[1:])
    assert "Start" in seen_by(project, shell("git log --format=%s"))[0]


COUNTER = """import itertools, os, socket
os.setuid(999)
server = socket.create_server(('localhost', 7070))
print('Counting', flush=True)
for count in itertools.count(1):
    client = server.accept()[0]
    if client.recv(1) == b'!': raise SystemExit('Asked to end')
    client.sendall(b'%d' % count)
"""


def ask(word="?", then="print('count', n)"):
    return f"import socket; s = socket.create_connection(('counter', 7070)); s.send(b'{word}'); n = s.recv(9); {then}"


@pytest.fixture
def served(project):
    service = {"image": IMAGE, "command": ["python3", "-c", COUNTER], "ports": ["1:7070"]}
    project.commit({"compose.yml": json.dumps({"services": {"counter": service}})})
    project.run("setup", "--image", IMAGE, "--service", "counter", "--env", "MOOD=calm", "--yes")
    return project


def test_commands_share_a_service_and_each_check_gets_a_fresh_one(served):
    fresh = {"name": "fresh", "argv": ["python3", "-c", ask(then="assert n == b'1'")]}
    asks = [shell(f'python3 -c "{ask()}"; echo $MOOD $(ls /sys/class/net) {n}') for n in range(2)]
    turns = [*asks, turn(call("read_output", id="counter")), deliver("one"), FINISH]
    served.script(story(turns, propose(row("one", checks=["unit", "fresh"]), checks=[UNIT, fresh])))
    done = served.chat()
    first, second, log, *_ = served.results()
    assert ("b'1'\ncalm lo 0" in first, "b'2'" in second, "Counting" in log) == (True, True, True)
    assert served.receipt["plan"]["sandbox"]["services"][0]["image_id"] in done.stdout
    eventually(lambda: not containers_of(done.pid), 10)


def test_a_services_death_is_a_stop_and_never_a_red_test(served):
    ends_it = f"import os, time\nif not os.path.exists('one.py'):\n    {ask('!', 'time.sleep(1); assert False')}\n"
    writes = turn(
        put("one.py", ""),
        put("test_one.py", ends_it + "import unittest\nclass C(unittest.TestCase):\n    def test(self): ...\n"),
    )
    served.script(story([writes, FINISH], propose(row("one", tests=["test_one.py"]))))
    assert "Asked to end" in served.chat(code=Exit.SETUP).stderr
    assert (served.receipt["state"], "Add one" in served.subjects()) == ("paused", False)


@pytest.mark.logic
def test_a_compose_file_that_does_not_parse_is_named_when_its_service_is_asked_for(project):
    project.commit({"compose.yml": "services:\n\tdb: {}\n"})
    said = project.run("setup", "--image", IMAGE, "--service", "db", "--yes", code=Exit.USAGE).stderr
    assert "compose.yml cannot be read" in said


@pytest.mark.logic
def test_a_change_to_the_saved_sandbox_is_shown_term_by_term(project):
    setup = ("setup", "--image", IMAGE, "--check", "unit=true", "--yes")
    project.run(*setup, "--env", "KEPT=1", "--env", "MOOD=bad")
    project.script(story([deliver("one")]))
    project.chat(code=Exit.PROVIDER_UNUSABLE)
    project.run(*setup, "--env", "MOOD=good")
    shown = project.run("amend", "--saved-sandbox", typed="confirm\n").stdout
    assert ("Variable MOOD: bad -> good" in shown, "KEPT" in shown) == (True, False)
