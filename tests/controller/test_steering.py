"""What a user can do while a horizon runs, and after it: tell, another model, replan, undo, notify."""

import json
import os
import pty
import subprocess

import pytest

from support.project import IMAGE, TABILET, eventually
from support.story import FINISH, call, deliver, propose, shell, story, turn
from tabilet.errors import Exit

pytestmark = pytest.mark.logic
PRICES = {"LLM_PRICE_INPUT": "100", "LLM_PRICE_CACHE_WRITE": "100", "LLM_PRICE_OUTPUT": "0"}


def test_a_cap_covers_planning_and_a_higher_one_goes_on_with_the_interview(project):
    looks = [turn(call("read_file", path="zero.py", limit=n), tokens=(30_000, 1)) for n in range(1, 4)]
    model = project.serve(story(plan=[*looks, propose("one")]))
    project.env |= PRICES
    assert "$6.0000" in project.chat("--limit", "max_cost_usd=7", code=Exit.CAP).stderr
    done = project.chat("--limit", "max_cost_usd=50")
    assert [seen.turn for seen in model.asked("plan")] == [0, 1, 2, 3]
    assert ("$9.0100" in done.stdout, "$9.0600, planning included" in done.stdout) == (True, True)


def test_an_unknown_cost_is_never_shown_as_nothing(project):
    project.serve(story())
    assert "cost unknown" in project.chat().stdout
    assert project.status()["receipt"][0]["usage"]["cost_usd"] == "unknown"


def test_a_message_given_during_a_pause_reaches_the_row_and_the_reviewers_once(project):
    project.script(story([deliver("one")]))
    project.chat(code=Exit.PROVIDER_UNUSABLE)
    project.run("tell", "Name it UNO")
    assert json.loads(project.run("status", "--all").stdout)["receipt"][0]["project"] == str(project.root)
    project.script(story())
    project.run("resume")
    told = [event["key"] for event in project.events("said") if "UNO" in event["text"]]
    assert sorted(told) == ["consolidate M01", "review M01 1 acceptance", "review M01 1 correctness", "row M01/one"]
    project.run("tell", "Too late", code=Exit.STALE)


@pytest.mark.engine
def test_a_line_typed_at_the_running_terminal_is_a_message(project):
    ours, theirs = pty.openpty()

    def type_meanwhile(_):
        os.write(ours, b"Name it UNO\n")
        eventually(lambda: list(project.horizon.glob("inbox/*.txt")))
        return shell("true")

    model = project.serve(story([type_meanwhile, deliver("one"), FINISH]))
    plan = json.loads(
        project.run("plan", "--image", IMAGE, "--request", "One", "--out", "../plan", "--json").stdout.splitlines()[-1]
    )
    command = [TABILET, "run", "--plan", "../plan", "--approve", plan["digest"]]
    done = subprocess.run(command, cwd=project.root, env=project.env, stdin=theirs, capture_output=True, text=True)
    assert (done.returncode, "Noted" in done.stderr, "UNO" in model.asked("row M01/one")[1].latest) == (0, True, True)
    os.close(ours), os.close(theirs)


def test_a_fallback_model_takes_over_a_failing_row_once(project):
    def by_model(seen):
        return turn(*deliver("one", 1 if seen.body["model"] == "strong" else 2)["calls"], *FINISH["calls"])

    project.serve(story([by_model] * 3))
    project.chat("--fallback-model", "weak too", code=Exit.GATES)
    project.recover("abandon")
    project.run("undo", typed="confirm\n")
    project.chat("--fallback-model", "strong", "--review-model", "second", "--notify", "cat > notified")
    assert project.receipt["usage"]["models"] == {
        "plan": ["scripted"], "row": ["scripted", "strong"], "review": ["second"], "consolidate": ["scripted"]
    }  # fmt: skip
    assert json.loads((project.home / "notified").read_text())["state"] == "completed"


def test_replan_hands_over_the_failure_and_abandons_only_after_the_confirm(project):
    project.script(story([deliver("one", 2), FINISH, FINISH]))
    project.chat(code=Exit.GATES)
    again = turn(call("propose", **propose("one")["calls"][0]["arguments"] | {"files": []}))
    model = project.serve(story(plan=again))
    project.run("recover", "--replan", "--request", "Use 1", typed="cancel\n")
    assert project.receipt["state"] == "needs_review"
    project.run("recover", "--replan", "--request", "Use 1", typed="confirm\n")
    asked = model.asked("plan")[0].raw.decode()
    assert all(words in asked for words in ("Use 1", "2 != 1", "+VALUE = 2"))
    assert [receipt["state"] for receipt in project.status()["receipt"]] == ["abandoned", "completed"]
    assert len(project.recovery_refs()) == 1


def test_undo_moves_an_unpublished_tip_and_never_over_the_users_changes(project):
    project.script(story())
    project.chat()
    project.write({"one.py": "mine"})
    project.run("undo", typed="confirm\n", code=Exit.REVIEW)
    project.git("checkout", "one.py")
    project.run("undo", typed="confirm\n")
    assert (project.subjects(), project.status()["receipt"][0]["on_branch"]) == ([], False)


def test_undo_reverts_what_lies_under_other_commits_once(project):
    project.script(story())
    project.chat()
    project.commit({"mine.txt": "mine"})
    project.run("undo", typed="confirm\n")
    assert project.git("diff", "--name-only", project.start_commit, "HEAD") == "mine.txt"
    project.run("undo", typed="confirm\n", code=Exit.STALE)


@pytest.mark.engine
def test_doctor_live_says_what_the_model_can_do(project):
    project.serve({"doctor": [turn(call("echo", word="ready")), {"text": "done"}]})
    said = project.run("doctor", "--image", IMAGE, "--live").said
    assert all(words in said for words in ("Sending two", "ok   tools", "usage: reported", "prices: unknown"))
    project.serve({"doctor": [{"text": "I cannot."}]})
    assert "FAIL tools" in project.run("doctor", "--image", IMAGE, "--live", code=Exit.SETUP).stdout


def test_each_stop_and_the_end_reach_the_notify_command_even_after_it_fails(project):
    project.script(story())
    project.env["TABILET_NOTIFY"] = "cat >> told; exit 3"
    assert "--notify command failed" in project.chat("--limit", "max_turns_per_row=1", code=Exit.CAP).stderr
    project.run("extend-limit", "--limit", "max_turns_per_row", "--value", 9, typed="confirm\n")
    project.run("resume")
    assert [json.loads(line)["state"] for line in (project.home / "told").read_text().splitlines()] == [
        "paused",
        "completed",
    ]


def test_undo_leaves_a_commit_of_the_users_that_lies_between_its_own(project):
    project.script(story([deliver("one")]))
    project.chat(code=Exit.PROVIDER_UNUSABLE)
    project.commit({"mine.txt": "Mine"})
    project.script(story())
    project.recover("continue")
    project.run("undo", typed="confirm\n")
    assert project.git("diff", "--name-only", project.start_commit, "main") == "mine.txt"
