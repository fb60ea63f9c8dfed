"""No work, file or word of the user's or the model's disappears in silence."""

import json
import os
import tracemalloc

import pytest

from support.project import IMAGE, eventually
from support.story import (
    BANK,
    FILES,
    FINISH,
    INDEX,
    STATUS,
    TABLE,
    call,
    deliver,
    milestone_section,
    propose,
    put,
    row,
    shell,
    story,
    turn,
)
from support.workspace import copy_of
from tabilet.controller.bank.dependencies import Dependencies
from tabilet.controller.bank.memory_bank import Bank, read_checkout, read_commit
from tabilet.errors import Exit, Stop
from tabilet.sandbox.git import landing

pytestmark = pytest.mark.logic
NO_BANK = {path: text for path, text in FILES.items() if not path.endswith(".md")}


def paused_in_mid_row(project):
    project.script(story([deliver("one"), FINISH, FINISH]))
    project.chat("--limit", "max_turns_per_row=1", code=Exit.CAP)
    project.run("extend-limit", "--limit", "max_turns_per_row=9", typed="confirm\n")


@pytest.mark.parametrize(
    ("path", "old"),
    [(STATUS, "A number."), (INDEX, "Each has a test."), ("AGENTS.md", "One module")],
    ids=["row", "spec", "rules"],
)
def test_reworded_instructions_reach_the_model_even_after_its_finish(project, path, old):
    def reword(_):
        project.commit({path: project.text(path).replace(old, "Call it BANANA.")})
        return FINISH

    model = project.serve(story([deliver("one"), reword, FINISH]))
    project.chat(code=Exit.STALE)
    project.recover("continue")
    assert "BANANA" in model.asked("row M01/one")[2].latest


WAITING = {
    INDEX: (FILES[INDEX] + milestone_section("M02", "\n**Depends on.** M00\n")).encode(),
    f"{BANK}/status-M02.md": f"{TABLE}| two | `[ ]` | |\n".encode(),
    "tabilet/docs/history/status-M00.md": b"**Outcome.** completed\n",
}
UNREADABLE = {
    "index in cp1252": {INDEX: WAITING[INDEX] + b"caf\xe9"},
    "index with an open fence": {INDEX: WAITING[INDEX].replace(b"## M02", b"```\n## M02")},
    "index with an open comment": {INDEX: WAITING[INDEX].replace(b"## M02", b"<!--\n## M02")},
    "index in UTF-16": {INDEX: WAITING[INDEX].decode().encode("utf-16")},
    "history record": {"tabilet/docs/history/status-M00.md": b"**Outcome.** cancelled, caf\xe9\n"},
    "history index": {"tabilet/docs/history/index.md": b"caf\xe9"},
    "amendment": {f"{BANK}/amend-late.md": b"Parent: M00, caf\xe9"},
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_no_unreadable_file_counts_as_an_empty_one(name):
    for files, ready in ((WAITING, ["two"]), (WAITING | UNREADABLE[name], [])):
        bank = Bank(files | {STATUS: FILES[STATUS].encode()})
        assert [found.item for found in Dependencies(bank).ready_rows(bank.milestones["M02"])] == ready
        assert bool(bank.problems) == (not ready)


def test_a_link_or_a_large_document_is_named_and_never_loaded(at_home):
    (at_home.root / INDEX).unlink()
    (at_home.root / INDEX).symlink_to("product.md")
    at_home.commit({STATUS: "x" * (20 << 20), "docs/history/notes.md": "x" * (3 << 20)})
    copy = copy_of(at_home)
    tracemalloc.start()
    banks = [read_commit(copy.git, copy.head()), read_checkout(at_home.root)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
    for bank in banks:
        assert [problem.message.split()[:3] for problem in bank.problems] == [
            ["a", "symbolic", "link,"],
            ["over", "the", "limit"],
        ]


@pytest.mark.parametrize("mine", ["tabilet", "tabilet/a/b/kept"])
def test_a_first_commit_covers_no_ignored_file_or_folder(at_home, make_project, mine):
    project = make_project(files={})
    project.write({mine: "mine", ".git/info/exclude": "/tabilet\n"})
    copy = copy_of(project)
    new = copy.commit(copy.tree_with_files("", {"tabilet/a/b": b"theirs"}), "", "First\n")
    with pytest.raises(Stop, match="would overwrite your tabilet"):
        landing.Branch(copy.repository, "main").land(copy.git, "", new)
    assert project.text(mine) == "mine"


IN_THE_WAY = {
    "tabilet is not a folder": lambda project: project.commit({"tabilet": "a script"}),
    "makes Git ignore tabilet/memory-bank": lambda project: project.write({".git/info/exclude": "tabilet/\n"}),
    "AGENTS.md is not committed": lambda project: project.write({"AGENTS.md": "mine"}),
}


@pytest.mark.parametrize("said", IN_THE_WAY)
def test_init_finds_what_is_in_its_way_before_any_request(make_project, said):
    project = make_project(NO_BANK)
    model = project.serve(story())
    IN_THE_WAY[said](project)
    told = project.chat("--allow-dirty", operation="init", code=Exit.SETUP).stderr
    assert (said in told, "tabilet do" in told, model.seen) == (True, True, [])


def test_another_tools_memory_bank_folder_is_no_bank_and_no_rows_are_kept_out_of_it():
    bank = Bank({"memory-bank/projectbrief.md": b"# Brief\n"})
    assert (bank.exists, bank.problems, bank.belongs_to_host("memory-bank/projectbrief.md")) == (False, [], False)


def test_work_in_an_ignored_path_is_named_to_the_planner_the_model_and_the_user(project):
    plans = [propose(row("one", paths=["one.py", "out/rates.json"])), propose(row("one", paths=["one.py", "out/**"]))]
    model = project.serve(story([turn(put("one.py", ""), put("out/rates.json", "{}")), FINISH], plans))
    assert "ignored by Git and so in no commit: out/" in project.chat().stdout
    assert ".gitignore makes Git ignore out/rates.json" in model.asked("plan")[1].latest
    assert "makes Git ignore it" in project.results()[1]


@pytest.mark.engine
def test_open_files_do_not_grow_with_commands_and_no_copy_outlives_its_horizon(project):
    counts = []

    def ten_commands(seen):
        counts.append(len(os.listdir(f"/proc/{project.processes[0].pid}/fd")))
        return turn(*(call("run", command=f"echo {seen.turn} {n}") for n in range(10)))

    project.serve(story([*[ten_commands] * 5, deliver("one"), FINISH]))
    project.chat()
    assert max(counts) - counts[0] < 20, counts
    assert sorted(path.name for path in project.horizon.iterdir()) == ["journal.jsonl", "output"]


def test_a_moved_project_keeps_its_horizon_and_settings(project):
    project.run("setup", "--image", IMAGE, "--provider", "fake", "--check", "unit=true", "--yes")
    paused_in_mid_row(project)
    project.root = project.root.rename(project.root.with_name("renamed"))
    assert "renamed" in project.status()["receipt"][0]["next"]
    assert "has moved" in project.run("resume").stderr
    assert project.subjects()[-1] == "Close M01"
    project.run("doctor")


def test_a_copy_of_a_project_does_not_take_its_horizon(project):
    paused_in_mid_row(project)
    project.git("clone", "-q", ".", "../clone")
    assert "no open horizon" in project.run("resume", project.root.with_name("clone"), code=Exit.STALE).stderr


def test_a_stale_approval_keeps_the_interview(project):
    def commit_meanwhile(_):
        project.commit({"notes": ""})
        return propose("one")

    model = project.serve(story(plan=[turn(call("ask_user", question="Which?")), commit_meanwhile]))
    assert "interview is saved" in project.chat(typed="Odd ones\nconfirm\n", code=Exit.STALE).stderr
    project.chat()
    assert (len(model.asked("plan")), "Odd ones" in model.asked("row M01/one")[0].brief) == (2, True)


def test_resume_that_cannot_go_on_ends_with_a_whole_state_event(project):
    project.script(story([shell("true")] * 4))
    project.chat(code=Exit.REVIEW)
    last = json.loads(project.run("resume", "--json", code=Exit.REVIEW).stdout.splitlines()[-1])
    assert {"schema", "at", "key", "receipt", "reason", "usage"} <= set(last)
    assert (last["state"], last["exit"], last["next"].split()[:2]) == ("needs_review", 25, ["tabilet", "recover"])


@pytest.mark.engine
def test_closed_pipes_change_neither_the_work_nor_the_exit_code(project):
    project.script(story())
    project.forks = False
    process = project.spawn(*project.chat_arguments("--json"), typed="confirm\n")
    process.stdout.close()
    process.stderr.close()
    project.processes.remove(process)
    assert (process.wait(120), project.receipt["state"]) == (0, "completed")


def test_the_user_is_told_nothing_that_is_meant_for_the_model(project):
    project.script(story(plan=propose("one", checks=[{"name": "unit", "argv": ["sh", "-c", "seq 99999; exit 1"]}])))
    said = project.chat(code=Exit.SETUP).said
    assert ("read_output" in said, "tabilet log --output" in said) == (False, True)


def test_a_large_copy_goes_too_though_nobody_waits_for_it(project):
    project.commit({f"data/{number}": "" for number in range(2100)})
    project.script(story())
    project.chat()
    assert not (project.horizon / "work").exists()
    eventually(lambda: not list((project.state_folder / "trash").iterdir()))
