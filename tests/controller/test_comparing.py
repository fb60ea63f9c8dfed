"""`compare` and `eval --from-history`."""

import json
from pathlib import Path

import pytest

from support.project import IMAGE
from support.story import FINISH, call, case, deliver, propose, put, row, shell, story, turn
from tabilet.controller.agent.providers.settings import read_settings
from tabilet.controller.lab.evaluate import wilson_interval
from tabilet.controller.operations.options import LaunchOptions
from tabilet.errors import Exit
from tabilet.receipts.settings import Saved

pytestmark = pytest.mark.logic
JUDGE = "right=python3 -c 'import one; assert one.VALUE == 1, \"SECRET\"'"


def last_line(done):
    return json.loads(done.stdout.splitlines()[-1])


def test_arms_share_one_budget_resume_and_are_judged_in_secret(project):
    def by_model(seen):
        value = {"right": 1, "wrong": 2, "broken": 3}[seen.body["model"]]
        writes = [put("one.py", f"VALUE = {value}\n"), put("test_one.py", case("one", min(value, 2)))]
        return turn(*writes, *FINISH["calls"], tokens=(30_000, 10))

    model = project.serve(story([by_model] * 2, propose(row("one", tests=["test_one.py"]))))
    arms = [word for name in ("wrong", "right", "broken") for word in ("--arm", f"model={name}")]
    command = ["compare", *project.chat_arguments(*arms, "--judge", JUDGE, "--json")[1:]]
    assert "needs a cap" in project.run(*command, code=Exit.USAGE).stderr
    assert (
        "arm 2" in project.run(*command, "--limit", "max_total_tokens=50000", typed="confirm\n", code=Exit.CAP).stderr
    )
    found = last_line(
        project.run("compare", "--resume", "--limit", "max_total_tokens=900000", "--json", typed="confirm\n")
    )
    wrong, right, broken = found["arms"]
    assert [(arm["state"], arm["judged"]["right"]) for arm in found["arms"]] == [
        ("completed", False),
        ("completed", True),
        ("abandoned", False),
    ]
    assert (wrong["passes_tests_of"]["2"], right["tests"]["new"], "gates" in broken["reason"]) == (0, 1, True)
    assert ([seen.body["model"] for seen in model.asked("row M01/one")], len(model.asked("plan"))) == (
        ["wrong", "right", "broken", "broken"],
        1,
    )
    assert (project.subjects(), any(b"SECRET" in seen.raw for seen in model.seen)) == ([], False)
    assert (found["next"], right["ref"] in Path(found["report"]).read_text()) == (right["take"], True)
    project.git("merge", "--ff-only", right["ref"])
    assert project.text("one.py") == "VALUE = 1\n"


def test_tasks_from_history_tell_a_true_fix_from_a_false_one(project):
    project.commit({"one.py": "VALUE = 1\n", "test_one.py": case("one", 1)}, "Name one")
    project.commit({"test_zero.py": case("zero", 0) + "\n", "zero.py": "VALUE = 0  # Nothing.\n"}, "Explain zero")
    tip = project.commit({"README": ""}, "LATER")
    project.run("setup", "--image", IMAGE, "--check", "test=python3 -m unittest", "--yes")
    task = {"item": "one", "task": "Name one.", "paths": ["*.py"], "commit": "Add one"}
    plan = turn(
        call("propose", title="One", milestones=[{"id": "M01", "title": "One", "acceptance": "Named.", "rows": [task]}])
    )

    def by_model(seen):
        return deliver("one") if seen.body["model"] == "true" else turn(put("one.py", "VALUE = 2\n"))

    model = project.serve(story([shell("git log --all --format=%s; git cat-file -t " + tip), by_model, FINISH], plan))
    flags = ["--arm", "model=true", "--arm", "model=false", "--limit", "max_total_tokens=900000", "--json"]
    found = last_line(project.run("eval", "--from-history", "1", *flags))
    assert [(arm["tried"], arm["solved"], arm["wrongly_verified"]) for arm in found["arms"]] == [(1, 1, 0), (1, 0, 1)]
    assert list(found["passed_over"].values()) == ["it changes no test", "its tests pass on its parent too"]
    assert (any(b"LATER" in seen.raw or b"Explain" in seen.raw for seen in model.seen), project.receipt_files()) == (
        False,
        [],
    )
    assert project.git("rev-parse", "HEAD") == tip


@pytest.mark.parametrize(("solved", "tried", "interval"), [(3, 3, (0.438, 1)), (5, 10, (0.237, 0.763)), (0, 0, (0, 1))])
def test_a_small_sample_gets_a_wide_interval(solved, tried, interval):
    assert wilson_interval(solved, tried) == interval


def test_an_arm_at_another_address_never_gets_the_usual_key(at_home, monkeypatch):
    for name, value in {"LLM_API_KEY": "usual", "OPENAI_API_KEY": "vendors", "OWN": "own"}.items():
        monkeypatch.setenv(name, value)
    arms = [{}, {"api_base": "http://localhost/v1"}, {"api_base": "http://localhost/v1", "key_variable": "OWN"}]
    keys = [read_settings(LaunchOptions(model="m", overrides=arm).settings, Saved()).api_key for arm in arms]
    assert [key.get_secret_value() for key in keys] == ["usual", "", "own"]
