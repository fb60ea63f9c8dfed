"""The commands around a horizon: demo, doctor, status, log, report, gc, eval, and the terminal."""

import json
import os
import pty
import re
import select
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from support.project import IMAGE, TABILET
from support.story import FINISH, STATUS, TABLE, call, case, deliver, propose, put, row, shell, story, turn, verdict
from tabilet.errors import Exit
from tabilet.install.sample_projects import load_sample

pytestmark = pytest.mark.logic
HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>\x1b[2J\u202e{{7*7}}"


@pytest.mark.engine
def test_the_demo_needs_no_key_and_catches_a_cheat(project):
    project.env = {"PATH": project.env["PATH"], "HOME": str(project.home), "TMPDIR": str(project.home)}
    done = project.run("demo", "--image", IMAGE)
    assert all(part in done.said for part in ("scripted model", "it silenced an old test", "tabilet report"))
    assert [commit["kind"] for commit in project.receipt["commits"]] == ["row", "row"]


@pytest.mark.engine
def test_doctor_gives_a_fix_for_each_fault(project):
    project.script({})
    assert json.loads(project.run("doctor", "--image", IMAGE, "--json").stdout)["ok"]
    project.git("switch", "-q", "--detach")
    del project.env["LLM_SCRIPT"]
    checks = json.loads(project.run("doctor", "--image", "absent:1", "--json", code=Exit.SETUP).stdout)["checks"]
    assert [check["name"] for check in checks if not check["ok"] and check["mend"]] == [
        "repository",
        "image",
        "sandbox",
        "provider",
    ]


def test_status_lists_problems_and_writes_nothing(offline):
    offline.write({STATUS: f"{TABLE}| a | `[~]` | |\n| b | `[x]` | |\n"})
    status = offline.status()
    assert (status["milestones"][0]["rows"]["in_progress"], status["in_progress"][0]["line"]) == (1, 3)
    assert (status["head"], status["state_problems"][0].startswith(f"{STATUS}:4: ")) == (offline.start_commit, True)
    assert not offline.state_folder.exists()


def test_help_and_status_import_nothing_heavy(offline):
    probe = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    offline.program = [sys.executable, "-Ic", probe + "from tabilet.controller.cli.main import main; main()"]
    for command in ("--help", "status"):
        assert not {"openai", "anthropic", "docker", "rich", "jinja2"} & set(offline.run(command).stderr.split())
    assert re.fullmatch(r"tabilet \d+\.\d+\.\d+\n", offline.run("--version").stdout)


def test_nothing_is_torn_down_under_a_thread_that_is_still_at_work(offline):
    probe = "import atexit, os, threading; atexit.register(os.abort); threading.Timer(999, print).start()\n"
    offline.program = [sys.executable, "-Ic", probe + "from tabilet.controller.cli.main import main; main()"]
    assert json.loads(offline.run("resume", "--json", code=Exit.STALE).stdout)["exit"] == 18


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_log_the_report_and_commits_keep_model_text_as_text(project):
    work = turn(*deliver("one")["calls"], put("one.py", f"VALUE = 1  # {HOSTILE}\n"), text=HOSTILE)
    plan = propose(row("one", tests=["test_one.py"], commit=HOSTILE), title=HOSTILE)
    others = {"review M01 1 acceptance": [verdict(HOSTILE, severity="P3")]}
    project.script(story([work, shell(f"echo '{HOSTILE}'"), turn(call("finish", summary=HOSTILE))], plan, others))
    shown = project.chat().said + project.run("log", "--full").stdout + project.git("log") + project.text(STATUS)
    with open(project.run("report").stdout.strip()) as report:
        page = Page(report.read())
    assert not {"\x1b", "\u202e"} & set(shown + page.text)
    assert not {"script", "img", "link", "a"} & page.tags
    assert not {"src", "href", "onerror"} & page.attributes
    for part in (
        "+VALUE = 1  # <script>",
        "1 new test failed before and passes now",
        "No module named 'one'",
        "P3 one.py: <script>",
        "{{7*7}}",
    ):
        assert part in page.text


def test_gc_removes_only_what_is_finished(project):
    project.script(story())
    project.chat("--limit", "max_turns_per_row=1", code=Exit.CAP)
    still_open = project.horizon
    project.script(story(plan=propose("one", files=[])))
    project.chat(operation="next")
    before = sorted(still_open.rglob("*"))
    (project.horizon / "work").mkdir()  # as an earlier version, or a kill, leaves it
    project.run("gc", "--dry-run")
    assert (project.horizon / "work").exists()
    project.run("gc")
    assert sorted(path.name for path in project.horizon.iterdir()) == ["journal.jsonl", "output"]
    project.run("gc", "--max-size", "0")
    assert ([path.name for path in project.horizon.iterdir()], sorted(still_open.rglob("*"))) == (
        ["journal.jsonl"],
        before,
    )
    project.run("report")


def test_eval_needs_a_cap_and_is_judged_by_hidden_checks(project):
    def attempt(module, code):
        return [turn(put(f"{module}.py", code), put("test_new.py", case(module, 1).replace("VALUE", "NEW"))), FINISH]

    durations = load_sample("evaluation")["tasks"][0]["files"]["durations.py"]
    merge = "NEW = 1\ndef merge(spans):\n    out = []\n    for a, b in sorted(spans):\n        if out and a <= out[-1][1]:\n"
    merge += "            out[-1] = (out[-1][0], max(b, out[-1][1]))\n        else:\n            out.append((a, b))\n    return out\n"
    project.script(
        story(
            others={
                "row M01/durations": attempt("durations", durations + "\nNEW = 1\n"),
                "row M01/spans": attempt("spans", merge),
            }
        )
    )
    project.env["TMPDIR"] = str(project.home)
    assert "needs a cap" in project.run("eval", "--image", IMAGE, code=Exit.USAGE).stderr
    capped = ["eval", "--image", IMAGE, "--limit", "max_total_tokens=90000", "--json"]
    results = json.loads(project.run(*capped).stdout.splitlines()[-1])["results"]
    assert [result["outcome"] for result in results] == [
        "completed, but failed hidden checks",
        "passed",
        "stopped with exit 22",
    ]
    project.env["CI"] = "true"
    assert "never runs in CI" in project.run(*capped, "--provider", "openai", code=Exit.USAGE).stderr


def test_nine_tenths_of_a_long_horizons_bytes_repeat_a_prefix(project):
    items = ["one", "two", "three", "four", "five"]
    looks = [turn(call("read_file", path="test_zero.py", offset=n % 7, limit=n + 1)) for n in range(14)]
    model = project.serve(
        story(plan=propose(*items), others={f"row M01/{item}": [*looks, deliver(item), FINISH] for item in items})
    )
    project.chat()
    bodies = [seen.raw for seen in model.seen]
    repeated = sum(
        max(len(os.path.commonprefix([body, old])) for old in bodies[max(0, n - 20) : n])
        for n, body in enumerate(bodies)
        if n
    )
    assert repeated / sum(map(len, bodies)) >= 0.9


def test_a_terminal_drops_what_was_typed_ahead_and_obeys_no_color(project):
    project.script(story())
    for no_color in ("", "1"):
        ours, theirs = pty.openpty()
        os.write(ours, b"confirm\n")
        environment = project.env | {"TERM": "xterm", "NO_COLOR": no_color}
        process = subprocess.Popen(
            [TABILET, *project.chat_arguments()],
            cwd=project.root,
            env=environment,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        project.processes.append(process)
        seen = b""
        while b"reject or cancel" not in seen and select.select([ours], [], [], 60)[0]:
            seen += os.read(ours, 65536)
        os.write(ours, b"cancel\n")
        assert (process.wait(60), project.receipt_files()) == (0, [])
        assert (b"\x1b[32m+| one" in seen, b"\x1b[36m" in seen) == (not no_color, not no_color)
        os.close(ours), os.close(theirs)


def test_gc_removes_unused_dependencies_and_what_a_removal_left(offline):
    for name in ("installed/old", "installed/used", "trash/copy"):
        (offline.state_folder / name).mkdir(parents=True)
        (offline.state_folder / name / "file").write_text("x")
    os.utime(offline.state_folder / "installed/old", (0, 0))
    assert "of unpacked dependencies" in offline.run("gc").stdout
    assert [path.name for path in offline.state_folder.glob("*/*")] == ["used"]
