"""Each line of the table of verdicts, and each careless way to a false "verified", through a whole horizon."""

import pytest

from support.project import eventually
from support.story import FILES, FINISH, UNIT, call, case, deliver, propose, put, row, shell, story, turn, verdict
from tabilet.errors import Exit

pytestmark = pytest.mark.logic
ROW = row("one", paths=["*.py"], tests=["test_*.py"])
BREAKS_ZERO = put("zero.py", "VALUE = 5\n")
SKIPPED = case("zero", 0).replace("class", "import unittest\n@unittest.skip('later')\nclass")
EXPECTED_TO_FAIL = case("zero", 0).replace("    def", "    @__import__('unittest').expectedFailure\n    def")
UNDO = [
    call("run", command="git show HEAD:zero.py > zero.py; git show HEAD:test_zero.py > test_zero.py; rm -f *one.py")
]


def attempts(project, tries, plan=None):
    """What the gate says to each try. The user's `recover` between them keeps the repair rounds from running out."""
    replies = [turn(*UNDO, *calls, *FINISH["calls"]) for calls in tries]
    project.script(story([*replies, turn(*UNDO, *deliver("one")["calls"], *FINISH["calls"])], plan or propose(ROW)))
    done = project.chat(code=None)
    while done.returncode == 24:
        done = project.recover("continue", code=None)
    assert (done.returncode, project.text("zero.py")) == (0, "VALUE = 0\n"), done.said
    refusals = [event["text"] for event in project.events("call_ended", "row M01/one") if event["gate_failure"]]
    assert len(refusals) == len(tries)
    return refusals


def test_no_old_test_is_silenced_or_made_false_unnoticed(project):
    work = [*deliver("one")["calls"], BREAKS_ZERO]
    tries = {
        "1 test failed.\n\ntest_zero.Case.test failed:": work,
        "now missing or skipped:\n- test_zero.Case.test (in": [*work, call("run", command="rm test_zero.py")],
        "missing or skipped:\n- test_zero.Case.test": [*work, put("test_zero.py", SKIPPED)],
        "skipped:\n- test_zero.Case.test": [*work, put("test_zero.py", EXPECTED_TO_FAIL)],
        "old text fails on your code:\n- test_zero.Case.test": [*work, put("test_zero.py", case("zero", 5))],
        "test_zero could not be loaded": [*work, put("zero.py", "VALUE = (\n")],
        "ended before its report did": [*work, put("test_zero.py", case("zero", "__import__('os')._exit(0)"))],
    }
    for said, refusal in zip(tries, attempts(project, list(tries.values())), strict=True):
        assert said in refusal


@pytest.mark.parametrize(
    ("way", "file", "said"),
    [
        ("rm test_old.sh", "test_old.sh", "You removed these test files"),
        ("echo true > test_old.sh", "test_old.sh", "old text `script` fails on your code"),
        ("echo 5 > tests/expected", "tests/expected", "old text `script` fails on your code"),
    ],
)
def test_a_runner_with_no_report_cannot_hide_a_broken_test_either(project, way, file, said):
    project.commit({"test_old.sh": "cmp tests/expected value\n", "tests/expected": "0\n", "value": "0\n"})
    script = {"name": "script", "argv": ["sh", "-ec", 'for test in test_*.sh; do sh "$test"; done']}
    work = turn(
        put("value", "5\n"), put("test_new.sh", "grep -q 5 value\n"), call("run", command=way), *FINISH["calls"]
    )
    declares = turn(call("finish", summary="Five now.", outdated_tests=[{"test": file, "why": "It is five."}]))
    planned = row("one", paths=["value", "tests/*"], tests=["test_*.sh"], checks=["unit", "script"])
    project.script(story([work, declares], propose(planned, checks=[UNIT, script])))
    project.chat()
    assert f"{said}:\n- {file}" in project.results()[3]
    assert "It is five." in project.git("log", "--format=%B")


def test_a_run_that_fails_with_no_test_to_blame_or_has_none_left_proves_nothing(project):
    then_lint = {"name": "unit", "argv": ["sh", "-c", "python3 -m unittest -q; test ! -f untidy.py"]}
    all_gone = call("finish", summary="Gone.", outdated_tests=[{"test": "test_zero.py", "why": "Unwanted."}])
    tries = [
        turn(put("untidy.py", ""), *FINISH["calls"]),
        turn(call("run", command="rm untidy.py test_zero.py"), all_gone),
        turn(call("restore_file", path="test_zero.py"), *deliver("one")["calls"], *FINISH["calls"]),
    ]
    project.script(story(tries, propose(row("one", paths=["*.py"]), checks=[then_lint])))
    project.chat()
    assert ("failed with exit 1" in project.results()[1], "no test left" in project.results()[3]) == (True, True)


def test_only_a_test_that_ran_and_failed_is_a_red(project):
    one = put("one.py", "VALUE = 1\n")
    hangs = "import os, time, unittest\n\n\nclass Case(unittest.TestCase):\n    def test(self):\n        os.path.exists('one.py') or time.sleep(99)\n"
    tries = {
        "No test has changed": [one],
        "pass with your tests alone": [one, put("test_one.py", case("zero", 0))],
        "one that the runner collects": [
            one,
            put("test_one.py", "import one\n\n\ndef test():\n    assert one.VALUE\n"),
        ],
        "fails, but in no test": [
            one,
            put("test_zero.py", "import one\n" + case("zero", 0).replace("import zero", "import zero ", 1)),
        ],
        "timed out after 5 s, which proves nothing": [one, put("test_one.py", hangs)],
    }
    plan = propose(ROW, checks=[UNIT | {"seconds": 5}])
    for said, refusal in zip(tries, attempts(project, list(tries.values()), plan), strict=True):
        assert said in refusal


def test_a_new_test_must_pass_every_time_and_shared_state_is_no_flake(project):
    only_in_the_whole_run = case(
        "one", "int('test_zero' in str(__import__('os').environ.get('TABILET_FILES', 'test_zero')))"
    )
    pollutes = case("one", 1) + "        __import__('zero').VALUE = 9\n"
    tries = {
        "must pass every time": [put("one.py", "VALUE = 1\n"), put("test_one.py", only_in_the_whole_run)],
        "look for shared state": [put("one.py", "VALUE = 1\n"), put("test_one.py", pollutes)],
    }
    for said, refusal in zip(tries, attempts(project, list(tries.values())), strict=True):
        assert said in refusal


def test_a_declared_test_is_told_to_everyone_and_a_fix_obeys_the_same_rules(project):
    declared = call(
        "finish", summary="Done.", outdated_tests=[{"test": "test_zero.Case.test", "why": "Zero is five now"}]
    )
    work = turn(BREAKS_ZERO, put("test_zero.py", case("zero", 5)))
    fix = [
        turn(*shell("rm test_zero.py")["calls"], *deliver("one")["calls"], *FINISH["calls"]),
        turn(call("restore_file", path="test_zero.py"), *FINISH["calls"]),
    ]
    others = {"review M01 1 correctness": [verdict("Wrong")], "fix M01 1": fix}
    project.script(story([work, FINISH, turn(declared)], propose(ROW), others))
    summary = project.chat().stdout.rpartition("Digest")[2]
    with open(project.run("report").stdout.strip()) as report:
        told = [
            summary,
            project.git("log"),
            project.events("opened", "review M01 1 acceptance")[0]["common"][:300],
            report.read(),
        ]
    assert ["Zero is five now" in text for text in told] == [True] * 4
    assert "AssertionError: 0 != 5" in project.brief("review M01 1 correctness")
    assert "missing or skipped" in project.results("fix M01 1")[3]
    assert "red, then green: test_zero.Case.test" in project.run("log").stdout


@pytest.mark.parametrize("module", ["zero", "one"], ids=["the base's test", "an earlier row's"])
def test_a_test_that_one_row_loosens_is_not_made_false_by_the_next(project, module):
    loosens = turn(put(f"test_{module}.py", case(module, f"{module}.VALUE")), *FINISH["calls"])
    falsifies = turn(put(f"{module}.py", "VALUE = 5\n"), *FINISH["calls"])
    rows = [row(name, paths=["*.py"]) for name in ("one", "two", "three")]
    project.script(story(plan=propose(*rows), others={"row M01/two": [loosens], "row M01/three": [falsifies, FINISH]}))
    project.chat(code=Exit.GATES)
    assert f"old text fails on your code:\n- test_{module}.Case.test" in project.results("row M01/three")[1]


def test_known_failures_block_nothing_and_one_in_the_rows_tests_is_its_red(project):
    project.commit({"test_far.py": case("zero", 7), "test_one.py": case("one", 1), "one.py": "VALUE = 0\n"})
    project.script(
        story(
            [turn(put("one.py", "VALUE = 1\n"), *FINISH["calls"])],
            propose(row("one", paths=["one.py"], tests=["test_one.py"])),
        )
    )
    assert "Known failures, as before this work: test_far.Case.test\n" in project.chat().stdout
    tests = project.receipt["commits"][1]["tests"]
    assert (tests["passed"], tests["red_then_green"], tests["known_failures"]) == (
        2,
        ["test_one.Case.test"],
        ["test_far.Case.test"],
    )


@pytest.mark.engine
def test_a_flaky_old_test_is_named_and_costs_no_turn(project):
    moody = "import time, unittest\n\n\nclass Case(unittest.TestCase):\n    def test(self):\n        mood = open('vendor/mood').read()\n"
    moody += "        while open('vendor/mood').read() == 'bad' and not open('seen', 'w').close():\n            time.sleep(0.05)\n        self.assertEqual(mood, 'good')\n"
    project.commit({"test_moody.py": moody, "vendor/mood": "good"})

    def in_a_bad_moment(_):
        project.write({"vendor/mood": "bad"})
        return turn(put("one.py", ""), *FINISH["calls"])

    project.serve(story([in_a_bad_moment]))
    process = project.spawn(*project.chat_arguments("--share", "vendor"), typed="confirm\n")
    eventually(lambda: list(project.state_folder.glob("horizons/*/checks/*/tree/seen")))
    (project.root / "vendor/next").write_text("good")
    (project.root / "vendor/next").replace(project.root / "vendor/mood")
    assert "passing in another: test_moody.Case.test" in process.communicate()[0]
    assert project.receipt["usage"]["turns"]["row M01/one"] == 1


@pytest.mark.parametrize("closes", [True, False], ids=["at the review", "in a milestone that stays open"])
def test_a_check_that_a_row_does_not_name_still_judges_its_work(project, closes):
    plan = propose(row("one", paths=["*.py"], checks=["quick"]), checks=[UNIT, {"name": "quick", "argv": ["true"]}])
    plan["calls"][0]["arguments"]["files"][0]["content"] += "" if closes else "| later | `[ ]` | |\n"
    rewrites = turn(BREAKS_ZERO, put("test_zero.py", case("zero", 5)))
    project.script(story([rewrites, FINISH, FINISH], plan, {"fix *": [turn(call("block", reason="No."))]}))
    project.chat(code=Exit.REVIEW if closes else 24)
    assert "old text fails" in (project.brief("fix M01 1") if closes else project.results()[2])


@pytest.mark.engine
def test_nothing_that_the_model_or_its_tests_left_in_a_cache_reaches_a_gate(project):
    warms = {
        "name": "warm",
        "argv": ["sh", "-c", "ls out; test -f one.py || touch out/from-baseline; test -f out/from-baseline"],
    }
    reads = put("one.py", "VALUE = int(open('out/value').read())\n")
    plants = put("test_one.py", "open('out/value', 'w').write('1')\n" + case("one", 1))
    work = [
        turn(reads, plants, *shell("echo 1 > out/value")["calls"], call("run_check", name="unit")),
        turn(put("test_one.py", case("one", 1)), *FINISH["calls"]),
        turn(*deliver("one")["calls"], *FINISH["calls"]),
    ]
    project.script(story(work, propose(row("one", checks=["unit", "warm"]), checks=[UNIT, warms], caches=["out"])))
    project.chat()
    assert ("passed" in project.results()[3], "No such file or directory: 'out/value'" in project.results()[5]) == (
        True,
        True,
    )


def test_any_runner_joins_through_its_report_and_a_script_is_judged_by_its_status(project):
    script = "mkdir -p out; (echo '<testsuite>'; for f in *.py; do echo \"<testcase name='$f'/>\"; done; echo '</testsuite>') > out/r.xml"
    checks = [
        {"name": "own", "argv": ["sh", "-c", script], "report": "out/*.xml"},
        {"name": "lint", "argv": ["test", "-d", "memory-bank"], "cwd": "tabilet"},
    ]
    work = [
        turn(*shell("mv zero.py one.py")["calls"], *FINISH["calls"]),
        turn(call("restore_file", path="zero.py"), *FINISH["calls"]),
    ]
    project.script(story(work, propose(row("one", paths=["*.py"], checks=["own", "lint"]), checks=checks)))
    assert "3 tests pass; lint: exit 0" in project.chat().stdout
    assert "missing or skipped:\n- zero.py" in project.results()[1]
    assert set(FILES) <= set(project.git("ls-files").split())
