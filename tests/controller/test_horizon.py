"""The main path, from a request to verified commits."""

import fcntl
import hashlib
import json
import stat

import pytest

from support.project import IMAGE, KEY, containers_of, docker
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
    proposal,
    propose,
    put,
    row,
    shell,
    story,
    turn,
)
from tabilet.errors import Exit

pytestmark = pytest.mark.logic


@pytest.mark.parametrize("wire", ["chat", "responses", pytest.param("anthropic", marks=pytest.mark.engine)])
def test_two_rows_are_verified_committed_reviewed_and_closed(project, wire):
    project.forks = not project.has_engine  # once through the installed command, as users run it
    model = project.serve(story(plan=propose("one", "two")), wire)
    done = project.chat()
    assert project.subjects() == ["Plan: Numbers", "Add one", "Add two", "Close M01"]
    assert project.git("log", "-1", "--format=%an %ce") == "Tester tester@example.invalid"
    assert project.git("status", "--porcelain") == ""
    assert project.text(STATUS).count("`[+]`") == 3
    receipt = project.receipt
    assert (receipt["state"], receipt["usage"]["provider_attempts"]) == ("completed", len(model.seen) - 1)
    assert receipt["usage"]["tokens"] == {"input": 800, "cached": None, "cache_write": None, "output": 80}
    for commit in receipt["commits"][1:]:
        assert [run["tree"] for run in commit["checks"]] == [project.git("rev-parse", f"{commit['id']}^{{tree}}")]
    assert "cached unknown" in done.stdout
    assert not (project.has_engine and containers_of(done.pid))


def test_stored_files_are_private_and_hold_no_key(project):
    project.serve(story([[{"status": 500, "message": f"bad key {KEY}"}, deliver("one")], shell("seq 99999"), FINISH]))
    project.chat()
    stored = [path for path in project.state_folder.rglob("*") if not {"work", "installed"} & set(path.parts[:-1])]
    assert {stat.S_IMODE(path.stat().st_mode) for path in stored} == {0o600, 0o700}
    assert not [path for path in stored if path.is_file() and KEY.encode() in path.read_bytes()]
    assert "[redacted]" in project.events("request_failed")[0]["reason"]


@pytest.mark.parametrize(("typed", "code"), [("y\nCONFIRM\nconfirm \ncancel\n", 0), ("", 2)])
def test_without_the_exact_word_nothing_is_written_or_run(project, typed, code):
    before = project.git("count-objects")
    project.script(story(plan=[turn(call("run", command="touch ran"), put("zero.py", "")), propose("one")]))
    done = project.chat(typed=typed, code=code)
    assert (project.git("status", "--porcelain", "--ignored"), project.git("count-objects")) == ("", before)
    assert project.receipt_files() == list(project.state_folder.glob("horizons/*")) == []
    assert done.stderr.count("There is no tool") == 2
    assert ("tabilet plan" in done.stderr) == (code == 2)


@pytest.mark.engine
def test_the_proposal_shows_all_that_is_approved_as_plain_text(project):
    risky = row("one", paths=["one.py", ".github/**"], commit="Add \x1b[2Jone\nconfirm \u202e")
    project.script(
        story(plan=propose(risky, limits={"max_turns_per_row": 60}, external_actions=["Tag it"], caches=["out"]))
    )
    shown = project.chat("--limit", "max_rows=1", typed="cancel\n").stdout
    image_id = docker("image", "inspect", "-f", "{{.Id}}", IMAGE)
    for expected in (
        "+| one | `[ ]`",
        image_id,
        "CI workflows",
        "Tag it",
        "Caches: out",
        "No Git hook runs",
        "unittest",
    ):
        assert expected in shown
    assert "! The planner raised max_turns_per_row from 40 to 60" in shown
    assert r"Add \x1b[2Jone confirm \u202e" in shown


@pytest.mark.parametrize("what", ["base commit", "branch", "image ID"])
@pytest.mark.engine
def test_a_change_before_confirm_makes_the_approval_stale(project, derived_image, what):
    tag = f"tabilet-test-stale:{project.root.parts[-3].lower()[-20:].strip('_-')}"
    docker("tag", IMAGE, tag)
    change = {
        "base commit": lambda: project.commit({"notes": ""}),
        "branch": lambda: project.git("switch", "-qc", "other"),
        "image ID": lambda: docker("tag", derived_image("ENV A=1"), tag),
    }[what]
    project.serve(story(plan=[lambda _: (change(), propose("one"))[1]]))
    assert f"the {what} was" in project.chat("--image", tag, code=Exit.STALE).stderr
    docker("rmi", "--no-prune", tag)
    assert project.receipt_files() == []


def test_the_launcher_lock_is_a_plain_flock(offline):
    lock = offline.state_folder / "locks" / f"{hashlib.sha256(bytes(offline.root)).hexdigest()}.lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        offline.chat(code=Exit.LOCKED)
        assert offline.status()["branch"] == "main"
    lock.unlink()
    lock.mkdir()
    offline.chat(code=Exit.NO_LOCK)


@pytest.mark.engine
def test_what_is_missing_is_named_with_its_mend_before_any_request(project):
    model = project.serve(story())
    assert "docker pull absent:1" in project.chat("--image", "absent:1", code=Exit.SETUP).stderr
    assert (
        "systemctl start docker" in project.chat("--engine-socket", project.home / "none.sock", code=Exit.SETUP).stderr
    )
    assert "tabilet setup" in project.run("chat", "--request", "x", code=Exit.SETUP).stderr
    assert "LLM_PRICE_INPUT" in project.chat("--limit", "max_cost_usd=1", code=Exit.USAGE).stderr
    assert "max_rows" in project.chat("--limit", "rows=1", code=Exit.USAGE).stderr
    project.write({"zero.py": "mine"})
    assert "--allow-dirty" in project.chat(code=Exit.SETUP).stderr
    project.git("rm", "-qrf", "tabilet")
    project.commit({})
    assert "--operation init" in project.chat(code=Exit.SETUP).stderr
    project.git("config", "--unset", "user.email")
    assert "git config --global user.email" in project.chat(code=Exit.SETUP).stderr
    assert model.seen == []


@pytest.mark.engine
def test_a_dirty_shallow_checkout_in_an_awkward_folder_works(make_project):
    project = make_project(name="a b,c:d é")
    project.commit({"more": ""}, "Start")
    (project.root / ".git/shallow").write_text(project.git("rev-parse", "HEAD") + "\n")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("prune")
    project.write({"zero.py": "private edit", "staged": "x", ".env": "private key"})
    project.git("add", "staged")
    project.script(story([shell("cat zero.py .env; ls"), deliver("one"), FINISH]))
    project.chat("--allow-dirty")
    assert "private" not in project.results()[0]
    assert project.git("status", "--porcelain").splitlines() == ["A  staged", " M zero.py"]
    assert project.subjects()[-1] == "Close M01"


def test_init_works_in_a_repository_with_no_commit_and_only_once(make_project):
    project = make_project(files={})
    documents = {path: text for path, text in FILES.items() if path.endswith(".md")}
    documents |= {
        f"{BANK}/architecture.md": "# A\n",
        f"{BANK}/tech-stack.md": "# T\n",
        STATUS: f"# M01\n\n{TABLE}| one | `[ ]` | |\n",
    }
    files = [{"path": path, "content": text} for path, text in documents.items()]
    model = project.serve(
        story(plan=[turn(call("ask_user", question="Which?"), call("git_log")), propose("one", files=files)])
    )
    project.chat(operation="init", typed="Small ones\nconfirm\n")
    assert "Small ones" in model.asked("plan")[1].latest
    assert project.subjects() == ["Plan: Numbers", "Add one", "Close M01"]
    assert "already" in project.chat(operation="init", code=Exit.USAGE).stderr


def test_next_runs_part_of_a_milestone_in_the_older_layout_and_keeps_every_other_byte(make_project):
    before = "\ufeff# M01\r\n\r\nItem | State\r\n--|--\r\none |  [ ]  \r\ntwo | `[ ]`"
    files = {path.removeprefix("tabilet/"): text for path, text in (FILES | {STATUS: before}).items()}
    project = make_project(files)
    project.script(story(plan=propose("one", files=[])))
    assert "did not close M01" in project.chat(operation="next").stdout
    assert project.subjects() == ["Add one"]
    assert project.text("memory-bank/status-M01.md") == before.replace("[ ]", "[+]", 1)


def test_a_milestone_closes_before_the_one_that_depends_on_it_starts(project):
    plan = proposal("one")
    plan["files"] += [
        {"path": INDEX, "content": FILES[INDEX] + milestone_section("M02", "\n**Depends on.** M01\n")},
        {"path": f"{BANK}/status-M02.md", "content": f"# M02\n\n{TABLE}| two | `[ ]` | |\n"},
    ]
    plan["milestones"].append({"id": "M02", "rows": [row("two")]})
    plan["milestones"][0]["retire"] = True
    note = turn(call("consolidate", summary="", downstream_notes=[{"milestone": "M02", "note": "one <b>is</b> there"}]))
    project.script(story(plan=turn(call("propose", **plan)), others={"consolidate M01": [note]}))
    project.chat()
    assert project.subjects() == ["Plan: Numbers", "Add one", "Close and retire M01", "Add two", "Close M02"]
    assert "**From M01.** one &lt;b>is&lt;/b> there" in project.text(f"{BANK}/status-M02.md")
    review = project.brief("review M02 1 correctness")
    assert ("b/two.py" in review, "b/one.py" in review) == (True, False)


def test_plan_and_run_approve_exactly_one_plan(project, tmp_path):
    project.script(story(plan=[turn(call("ask_user", question="Which?")), propose("one")]))
    path = project.root / "plan.json"
    made = project.run("plan", *project.chat_arguments()[1:], "--out", path, "--json")
    digest = json.loads(made.stdout.splitlines()[-1])["digest"]
    assert (project.subjects(), project.receipt_files()) == ([], [])
    project.run("run", "--plan", path, "--approve", digest[:-1], code=Exit.STALE)
    saved = json.loads(path.read_text())
    saved["plan"]["diff"] = "something harmless"
    (forged := tmp_path / "forged.json").write_text(json.dumps(saved))
    assert (
        "changed" in project.run("run", "--plan", forged, "--approve", digest, "--allow-dirty", code=Exit.STALE).stderr
    )
    saved["digest"] = hashlib.sha256(json.dumps(saved["plan"], sort_keys=True).encode()).hexdigest()
    forged.write_text(json.dumps(saved))
    assert (
        "Its diff"
        in project.run("run", "--plan", forged, "--approve", saved["digest"], "--allow-dirty", code=Exit.STALE).stderr
    )
    path.write_text(path.read_text().replace("\n", "\r\n"), encoding="utf-8-sig")
    events = [
        json.loads(line)
        for line in project.run("run", "--plan", path, "--approve", digest, "--json").stdout.splitlines()
    ]
    assert (events[-1]["state"], events[-1]["exit"], project.receipt["digest"]) == ("completed", 0, digest)
    assert {"committed", "check_ended", "reviewed"} <= {event["event"] for event in events}
    again = project.run("run", "--plan", path, "--approve", digest, "--json", code=Exit.STALE)
    assert json.loads(again.stdout)["exit"] == 18
