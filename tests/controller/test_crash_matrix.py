"""A real process, killed after each durable step of a horizon, then brought to the end.

By default every twenty-third step is tried, and the last of each kind. TABILET_CRASH_STRIDE=1 tries them all.
Every other shard runs in a linked worktree, with a service.
"""

import os
import signal
import sys

import pytest

from support import survival
from support.project import Project
from support.story import FINISH, call, deliver, propose, story, turn
from tabilet.errors import Exit

CRASHING = [sys.executable, survival.__file__.replace("survival", "crashing")]
STRIDE = int(os.environ.get("TABILET_CRASH_STRIDE", 23))
SHARDS = 6


def launch(project, number, fatal):
    """The horizon takes three launches: to the evidence, to the external action, and to its end."""
    command, typed = survival.next_command(project) if number else (project.chat_arguments(), "confirm\n")
    usual, project.program = project.program, [*CRASHING, str(fatal)]
    done = project.run(*command, typed=typed, code=None)
    project.program = usual
    return done


def steps_of(done):
    return [line.removeprefix("STEP ") for line in done.stderr.splitlines() if line.startswith("STEP ")]


@pytest.fixture(scope="module")
def undisturbed(image, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("undisturbed"))
    project.script(survival.SCRIPT)
    steps = [(n, at, name) for n in range(3) for at, name in enumerate(steps_of(launch(project, n, 0)), 1)]
    assert project.receipt["state"] == "completed"
    return steps, survival.final_tree(project)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_kill_after_any_durable_step_is_survived(undisturbed, make_project, shard):
    steps, tree = undisturbed
    last_of_each_kind = {name.split()[name.startswith("git")]: (n, at, name) for n, at, name in steps}
    chosen = sorted({*steps[::STRIDE], *last_of_each_kind.values()})
    assert len(steps) > 100
    for number, at, name in chosen[shard::SHARDS]:
        print(f"killed after step {at} of launch {number}: {name}")
        project = make_project()
        project.script(survival.SCRIPT)
        if shard % 2:
            survival.in_a_worktree_with_a_service(project)
        for earlier in range(number):
            launch(project, earlier, 0)
        assert launch(project, number, at).returncode == -signal.SIGKILL
        survival.bring_to_the_end(project)
        survival.assert_survived(project, tree)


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
