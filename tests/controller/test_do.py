"""`tabilet do`, and what keeps a small change small."""

import json
import re

import pytest

from support.project import IMAGE
from support.story import (
    BANK,
    FILES,
    FINISH,
    INDEX,
    STATUS,
    TABLE,
    call,
    deliver,
    put,
    row,
    shell,
    story,
    turn,
    verdict,
)
from tabilet.controller.agent.briefs.excerpts import identifiers
from tabilet.controller.agent.tools.structure import new_syntax_error
from tabilet.controller.bank.authoring import with_planned_rows
from tabilet.controller.bank.memory_bank import Bank
from tabilet.errors import Exit
from tabilet.receipts.plan import PlannedMilestone

pytestmark = pytest.mark.logic
NO_BANK = {path: text for path, text in FILES.items() if not path.endswith(".md")}
UNIT = "unit=python3 -m unittest -q"
AT_ONCE = [turn(*deliver("one")["calls"], *FINISH["calls"])]


def tasks(*items, **more):
    rows = [
        {
            "item": item,
            "task": f"Name {item}.",
            "paths": [f"{item}.py"],
            "tests": [f"test_{item}.py"],
            "commit": f"Add {item}",
        }
        for item in items
    ]
    milestone = {"id": "M01", "title": "Numbers", "acceptance": "Each has a test.", "rows": rows}
    return turn(call("propose", title="Numbers", milestones=[milestone], **more))


@pytest.fixture
def bare(make_project):
    project = make_project(NO_BANK)
    project.run("setup", "--image", IMAGE, "--provider", "openai", "--check", UNIT, "--yes")
    return project


def do(project, *flags, typed="confirm\n", code=0):
    return project.run("do", "Name numbers", *flags, typed=typed, code=code)


def test_the_project_gains_one_commit_and_the_suite_runs_once_for_it(bare):
    model = bare.serve(story(AT_ONCE, tasks("one")))
    said = do(bare).stdout
    assert (bare.git("log", "--format=%B", "-1"), bare.git("status", "--porcelain", "--ignored")) == (
        "Add one\n\nAs asked.",
        "",
    )
    assert bare.git("diff", "--name-only", bare.start_commit).split() == ["one.py", "test_one.py"]
    assert [seen.key for seen in model.seen] == ["plan", "row M01/one", "review M01 1 both"]
    assert "1 new test failed before and passes now; 1 still passes" in said
    assert "Today: 1 passed" in model.seen[0].brief
    assert [run["phase"] for event in bare.events("check_ended") if not (run := event["run"])["partial"]] == [
        "baseline",
        "green",
    ]
    prefix = model.seen[0].raw[: model.seen[0].raw.index(b"# Your role")]
    assert all(seen.raw.startswith(prefix[:-2]) for seen in model.seen)


def test_beside_a_bank_a_fix_and_a_blocked_row_leave_the_bank_alone(project):
    fix = turn(put("one.py", "VALUE = 1  # fixed\n"), call("finish", summary="Fixed.", subject="Explain one"))
    script = story(
        AT_ONCE,
        tasks("one", "two", checks=[{"name": "unit", "argv": UNIT[5:].split()}]),
        {"review M01 1 *": [verdict("Unclear")], "fix M01 1": [fix]},
    )
    project.script(script | {"row M01/two": [turn(put("two.py", ""), call("block", reason="Undecided"))]})
    assert "M01/two is blocked: Undecided" in do(project, "--image", IMAGE, code=Exit.SETUP).stderr
    project.script(script)
    project.commit({"notes": ""})
    project.recover("continue")
    assert project.subjects() == ["Add one", "Mine", "Add two", "Explain one"]
    assert project.git("diff", project.start_commit, "--", "tabilet") == ""


def test_without_a_terminal_the_digest_approves_what_was_shown(bare):
    model = bare.serve(story(AT_ONCE, tasks("one")))
    digest = re.search(r"--approve (\w+)", do(bare, typed="", code=Exit.USAGE).stderr)[1]
    do(bare, "--approve", "0" * 64, typed="", code=Exit.STALE)
    events = [json.loads(line) for line in do(bare, "--approve", digest, "--json", typed="").stdout.splitlines()]
    assert (events[-1]["state"], len(model.asked("plan"))) == ("completed", 1)


def test_a_project_with_no_settings_is_offered_setup_first(make_project):
    project = make_project(NO_BANK)
    model = project.serve(story())
    assert "Image to build" in do(project, typed="cancel\n").stdout
    assert model.seen == []


def test_a_revised_proposal_marks_what_changed(bare):
    bare.script(story(plan=[tasks("one", "two"), tasks("one", "three")]))
    second = do(bare, typed="reject\nNot two\ncancel\n").stdout.rpartition("Proposal: ")[2]
    assert ("\n  one: Add one" in second, "\n* three: Add three" in second, "was: two: Add two" in second) == (
        True,
        True,
        True,
    )


def test_workers_get_excerpts_rules_and_the_users_words_and_reviewers_the_surroundings(bare):
    long = "".join(f"def part_{n}(x):\n" + f"    x += {n}\n" * 12 + "    return x\n\n\n" for n in range(40))
    log = "# Changes\n\n" + "".join(f"- Entry {n}.\n" for n in range(900))
    rules = {
        "CLAUDE.md": "ROOT-RULE",
        "pkg/AGENTS.md": "PKG-RULE",
        "pkg/CLAUDE.md": "SHADOWED",
        "far/AGENTS.md": "FAR-RULE",
    }
    bare.commit(rules | {"pkg/parts.py": long, "pkg/use.py": "from parts import *\npart_7(1)\n", "CHANGES.md": log})
    (bare.home / "spec.html").write_text("<nav>MENU</nav><main><p>Round to EVEN.</p></main><footer>LEGAL</footer>")
    plan = tasks("one")
    plan["calls"][0]["arguments"]["milestones"][0]["rows"][0] |= {"paths": ["pkg/parts.py", "CHANGES.md"], "tests": []}
    edit = call("edit_file", path="pkg/parts.py", old="def part_7(x):\n", new="def part_7(x):\n    x = x\n")
    reads = turn(call("read_file", path="pkg/parts.py", offset=16 * 30 + 2, limit=3))
    model = bare.serve(story([turn(edit, *FINISH["calls"])], [reads, plan]))
    bare.run("do", "Change `part_7`", "--context", bare.home / "spec.html", typed="confirm\n")
    planner, _, worker, reviewer = (seen.brief for seen in model.seen)
    assert ("x += 7" in planner, "pkg/use.py:2" in planner) == (True, True)
    assert all(
        part in worker for part in ("x += 7", "x += 30", "Entry 0", "The rest is left out", "ROOT-RULE", "PKG-RULE")
    )
    assert not [part for part in ("x += 20", "Entry 500", "FAR-RULE", "SHADOWED", "MENU", "LEGAL") if part in worker]
    assert all(
        part in reviewer
        for part in ("Round to EVEN", "Change `part_7`", "Around the changes", "pkg/use.py:2", "PKG-RULE")
    )


def test_a_quick_checks_failure_joins_the_next_result_and_its_run_serves_the_gate(project):
    model = project.serve(story([deliver("one", 2), shell("sleep 4"), deliver("one"), FINISH]))
    project.chat()
    assert "AssertionError: 2 != 1" in model.asked("row M01/one")[2].latest
    assert project.receipt["usage"]["turns"]["row M01/one"] == 4


def test_setup_tries_its_checks_and_an_amended_one_is_remembered(bare):
    broken = bare.run("setup", "--check", "unit=python3 -c 'import absent'", "--yes", "--json", code=Exit.SETUP)
    assert ("No module named 'absent'" in broken.stderr, json.loads(broken.stdout)["checks"]["unit"]["status"]) == (
        True,
        1,
    )
    bare.script(story(AT_ONCE, tasks("one")))
    do(bare, code=Exit.SETUP)
    bare.run("amend", "--check", UNIT, typed="confirm\n")
    bare.run("resume")
    assert json.loads(bare.run("setup", "--yes", "--json").stdout)["checks"]["unit"]["passed"] == 2


def test_a_wording_finding_does_not_block_and_a_real_one_is_a_lesson_for_the_planner(project):
    others = {"review M01 1 *": [verdict("Lacks a bound")], "review M01 2 *": [verdict("Typo", wording_only=True)]}
    model = project.serve(story(others=others | {"fix M01 1": [turn(put("one.py", "VALUE = 1 \n"), *FINISH["calls"])]}))
    project.chat()
    assert [finding["severity"] for finding in project.receipt["reviews"][1]["findings"]] == ["P3"]
    model.script["plan"] = [turn(call("stop", reason="Enough"))]
    project.chat(code=Exit.USAGE)
    assert "Lacks a bound" in model.asked("plan")[-1].brief


INDEXES = [
    FILES[INDEX],
    FILES[INDEX].replace("\n", "\r\n").rstrip(),
    "\ufeff# Plan\n\n| State | ID | Name |\n|--|--|--|\n| open | M01 | Numbers |\n\nText.\n",
    "# Milestones\n\n## M01 - Numbers\n\nNo table.\n",
]
STATUSES = [
    FILES[STATUS],
    "# M01\r\n\r\nState | Item\r\n--|--\r\n`[+]` | zero",
    f"# M01\n\n{TABLE}",
    f"{FILES[STATUS]}\n## Notes\n",
]


@pytest.mark.parametrize(("index", "status"), list(zip(INDEXES, STATUSES, strict=True)))
def test_the_host_writes_rows_and_milestones_into_banks_as_people_keep_them(index, status):
    before, task = Bank({INDEX: index.encode(), STATUS: status.encode()}), "A | b \\| c <!-- d\n```"
    planned = [
        PlannedMilestone(
            id=name, title="More | <!--", acceptance="Yes.\n## M09", depends_on=["M01"], rows=[row("new", task=task)]
        )
        for name in ("M01", "M02")
    ]
    after = before.with_files(with_planned_rows(before, planned))
    assert (list(after.milestones), after.problems, after.entries["M02"].ranges) == (
        ["M01", "M02"],
        [],
        [("M01", "M01")],
    )
    for milestone in after.milestones.values():
        assert milestone.rows[-1].text == "| new | `[ ]` | A \\| b \\\\\\| c &lt;!-- d ``` |"
    assert after.specification("M01").strip() == before.specification("M01").strip()
    assert ("\r\n" in index) == ("\r\n" in after.text(INDEX) and "\n" not in after.text(INDEX).replace("\r\n", ""))
    assert f"{BANK}/status-M02.md" in after.files


@pytest.mark.parametrize(
    ("path", "sound", "broken"),
    [
        ("a.py", "def f():\n    pass\n", "def f():\npass\n"),
        ("a.js", "function f() { return ''; }\n", "function f() { return '';\n"),
        ("a.go", "package a\nfunc f() {}\n", "package a\nfunc f( {}\n"),
        ("a.rs", 'fn f() { let a = ""; }\n', "fn f() { let a = 1 }}\n"),
        ("a.json", "{}", "{,}"),
        ("a.toml", "a = 1", "a = "),
    ],
)
def test_only_a_syntax_error_that_the_edit_made_is_reported(path, sound, broken):
    told = [
        bool(new_syntax_error(path, a.encode(), b.encode()))
        for a, b in ((sound, broken), ("", sound), (broken, broken))
    ]
    assert told == [True, False, False]


def test_a_requests_identifiers_are_the_words_that_look_like_code():
    request = "Make `split` and parse_header() in utils.py accept TokenList, as format(x) does"
    assert identifiers(request) == ["split", "parse_header", "utils", "TokenList", "format"]
