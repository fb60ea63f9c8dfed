"""A real process, killed after a durable step of a horizon, then brought to the end.

By default every twenty-third step is tried, and the last of each kind. TABILET_CRASH_STRIDE=1 tries them all.
"""

import os
import signal

import pytest

from support import survival
from support.story import FINISH, call, deliver, propose, story, turn
from tabilet.errors import Exit

pytestmark = pytest.mark.logic
STRIDE = int(os.environ.get("TABILET_CRASH_STRIDE", 23))
SHARDS = 3


def launch(project, number, fatal):
    """The horizon takes three launches: to the evidence, to the external action, and to its end."""
    command, typed = survival.next_command(project) if number else (project.chat_arguments(), "confirm\n")
    return project.run(*command, typed=typed, code=None, crash=("horizon", fatal))


def steps_of(done):
    return [line.removeprefix("STEP ") for line in done.stderr.splitlines() if line.startswith("STEP ")]


def undisturbed(project):
    project.script(survival.SCRIPT)
    steps = [(n, at, name) for n in range(3) for at, name in enumerate(steps_of(launch(project, n, 0)), 1)]
    assert (project.receipt["state"], len(steps) > 100) == ("completed", True)
    return steps, survival.final_tree(project)


def survive(project, step, tree):
    number, at, name = step
    print(f"killed after step {at} of launch {number}: {name}")
    project.script(survival.SCRIPT)
    for earlier in range(number):
        launch(project, earlier, 0)
    assert launch(project, number, at).returncode == -signal.SIGKILL
    survival.bring_to_the_end(project)
    survival.assert_survived(project, tree)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_kill_after_any_durable_step_is_survived(project, make_project, shard):
    steps, tree = undisturbed(project)
    last_of_each_kind = {name.split()[name.startswith("git")]: (n, at, name) for n, at, name in steps}
    for step in sorted({*steps[::STRIDE], *last_of_each_kind.values()})[shard::SHARDS]:
        survive(make_project(), step, tree)


@pytest.mark.engine
def test_a_kill_in_mid_landing_in_a_worktree_leaves_no_container_or_service(project, make_project):
    steps, tree = undisturbed(make_project(has_engine=False))
    survival.in_a_worktree_with_a_service(project)
    survive(project, [step for step in steps if step[2] == "git merge"][1], tree)


def test_a_kill_while_a_row_is_being_blocked_is_survived(project, make_project):
    script = story([turn(*deliver("one")["calls"][:1], call("block", reason="Undecided")), FINISH], propose("one"))
    project.script(script)
    steps = steps_of(launch(project, 0, 0))
    first = len(steps) - steps[::-1].index("call_ended row M01/one")
    for at in range(first, len(steps), 1 if STRIDE == 1 else 3):
        killed = make_project()
        killed.script(script)
        assert launch(killed, 0, at).returncode == -signal.SIGKILL
        killed.run("resume", code=Exit.SETUP)
        assert killed.subjects() == ["Plan: Numbers", "Block M01/one"], steps[at - 1]
        assert [killed.git("show", f"{ref}:one.py") for ref in killed.recovery_refs()] == ["VALUE = 1"]
        assert killed.git("rev-parse", "main^{tree}") == project.git("rev-parse", "main^{tree}")
