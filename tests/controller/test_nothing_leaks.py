"""What leaves the machine is what the preview lists, and nothing claims work that the user has taken back."""

import json
import re

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from support.project import IMAGE
from support.story import BANK, FINISH, UNIT, call, deliver, row, story, story_of_do, turn
from tabilet.controller import api
from tabilet.errors import Exit

pytestmark = pytest.mark.logic
CONFIRM = "confirm\n"


def with_remote(project):
    remote = project.root.with_name("remote.git")
    project.git("clone", "-q", "--bare", ".", remote)
    project.git("remote", "add", "origin", remote)
    project.there = lambda *args: project.git("--git-dir", remote, *args)
    return project


def do(project, item):
    project.script(story_of_do(item, f"Name {item}"))
    return project.run("do", item, "--image", IMAGE, typed=CONFIRM)


def delivered(project, *flags):
    """Each commit that arrived, as its subject and paths, which must be those that the preview listed."""
    before = project.there("rev-list", "--all").split()
    done = project.run("deliver", *flags, typed=CONFIRM, code=None)
    new = [commit for commit in project.there("rev-list", "--all", "--reverse").split() if commit not in before]
    arrived = [
        (
            project.there("log", "-1", "--format=%s", commit),
            project.there("diff", "--name-only", f"{commit}^", commit).split(),
        )
        for commit in new
    ]
    listed = re.findall(r"(?m)^  [0-9a-f]{10} (.*?)(?:  [!(].*)?\n    (.*)", done.stdout) if not done.returncode else []
    assert done.returncode in (0, Exit.USAGE, Exit.STALE), done.said
    # A commit that is rewritten the same way within one second is the same commit, and does not arrive again.
    assert all(commit in [(subject, paths.split(", ")) for subject, paths in listed] for commit in arrived), done.said
    assert "--signoff" in flags or "bank" in done.stdout or len(listed) == len(arrived)
    return arrived


DELIVERY = st.tuples(st.sampled_from(["a", "b"]), st.sampled_from(["", "", "--without-bank", "--signoff"]))
STEPS = st.lists(st.one_of(DELIVERY, st.sampled_from(["do", "edit the bank", "edit the code"])), min_size=2, max_size=5)


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(STEPS)
@example([("a", "--without-bank"), "do", ("a", ""), ("b", "")])
@example(["edit the bank", "do", ("a", "--without-bank"), "edit the bank", "do", ("b", "--signoff")])
def test_in_any_order_of_deliveries_only_what_is_listed_leaves_and_a_withheld_bank_stays(make_project, steps):
    project, items, is_withheld, is_public = with_remote(make_project()), iter("abcde"), False, False
    project.script(story())
    project.chat()
    for number, step in enumerate(steps):
        if step == "do":
            do(project, f"n{next(items)}")
        elif isinstance(step, str):
            project.commit({f"{BANK}/notes.md" if "bank" in step else "notes.txt": str(number)}, f"Mine {number}")
        else:
            arrived = delivered(project, "--branch", step[0], *filter(None, step[1:]))
            is_withheld |= step[1] == "--without-bank" and bool(arrived) and not is_public
            sends_bank = any(path.startswith("tabilet/") for _, paths in arrived for path in paths)
            assert not (sends_bank and (is_withheld or step[1] == "--without-bank"))
            is_public |= sends_bank


def test_a_withheld_bank_goes_out_only_when_it_is_asked_for(project):
    with_remote(project).script(story())
    project.chat()
    delivered(project, "--without-bank", "--branch", "a")
    project.run("deliver", "--with-bank", "--branch", "a", code=Exit.USAGE)
    assert [subject for subject, _ in delivered(project, "--with-bank", "--branch", "b")] == project.subjects()


def test_after_a_rebase_the_branch_is_delivered_as_it_now_is_and_checked_again(project):
    token = with_remote(project).commit({"token.txt": "secret"}, "Oops")
    do(project, "one")
    project.git("branch", "backup")
    project.git("rebase", "-q", "--onto", project.start_commit, token)
    done = project.run("deliver", "--branch", "topic", typed=CONFIRM)
    assert project.there("rev-parse", "topic") == project.git("rev-parse", "main")
    assert "Running the checks" in done.stderr


def test_work_that_is_on_no_branch_in_sight_is_not_delivered(project):
    do(with_remote(project), "one")
    project.git("branch", "feature")
    project.git("reset", "-q", "--hard", project.start_commit)
    assert "has no commit on main" in project.run("deliver", code=Exit.STALE).stderr
    project.git("switch", "-q", "feature")
    assert [subject for subject, _ in delivered(project)] == ["Add one"]


@pytest.mark.parametrize("takes_back", [["reset", "-q", "--hard", "HEAD^"], ["revert", "--no-edit", "HEAD"]])
def test_a_row_that_the_user_took_back_is_claimed_nowhere(project, takes_back):
    rows = [row(item, task=f"Name {item}.") for item in ("one", "two")]
    milestone = {"id": "M01", "title": "Numbers", "acceptance": "Named.", "rows": rows}
    plan = turn(call("propose", title="Numbers", checks=[UNIT], milestones=[milestone]))
    with_remote(project).script(story(plan=plan, others={"row M01/two": [deliver("two")]}))
    project.run("do", "Two numbers", "--image", IMAGE, typed=CONFIRM, code=Exit.PROVIDER_UNUSABLE)
    project.git(*takes_back)
    project.script(story())
    summary = project.recover("continue").stdout.rpartition("Completed")[2]
    for claims in (summary, project.run("report", "--markdown").stdout):
        assert "Add two" in claims
        assert "Add one" not in claims
    assert "not to be made again\n\n- Add one" in project.brief("review M01 1 both")


def test_undo_keeps_what_is_staged(project):
    do(project, "one")
    project.write({"zero.py": "staged"})
    project.git("add", "zero.py")
    project.write({"zero.py": "edited"})
    project.run("undo", typed=CONFIRM)
    assert project.subjects() == []
    assert project.git("show", ":zero.py") == "staged"
    assert project.git("status", "--porcelain") == "MM zero.py"


@pytest.mark.parametrize(
    ("variables", "author"),
    [
        ({"GIT_CONFIG_GLOBAL": "{home}/job"}, "Job <job@example.invalid>"),
        ({"GIT_AUTHOR_NAME": "Zoë", "GIT_AUTHOR_EMAIL": "z@example.invalid"}, "Zoë <z@example.invalid>"),
        (
            {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Set"},
            "Set <home@example.invalid>",
        ),
    ],
)
def test_the_author_is_the_one_that_git_would_name_and_is_shown_first(project, variables, author):
    project.git("config", "--remove-section", "user")
    for name, who in {".gitconfig": "Home", "job": "Job"}.items():
        (project.home / name).write_text(f"[user]\nname = {who}\nemail = {who.lower()}@example.invalid\n")
    project.env |= {name: value.format(home=project.home) for name, value in variables.items()}
    assert f"Author: {author}" in do(project, "one").stdout
    assert project.git("log", "-1", "--format=%an <%ae>") == author


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
def test_a_usage_of_zero_is_no_usage(project, wire):
    project.env |= {"LLM_PRICE_INPUT": "15", "LLM_PRICE_OUTPUT": "75"}
    free = {key: [reply | {"tokens": (0, 0)} for reply in replies] for key, replies in story().items()}
    model = project.serve(free, wire)
    assert "reports no usage" in project.chat("--limit", "max_cost_usd=5", code=Exit.USAGE).stderr
    assert len(model.seen) == 1
    assert "cost unknown" in project.chat().stdout


def test_a_cap_holds_where_every_byte_is_a_token(project):
    project.commit({"dense.txt": "\U00020000" * 1500})
    reads = [call("read_file", path="dense.txt", limit=number) for number in range(1, 9)]

    def counted(reply):
        return lambda seen: reply | {"tokens": (len(json.dumps(seen.history, ensure_ascii=False).encode()), 10)}

    script = story([*map(turn, reads), deliver("one"), FINISH])
    project.serve({key: list(map(counted, replies)) for key, replies in script.items()})
    project.chat("--limit", "max_total_tokens=60000", "--max-tokens", "1024", code=Exit.CAP)
    assert 30_000 < project.receipt["usage"]["tokens"]["input"] + project.receipt["usage"]["tokens"]["output"] <= 60_000


@pytest.mark.engine
def test_an_internal_error_names_a_private_log_with_its_whole_traceback_and_no_key(project):
    def fails(event):
        if event.event == "call_started":
            raise RuntimeError(f"with {project.env['LLM_API_KEY']} and flag-key-123 at https://me:pass@example.invalid")

    project.script(story())
    with project.as_this_process():
        launch = api.LaunchOptions(api_key="flag-key-123")
        proposed = api.plan(project.root, api.PlanOptions(request="One", image=IMAGE), launch)
        outcome = api.run(project.root, proposed, proposed.digest, launch, api.Controls(listeners=[fails]))
    (log,) = project.state_folder.glob("logs/*.log")
    assert outcome.exit == Exit.INTERNAL
    assert str(log) in outcome.receipt.stopped.fix
    assert log.stat().st_mode & 0o077 == 0
    assert all(part in log.read_text() for part in ("in drive", "in converse", "in fails", "Do.RUN_ROW", "git merge"))
    assert not re.search("test-key|flag-key|me:pass", log.read_text() + project.receipt_files()[0].read_text())
