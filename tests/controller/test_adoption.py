"""The user commits to the branch while a horizon is stopped, and the horizon adopts that."""

import shutil

import pytest

from support.project import eventually
from support.story import FILES, FINISH, STATUS, UNIT, call, deliver, propose, put, row, story, turn, verdict
from tabilet.errors import Exit

pytestmark = pytest.mark.logic
FIX = [turn(put("one.py", "VALUE = 1  # fixed\n")), FINISH]


def mark(project, item, marker):
    project.commit({STATUS: project.text(STATUS).replace(f"{item} | `[ ]`", f"{item} | `[{marker}]`")})


def paused_with_work_on_one(project, plan):
    project.script(story(plan=plan))
    project.chat("--limit", "max_turns_per_row=1", code=Exit.CAP)
    project.run("extend-limit", "--limit", "max_turns_per_row", "--value", "9", typed="confirm\n")


def test_work_on_a_row_that_the_user_cancelled_is_kept_and_lands_in_no_other(project):
    paused_with_work_on_one(project, propose("one", row("two", paths=["*.py"])))
    mark(project, "one", "X")
    project.recover("continue")
    assert project.subjects() == ["Plan: Numbers", "Mine", "Add two", "Close M01"]
    assert ("one.py" in project.git("ls-files"), project.git("show", f"{project.recovery_refs()[0]}:one.py")) == (
        False,
        "VALUE = 1",
    )


def test_a_horizon_whose_rows_are_gone_is_not_completed(project):
    paused_with_work_on_one(project, propose("one"))
    project.git("reset", "-q", "--hard", project.start_commit)
    assert "no longer holds these approved rows of M01: one" in project.recover("continue", code=Exit.REVIEW).stderr
    project.recover("abandon")
    assert project.git("show", f"{project.recovery_refs()[0]}:one.py") == "VALUE = 1"


@pytest.mark.parametrize("change", ["revert", "edit"])
def test_code_that_changed_after_its_review_is_reviewed_again(project, change):
    project.script(story(plan=propose("one", milestone={"manual_evidence": ["Fine"]})))
    project.chat(code=Exit.SETUP)
    project.git("revert", "--no-edit", "HEAD") if change == "revert" else project.commit(
        {"one.py": "VALUE = 1  # mine\n"}
    )
    project.run("resume", typed="pass\nSeen before the change\n", code=Exit.STALE)
    project.recover("continue", code=Exit.SETUP)
    assert [
        (review["iteration"], review["head"] == project.receipt["head"]) for review in project.receipt["reviews"]
    ] == [(1, False), (2, True)]
    assert project.receipt["evidence"] == []


def test_the_users_own_mend_of_a_repeated_finding_gets_a_review_not_a_fix(project):
    project.script(story(others={"review M01 [12] correctness": [verdict("Wrong")], "fix M01 1": FIX}))
    project.chat(code=Exit.REVIEW)
    project.commit({"one.py": "VALUE = 1  # by hand\n"})
    project.recover("continue")
    assert "+VALUE = 1  # by hand" in project.brief("review M01 3 correctness")


def test_a_check_that_fails_at_the_last_iteration_can_be_amended(project):
    project.commit(
        {STATUS: FILES[STATUS].replace("\n", "\n**Review gate.** active\n**Review iterations.** 9\n", 1)}, "Start"
    )
    checks = [UNIT, {"name": "lint", "argv": ["test", "!", "-f", "one.py"]}]
    files = [{"path": STATUS, "old": "Done. |\n", "new": "Done. |\n| one | `[ ]` | |\n"}]
    project.script(story(plan=propose("one", checks=checks, files=files)))
    assert "--waive" not in project.chat(code=Exit.REVIEW).stderr
    project.run("amend", "--check", "lint=true", typed="confirm\n")
    assert "--waive" in project.recover("continue", code=Exit.REVIEW).stderr
    project.run("recover", "--waive", typed="Reviewed by hand\nconfirm\n")
    assert project.receipt["state"] == "completed"


def test_a_fix_that_lacked_a_path_is_told_of_the_amendment(project):
    fix = [turn(call("block", reason="Needs zero.py")), turn(put("zero.py", "VALUE = 0  # fixed\n")), FINISH]
    project.script(story(others={"review M01 1 correctness": [verdict("Wrong")], "fix M01 1": fix}))
    assert "tabilet amend" in project.chat(code=Exit.REVIEW).stderr
    project.run("amend", "--add-path", "zero.py", typed="confirm\n")
    project.recover("continue")
    assert "zero.py" in project.events("said", "fix M01 1")[0]["text"]


def test_a_commit_that_could_not_land_outlives_its_working_copy(project):
    project.serve(story([deliver("one"), lambda _: (project.write({"one.py": "mine"}), FINISH)[1]]))
    project.chat(code=Exit.REVIEW)
    shutil.rmtree(project.horizon / "work")
    (project.root / "one.py").rename(project.root / "mine.txt")
    project.commit({})
    project.recover("continue")
    assert project.subjects() == ["Plan: Numbers", "Mine", "Add one", "Close M01"]


@pytest.mark.engine
def test_a_check_that_was_cut_short_outlives_its_working_copy(project):
    checks = [{"name": "unit", "argv": ["sh", "-c", "if grep -qs 2 one.py; then touch waiting; sleep 99; fi"]}]
    project.script(story([deliver("one", 2), FINISH], propose("one", checks=checks)))
    process = project.spawn(*project.chat_arguments(), typed="confirm\n")
    eventually(lambda: list(project.state_folder.glob("horizons/*/checks/*/tree/waiting")))
    process.terminate()
    process.wait()
    shutil.rmtree(project.horizon / "work")
    project.script(story())
    project.recover("continue")
    assert project.text("one.py") == "VALUE = 1\n"
