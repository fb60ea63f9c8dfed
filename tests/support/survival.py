"""The horizon that crash tests kill, and what must hold once it has been brought to its end."""

import hashlib
import json
from collections import Counter

from .project import IMAGE, containers_of, eventually
from .story import BANK, CONSOLIDATE, FINISH, call, deliver, propose, row, shell, story, turn, verdict

# `edit_file` with `old` inside `new` shows a replay, and the shell command may be cut short without harm.
SCRIPT = story(
    plan=propose(
        row("one", tests=["test_one.py"]),
        "two",
        checks=[{"name": "unit", "argv": ["sh", "-c", "touch leftover; test ! -f test_one.py || test -f one.py"]}],
        milestone={"manual_evidence": ["It reads well"], "retire": True},
        external_actions=["Publish it"],
    ),
    one=[turn(*deliver("one")["calls"], *shell("ls")["calls"], *FINISH["calls"])],
    others={
        "row M01/two": [turn(*deliver("two")["calls"][:1], *FINISH["calls"])],
        "review M01 1 correctness": [verdict("No comment")],
        "fix M01 1": [turn(call("edit_file", path="one.py", old="VALUE", new="# One.\nVALUE"), *FINISH["calls"])],
        "consolidate M01": [
            turn(call("edit_file", path=f"{BANK}/product.md", old="zero", new="zero and more"), *CONSOLIDATE["calls"])
        ],
    },
)
SUBJECTS = ["Plan: Numbers", "Add one", "Add two", "Fix: No comment", "Close and retire M01"]
ANSWERS = {"evidence": "pass\nRead it\n", "actions": "confirm\n"}


def in_a_worktree_with_a_service(project):
    """The project's `main` moves to a linked worktree, whose settings name a service that only waits."""
    project.git("switch", "-qc", "elsewhere")
    project.git("worktree", "add", "-q", linked := project.root.with_name("linked"), "main")
    settings = project.state_folder / "projects" / hashlib.sha256(bytes(project.root)).hexdigest() / "settings.json"
    settings.parent.mkdir(parents=True)
    service = {"name": "idle", "image": IMAGE, "command": ["sleep", "600"]}
    settings.write_text(json.dumps({"schema": "tabilet.settings/2", "sandbox": {"services": [service]}}))
    project.root = linked


def next_command(project):
    """What a user would run next, from what the receipt says."""
    receipt = project.receipt
    if receipt["state"] == "needs_review":
        return ["recover", "--continue"], "confirm\n"
    return ["resume"], ANSWERS.get((receipt["stopped"] or {}).get("waits_for"), "")


def bring_to_the_end(project):
    """Returns the commands that it took."""
    taken, usage = [], project.receipt["usage"]
    while project.receipt["state"] != "completed":
        command, typed = next_command(project)
        done = project.run(*command, typed=typed, code=None)
        taken.append(command[0])
        assert done.returncode in (0, 17, 25), done.said
        assert len(taken) < 7, done.said
        before, usage = usage, project.receipt["usage"]
        assert all(usage[name] >= before[name] for name in ("provider_attempts", "commits"))
    return taken


def final_tree(project):
    """Without the retirement record's own commit hash and date, which differ from run to run."""
    names = project.git("ls-tree", "-r", "--name-only", "main").splitlines()
    varying = ("**Evidence.**", "**Retired.**", "| M01 | completed")
    return {name: [line for line in project.text(name).splitlines() if not line.startswith(varying)] for name in names}


def assert_survived(project, tree):
    assert project.subjects() == SUBJECTS
    assert final_tree(project) == tree
    assert project.git("status", "--porcelain") == ""
    receipt, replies = project.receipt, project.events("replied")
    assert receipt["usage"]["commits"] == len(receipt["commits"]) == len(SUBJECTS)
    assert receipt["usage"]["provider_attempts"] == len(project.events("requested"))
    assert set(Counter(reply["key"] for reply in replies).values()) == {1}, "a turn was paid for twice"
    calls = Counter((reply["key"], made["id"]) for reply in replies for made in reply["calls"])
    assert calls == Counter((ended["key"], ended["call"]) for ended in project.events("call_ended"))
    assert [given["kind"] for given in receipt["evidence"]] == ["manual", "external_action"], json.dumps(
        receipt["evidence"]
    )
    if project.has_engine:
        eventually(lambda: not any(containers_of(process.pid) for process in project.processes), 10)
