"""Every stop has a way on."""

import json
import os
import re
import shutil
import signal
import subprocess

import psutil
import pytest

from support import ordinary_user
from support.project import containers_of, eventually
from support.story import FINISH, STATUS, deliver, propose, put, row, shell, story, turn
from tabilet.errors import Exit

pytestmark = pytest.mark.logic
DENIED = {"status": 401}


def extend(project, name, value, code=0):
    return project.run("extend-limit", "--limit", name, "--value", value, typed="confirm\n", code=code)


def pause_in_mid_row(project, **more):
    project.script(story(**more))
    project.chat("--limit", "max_turns_per_row=1", code=Exit.CAP)
    extend(project, "max_turns_per_row", 9)


def meanwhile(action):
    return lambda _: (action(), FINISH)[1]


def in_a_long_command(project):
    project.script(story([deliver("one"), shell("touch out; sleep 100"), shell("rm out"), FINISH]))
    process = project.spawn(*project.chat_arguments(), typed="confirm\n")
    eventually(lambda: list(project.state_folder.glob("horizons/*/work/out")))
    assert not project.has_engine or containers_of(process.pid)
    return process


@pytest.mark.parametrize(
    ("name", "low", "used"),
    [
        ("max_rows", 1, lambda usage: len(usage["rows"])),
        ("max_commits", 2, lambda usage: usage["commits"]),
        ("max_provider_attempts", 3, lambda usage: usage["provider_attempts"]),
        ("max_turns_per_row", 1, lambda usage: max(usage["turns"].values())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cap_pauses_exactly_and_no_turn_is_asked_twice(project, name, low, used):
    project.script(story(plan=propose("one", "two")))
    assert f"--limit {name} --value {2 * low}" in project.chat("--limit", f"{name}={low}", code=Exit.CAP).stderr
    assert (project.receipt["state"], used(project.receipt["usage"])) == ("paused", low)
    approved_at = project.receipt["approved_at"]
    extend(project, name, low, code=Exit.STALE)
    extend(project, name, 50)
    assert (project.receipt["state"], project.receipt["approved_at"]) == ("paused", approved_at)
    project.run("resume")
    assert project.receipt["usage"]["provider_attempts"] == 7


@pytest.mark.parametrize(("name", "cap"), [("max_total_tokens", 50_000), ("max_cost_usd", 0.05)])
def test_token_and_cost_caps_are_never_passed(project, name, cap):
    project.env |= {"LLM_PRICE_INPUT": "1", "LLM_PRICE_OUTPUT": "1", "LLM_PRICE_CACHE_WRITE": "1"}
    replies = [shell(f"echo {n}") | {"tokens": (15_000, 100)} for n in range(5)]
    model = project.serve(story([*replies, deliver("one"), FINISH]))
    project.chat("--limit", f"{name}={cap}", code=Exit.CAP)
    usage = project.receipt["usage"]
    assert (usage["tokens"]["input"], usage["reserved_tokens"]) == (45_100, 0)
    assert model.asked("row M01/one")[-1].body["max_tokens"] < 5000
    assert usage["cost_usd"] == pytest.approx(0.04541)
    extend(project, name, cap * 10)
    project.run("resume")


def test_a_token_cap_that_cannot_be_measured_is_refused(project):
    project.serve(story(plan=propose("one") | {"tokens": None}))
    assert "reports no usage" in project.chat("--limit", "max_total_tokens=90000", code=Exit.USAGE).stderr
    assert project.receipt_files() == []


@pytest.mark.engine
def test_the_clock_stops_a_running_command(project):
    project.script(story([deliver("one"), shell("sleep 200"), FINISH]))
    project.chat("--limit", "max_runtime_seconds=4", code=Exit.CAP)
    extend(project, "max_runtime_seconds", 999)
    project.run("resume")
    assert project.subjects().count("Add one") == 1


@pytest.mark.parametrize(
    "sent",
    # The orderly ones share a handler, so one of them shows what becomes of the containers.
    [
        signal.SIGINT,
        signal.SIGHUP,
        *(pytest.param(sent, marks=pytest.mark.engine) for sent in (signal.SIGTERM, signal.SIGKILL)),
    ],
    ids=lambda sent: sent.name,
)
def test_a_signal_in_mid_command_leaves_no_container_and_loses_nothing(project, sent):
    process = in_a_long_command(project)
    os.killpg(process.pid, sent)
    process.communicate(timeout=30)
    assert process.returncode == (-sent if sent == signal.SIGKILL else 130)
    eventually(lambda: not (project.has_engine and containers_of(process.pid)), 10)
    assert project.receipt["state"] == ("running" if sent == signal.SIGKILL else "needs_review")
    status = project.status()
    assert (status["in_progress"][0]["item"], status["receipt"][0]["usage"]["provider_attempts"]) == ("one", 2)
    assert "sleep 100" in project.run("resume", code=Exit.REVIEW).stderr
    assert "+VALUE = 1" in project.recover("continue").stdout
    assert "outcome is unknown" in project.results()[2]
    assert project.subjects().count("Add one") == 1


@pytest.mark.engine
def test_if_the_monitor_dies_too_the_next_launch_sweeps_and_spares_the_living(project, make_project):
    living = in_a_long_command(make_project())
    process = in_a_long_command(project)
    for doomed in [*psutil.Process(process.pid).children(), psutil.Process(process.pid)]:
        doomed.kill()
    process.wait()
    running = ["docker", "ps", "--format", '{{.Label "tabilet.owner"}}']
    eventually(lambda: f"\n{process.pid}:" not in "\n" + subprocess.check_output(running, text=True), 10)
    project.run("resume", code=Exit.REVIEW)
    eventually(lambda: not containers_of(process.pid), 10)
    assert living.poll() is None
    assert f"{living.pid}_" in subprocess.check_output(running, text=True)


@pytest.mark.engine
def test_abandon_keeps_the_work_and_needs_no_engine_or_provider(project):
    project.script(story([deliver("one"), shell("mkfifo pipe; git init -q sub; echo x > sub/f"), FINISH, FINISH]))
    project.chat(code=Exit.GATES)
    del project.env["LLM_SCRIPT"]
    project.run("recover", "--abandon", "--engine-socket", project.home / "none", typed="confirm\n")
    (ref,) = project.recovery_refs()
    assert project.git("diff", "--name-only", "main", ref).split() == ["one.py", "sub/f", "test_one.py"]
    assert project.receipt["state"] == "abandoned"
    project.run("resume", code=Exit.STALE)


def test_the_users_files_are_never_overwritten_and_the_landing_goes_on_later(project):
    (project.root / ".git/info").mkdir(exist_ok=True)

    def make_an_ignored_file():
        project.write({".git/info/exclude": "one.py\n", "one.py": "mine"})

    model = project.serve(story([deliver("one"), meanwhile(make_an_ignored_file)]))
    assert "one.py" in project.chat(code=Exit.REVIEW).stderr
    project.recover("continue", code=Exit.REVIEW)
    assert project.text("one.py") == "mine"
    (project.root / "one.py").unlink()
    project.run("resume")
    assert (project.subjects().count("Add one"), len(model.asked("row M01/one"))) == (1, 2)


def test_commits_made_meanwhile_are_adopted_and_the_gates_run_again(project):
    model = project.serve(story([deliver("one"), meanwhile(lambda: project.commit({"notes": "mine"}))]))
    project.chat(code=Exit.STALE)
    project.run("resume", code=Exit.STALE)
    assert "Mine" in project.recover("continue").stdout
    assert project.subjects() == ["Plan: Numbers", "Mine", "Add one", "Close M01"]
    assert project.receipt["commits"][1]["checks"][0]["tree"] == project.git("rev-parse", "main~^{tree}")
    assert len(model.asked("row M01/one")) == 2


def test_work_that_conflicts_with_new_commits_can_be_set_aside(project):
    pause_in_mid_row(project)
    project.commit({"one.py": "VALUE = 'mine'\n"})
    assert "--set-aside" in project.recover("continue", code=Exit.REVIEW).stderr
    project.recover("set-aside")
    assert project.git("show", f"{project.recovery_refs()[0]}:one.py") == "VALUE = 1"
    assert project.subjects() == ["Plan: Numbers", "Mine", "Add one", "Close M01"]


def test_a_rewritten_branch_is_adopted_while_the_user_is_elsewhere(project):
    pause_in_mid_row(project)
    project.git("commit", "-q", "--amend", "-m", "Reworded")
    project.git("switch", "-qc", "other")
    project.write({STATUS: "mine"})
    project.recover("continue")
    assert (project.subjects(), project.subjects("other")) == (["Reworded", "Add one", "Close M01"], ["Reworded"])
    assert project.text(STATUS) == "mine"


@pytest.mark.engine
def test_amend_mends_a_path_a_check_and_the_image(project, derived_image):
    checks = [{"name": "unit", "argv": ["sh", "-c", "exit 3"]}]
    needs_more = turn(*deliver("one")["calls"], put("extra.py", ""), *shell("touch extra.py")["calls"])
    project.script(story([needs_more, FINISH, FINISH, FINISH], propose(row("one"), checks=checks)))
    project.chat(code=Exit.SETUP)
    digest = project.receipt["digest"]
    project.run("amend", "--check", "unit=true", typed="cancel\n")
    project.run("amend", "--add-path", "../x", typed="confirm\n", code=Exit.USAGE)
    assert project.receipt["digest"] == digest
    image = derived_image("ENV REBUILT=1")
    shown = project.run("amend", "--check", "unit=sh -c 'test $REBUILT'", "--image", image, typed="confirm\n").stdout
    assert "sh -c 'exit 3' -> sh -c 'test $REBUILT'" in shown
    project.run("resume", code=Exit.GATES)
    assert [run["status"] for run in project.checks("baseline")] == [3, 0]
    project.run("amend", "--add-path", "extra.py", typed="confirm\n")
    project.run("resume")
    assert "extra.py" in project.receipt["commits"][1]["paths"]
    assert (project.receipt["digest"] != digest, len(project.receipt["amendments"])) == (True, 2)


def test_a_provider_error_pauses_and_another_model_starts_from_the_diff(project):
    project.serve(story([deliver("one"), DENIED]))
    assert "LLM_API_KEY" in project.chat(code=Exit.PROVIDER_HTTP).stderr
    assert project.receipt["state"] == "paused"
    model = project.serve(story([FINISH]), "anthropic")
    project.run("resume")
    assert "+VALUE = 1" in model.asked("row M01/one")[0].brief


def test_a_provider_error_does_not_lose_the_interview(project):
    ask = turn({"name": "ask_user", "arguments": {"question": "Which?"}})
    model = project.serve(story(plan=[ask, [DENIED, propose("one", "two")], propose("one")]))
    assert "interview is saved" in project.chat(typed="Odd ones\n", code=Exit.PROVIDER_HTTP).stderr
    project.chat(typed="reject\nOnly one\nconfirm\n")
    assert [(seen.turn, "Odd ones" in seen.latest, "Only one" in seen.latest) for seen in model.asked("plan")] == [
        (0, False, False),
        (1, True, False),
        (1, True, False),
        (2, False, True),
    ]
    assert list(project.state_folder.glob("projects/*/interviews/*")) == []


def test_a_torn_last_line_is_dropped(project):
    pause_in_mid_row(project)
    with (project.horizon / "journal.jsonl").open("a") as journal:
        journal.write('{"event": "requ')
    assert "torn" in project.run("resume").stderr
    assert project.receipt["usage"]["turns"]["row M01/one"] == 2


def damage_the_journal(horizon):
    lines = (horizon / "journal.jsonl").read_text().splitlines(keepends=True)
    (horizon / "journal.jsonl").write_text("".join([*lines[:-4], "garbage\n", *lines[-3:]]))


LOSSES = {
    "working copy was deleted": lambda horizon: shutil.rmtree(horizon / "work"),
    "was deleted, with the work on": shutil.rmtree,
    "journal is damaged or gone": lambda horizon: (horizon / "journal.jsonl").unlink(),
    "journal is damaged": damage_the_journal,
    "has changed since": lambda horizon: (horizon / "work/one.py").write_text("VALUE = 1  # by hand\n"),
}


@pytest.mark.parametrize("said", LOSSES)
def test_lost_or_changed_state_needs_a_person_and_then_goes_on(project, said):
    pause_in_mid_row(project)
    LOSSES[said](project.horizon)
    assert said in project.run("resume", code=Exit.REVIEW).stderr
    project.run("resume", code=Exit.REVIEW)
    project.recover("continue")
    assert project.subjects() == ["Plan: Numbers", "Add one", "Close M01"]
    assert project.receipt["usage"]["provider_attempts"] >= 5


def test_other_receipts_block_nothing_and_several_open_ones_ask_for_a_choice(project):
    pause_in_mid_row(project)
    first = project.receipt["id"]
    project.script(story(plan=propose("one", files=[])))
    project.chat("--limit", "max_turns_per_row=1", operation="next", code=Exit.CAP)
    ids = [json.loads(path.read_text())["id"] for path in project.receipt_files()]
    strays = {"foreign.json": '{"schema": "other/1"}', "torn.json": '{"schema": "tabilet.rec'}
    for name, text in strays.items():
        (project.state_folder / "receipts" / name).write_text(text)
    said = project.run("resume", code=Exit.USAGE).stderr
    assert all(part in said for part in (*ids, "--receipt"))
    project.run("resume", "--receipt", "ffff0000", code=Exit.STALE)
    project.run("resume", "--receipt", first[:8])
    assert len(project.status()["receipt_errors"]) == 2
    assert {name: (project.state_folder / "receipts" / name).read_text() for name in strays} == strays


@pytest.fixture
def small_disk(project):
    shutil.rmtree(project.state_folder)
    with ordinary_user.small_disk(project.state_folder, "64M") as folder:
        yield folder


@pytest.mark.engine
def test_a_full_disk_stops_the_command_or_the_horizon_but_loses_nothing(project, small_disk):
    def fill_from_outside(_):
        subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/filler", "bs=4k"], capture_output=True)
        return turn(put("one.py", "VALUE = 1\n" + "#" * 9000))

    project.serve(
        story([shell("cat /dev/zero > junk; sleep 100"), shell("rm junk"), [fill_from_outside, deliver("one")], FINISH])
    )
    assert "disk is full" in project.chat(code=Exit.SETUP).stderr
    assert "filling the disk" in project.results()[0]
    (small_disk / "filler").unlink()
    project.recover("continue")
    assert project.subjects()[-1] == "Close M01"


def test_a_deleted_branch_is_named_with_the_command_that_restores_it(project):
    pause_in_mid_row(project)
    project.git("switch", "-qc", "other")
    project.git("branch", "-D", "main")
    restore = re.search(r"`git (branch main \w+)`", project.recover("continue", code=Exit.STALE).stderr)[1]
    project.git(*restore.split())
    project.recover("continue")
    assert project.subjects()[-2:] == ["Add one", "Close M01"]


def test_a_horizon_whose_copy_and_commits_are_both_gone_can_be_ended(project):
    pause_in_mid_row(project)
    shutil.rmtree(project.horizon / "work")
    for command in (
        f"reset --hard {project.start_commit}",
        "update-ref -d ORIG_HEAD",
        "reflog expire --expire=now --all",
        "gc -q --prune=now",
    ):
        project.git(*command.split())
    assert "--abandon" in project.run("resume", code=Exit.REVIEW).stderr
    project.recover("abandon")
    assert project.receipt["state"] == "abandoned"


def test_a_plan_that_conflicts_with_a_later_commit_lands_nothing(project):
    project.script(story(plan=propose("one", checks=[{"name": "unit", "argv": ["false"]}])))
    project.chat(code=Exit.SETUP)
    project.commit({STATUS: project.text(STATUS) + "| mine | `[ ]` | |\n"})
    project.run("amend", "--check", "unit=true", typed="confirm\n")
    assert "conflict" in project.recover("continue", code=Exit.STALE).stderr
    assert project.subjects() == ["Mine"]


def test_a_horizon_is_not_complete_while_a_check_fails_on_its_last_commit(project):
    checks = [{"name": "unit", "argv": ["test", "!", "-f", "untidy"]}]
    project.script(story(plan=propose("one", checks=checks, external_actions=["Publish"])))
    project.chat(code=Exit.SETUP)
    project.commit({"untidy": ""})
    assert "is not complete" in project.recover("continue", code=Exit.GATES).stderr
    project.git("revert", "--no-edit", "HEAD")
    project.recover("continue", code=None)
    assert project.receipt["verified_head"] == project.git("rev-parse", "HEAD")
