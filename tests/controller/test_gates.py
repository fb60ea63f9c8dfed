"""Nothing is committed on the model's word."""

import pytest

from support.story import FINISH, STATUS, UNIT, call, case, deliver, propose, put, row, shell, story, turn
from tabilet.errors import Exit

pytestmark = pytest.mark.logic
RUN_CHECK = turn(call("run_check", name="unit"))


def unit(command):
    return [{"name": "unit", "argv": ["sh", "-c", command]}]


def test_a_failure_goes_back_to_the_model_and_becomes_a_lesson(project):
    project.script(story([deliver("one", 2), FINISH, deliver("one"), FINISH], propose("one", "two")))
    project.chat()
    assert "AssertionError: 2 != 1" in project.results()[2]
    assert "failed the check unit (1x)" in project.brief("row M01/two")
    assert "failed the check unit" in project.run("log", "--lessons").stdout
    project.run("log", "--lessons", "--clear")
    assert "No lessons" in project.run("log", "--lessons").stdout


@pytest.mark.parametrize(("values", "finishes"), [((2, 2, 2, 2, 2), 2), ((2, 3, 4, 5, 6), 4)])
def test_repair_rounds_are_bounded_and_fewer_when_nothing_changes(project, values, finishes):
    project.script(story([reply for value in values for reply in (deliver("one", value), FINISH)]))
    assert "tabilet amend" in project.chat(code=Exit.GATES).stderr
    assert len(project.checks("green")) == finishes
    assert (project.subjects(), project.receipt["state"]) == (["Plan: Numbers"], "needs_review")


LEFT_BEHIND = {
    "git init -q sub && echo 'x' > sub/f": ("nested Git repository", "sub"),
    "echo 'gitdir: /tmp' > tabilet/.git": ("nested Git repository", None),
    "mkdir d && mkfifo d/.gitignore d/.gitattributes": ("pipe, socket or device", "d"),
    "python3 -c \"import socket; socket.socket(socket.AF_UNIX).bind('s')\"": ("pipe, socket or device", "s"),
    "ln -s /etc/passwd link": ("symbolic link", "link"),
    "ln -s .git/config link": ("symbolic link", "link"),
    "git init -q --bare bare.git": ("bare Git repository", "bare.git"),
    "echo '* -diff' > .gitattributes": ("Outside your scope: .gitattributes", ".gitattributes"),
    "mkdir d && echo '*' > d/.gitignore && touch d/hidden.py": ("hides itself", "d"),
    "mkdir d && touch d/f && chmod 0 d": ("cannot read or write", "d"),
    "truncate -s 1G big": ("over 50 MiB", "big"),
    f"sed -i 's/\\[ \\]/[+]/' {STATUS}": ("Only the host changes", STATUS),
}


@pytest.mark.engine
def test_whatever_a_command_leaves_is_named_and_never_lands(project):
    replies = [deliver("one")]
    for command, (_, path) in LEFT_BEHIND.items():
        undo = call("restore_file", path=path) if path else call("run", command="rm tabilet/.git")
        replies.append(turn(*shell(command)["calls"], *RUN_CHECK["calls"], undo))
    project.script(story([*replies, FINISH], propose(row("one", paths=["**"]))))
    project.chat()
    for (command, (told, _)), result in zip(LEFT_BEHIND.items(), project.results()[3::3], strict=True):
        assert told in result, command
    assert project.receipt["commits"][1]["paths"] == ["one.py", STATUS, "test_one.py"]


def test_checks_see_only_the_tree_that_is_committed(project):
    hidden = shell(
        "mkdir -p out/repo/.git empty; mkfifo out/pipe; "
        "echo 'VALUE = 1' > out/one.py; echo 'from out.one import *' > one.py"
    )
    check = unit(f"test ! -e empty && python3 -m unittest -q && (test ! -f one.py || grep -q 'one | `.+.`' {STATUS})")
    project.script(story([deliver("one"), hidden, FINISH, deliver("one"), FINISH], propose("one", checks=check)))
    project.chat()
    assert "No module named 'out'" in project.results()[3]
    assert "Git ignores these, so no check sees them: out/" in project.results()[3]


def test_a_check_that_changes_tracked_files_verifies_nothing_and_its_leftovers_go(project):
    check = unit(
        "touch stray; mkdir -p cov; echo '*' > cov/.gitignore; if grep -qs 2 one.py; then echo 'VALUE = 1' > one.py; fi"
    )
    project.script(
        story(
            [deliver("one", 2), FINISH, shell("cat one.py; ls"), deliver("one"), FINISH], propose("one", checks=check)
        )
    )
    project.chat()
    assert "it changed tracked files, so it did not verify this tree: one.py" in project.results()[2]
    assert ("VALUE = 2" in project.results()[3], "stray" in project.results()[3]) == (True, False)
    assert "stray" not in project.git("ls-files")


@pytest.mark.engine
def test_a_change_that_keeps_size_and_time_is_still_seen(project):
    disguise = shell("cp -p zero.py /tmp/z; echo 'VALUE = 9' > zero.py; touch -r /tmp/z zero.py")
    project.script(story([deliver("one"), disguise, FINISH, FINISH]))
    project.chat(code=Exit.GATES)
    assert "Outside your scope: zero.py" in project.results()[3]


def test_a_finish_after_a_failed_edit_in_the_same_reply_commits_nothing(project):
    slip = call("edit_file", path="one.py", old="VALEU", new="# One.\nVALUE")
    project.script(
        story([turn(*deliver("one")["calls"], slip, *FINISH["calls"])], propose(row("one", paths=["*.py", "zero.py"])))
    )
    project.chat(code=Exit.PROVIDER_UNUSABLE)
    assert "an edit earlier in this reply failed" in project.results()[3]
    assert "zero.py, as it is now\n\n```\nVALUE = 0" in project.events("opened")[0]["text"]


def test_a_row_that_changes_nothing_is_not_complete(project):
    project.script(story([FINISH, FINISH]))
    assert "changed no file" in project.chat(code=Exit.GATES).stderr


def test_a_passing_run_check_is_reused_only_for_the_same_tree(project):
    two = [deliver("two"), RUN_CHECK, turn(put("two.py", "VALUE = 1  # changed\n")), FINISH]
    project.script(
        story([deliver("one"), RUN_CHECK, shell("true"), FINISH], propose("one", "two"), {"row M01/two": two})
    )
    project.chat()
    trees = [run["tree"] for run in project.checks("green")]
    committed = [commit["tree"] for commit in project.receipt["commits"][1:]]
    assert [tree in committed for tree in trees] == [True, False, True, True]


@pytest.mark.engine
def test_red_must_come_before_green_in_a_copy_without_the_work_or_its_caches(project):
    vacuous = turn(put("one.py", "VALUE = 1\n"), put("test_one.py", case("zero", 0)), *shell("touch out/warm")["calls"])
    check = unit("ls out; python3 -m unittest -q")
    plan = propose(row("one", paths=["one.py"], tests=["test_one.py"]), checks=check, caches=["out"])
    project.script(story([vacuous, FINISH, deliver("one"), FINISH], plan))
    project.chat()
    assert "pass with your tests alone" in project.results()[3]
    red, green = project.receipt["commits"][1]["checks"]
    assert (red["phase"], red["status"], green["phase"], green["status"]) == ("red", 1, "green", 0)
    outputs = [project.run("log", "--output", run["output_id"]).stdout for run in (red, green)]
    assert ["warm" in output for output in outputs] == [False, False]
    assert "No module named 'one'" in outputs[0]


@pytest.mark.engine
def test_shares_are_read_only_with_private_caches_and_prepare_runs_first(project):
    project.write({"vendor/lib/data": "shared", "vendor/top": "top", ".env": "secret"})
    (project.root / "vendor/alias").symlink_to("top")
    probe = shell(
        "cat vendor/lib/data vendor/alias; touch vendor/lib/x vendor/y; echo kept > vendor/.cache/c; rm -rf vendor/top"
    )
    check = unit("test -f out/built && test -f vendor/lib/data")
    plan = propose("one", checks=check, caches=["vendor/.cache"], prepare=["sh", "-c", "mkdir out; touch out/built"])
    project.script(story([probe, deliver("one"), RUN_CHECK, shell("cat vendor/.cache/c"), FINISH], plan))
    assert "Shared, read-only: vendor" in project.chat("--share", "vendor/").stdout
    assert "sharedtop" in project.results()[0]
    assert project.results()[0].count("Read-only file system") == 3
    assert "kept" in project.results()[4]
    assert sorted(path.name for path in (project.root / "vendor").rglob("*")) == ["alias", "data", "lib", "top"]


def test_a_failing_baseline_pauses_before_any_money_is_spent(project):
    project.commit({"test_zero.py": case("one", 1)}, "Start")
    project.script(story())
    said = project.chat(code=Exit.SETUP).stderr
    assert all(part in said for part in ("No module named 'one'", "tabilet amend", "tabilet resume"))
    assert (project.receipt["usage"]["provider_attempts"], project.subjects()) == (0, [])
    project.run("resume")
    assert project.receipt["state"] == "completed"


def test_a_check_that_a_row_provides_is_exempt_from_the_baseline(project):
    checks = [UNIT, {"name": "own", "argv": ["./own.sh"], "provided_by": "one"}]
    make = shell("echo true > own.sh; chmod +x own.sh")
    project.script(story([make, FINISH], propose(row("one", paths=["own.sh"], checks=["own"]), checks=checks)))
    assert "a file that a check runs" in project.chat().stdout
    assert [run["name"] for run in project.checks("baseline")] == ["unit"]
    assert [run["name"] for run in project.receipt["commits"][-1]["checks"]] == ["unit", "own"]


def test_line_ends_and_the_global_ignore_file_apply_in_the_copy(project):
    (project.home / ".config/git").mkdir(parents=True)
    (project.home / ".config/git/ignore").write_text("*.swp\n")
    project.git("config", "core.autocrlf", "input")
    project.script(story([deliver("one"), shell(r"printf 'VALUE = 1\r\n' > one.py; touch .one.swp"), FINISH]))
    project.chat()
    assert project.git("cat-file", "-s", "main:one.py") == str(len("VALUE = 1\n"))


@pytest.mark.parametrize("stuck", [shell("ls"), {"text": "Done, I think."}], ids=["same call", "no call"])
def test_no_progress_gets_one_nudge_and_then_stops(project, stuck):
    project.script(story([stuck] * 4 + [deliver("one"), FINISH]))
    project.chat(code=Exit.REVIEW)
    assert sum("no progress" in said["text"] for said in project.events("said")) == 1
    assert project.receipt["usage"]["turns"] == {"row M01/one": 4}
    project.recover("continue")
    assert project.receipt["state"] == "completed"


def test_no_check_sees_what_another_left(project):
    checks = [{"name": "build", "argv": ["sh", "-c", "mkdir out; touch out/x"]}, *unit("test ! -e out")]
    project.script(story(plan=propose(row("one", checks=["build", "unit"]), checks=checks)))
    project.chat()
    assert [[run["status"] for run in commit["checks"]] for commit in project.receipt["commits"][1:]] == [
        [0, 0],
        [0, 0],
    ]


def test_a_prepare_that_fails_on_the_tests_alone_is_in_the_evidence(project):
    compiles = "test ! -f test_one.py -o -f one.py || { echo test_one.py: no module one; exit 1; }"
    plan = propose(row("one", tests=["test_one.py"]), prepare=["sh", "-c", compiles])
    project.script(story(plan=plan))
    project.chat()
    assert [(run["phase"], run["status"]) for run in project.receipt["commits"][1]["checks"]] == [
        ("prepare", 1),
        ("green", 0),
    ]


def test_a_closing_call_that_is_always_malformed_does_not_use_up_the_turns(project):
    project.script(story([turn(call("finish"))] * 40))
    project.chat(code=Exit.REVIEW)
    assert project.receipt["usage"]["turns"] == {"row M01/one": 9}
