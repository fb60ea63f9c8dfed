"""The comparison of outcomes, and reports as untrusted input."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabilet.controller.evidence import outcomes, reports, rules
from tabilet.controller.evidence.causes import new_causes
from tabilet.controller.evidence.runners import RUNNERS, cargo, go, javascript
from tabilet.controller.evidence.runners.junit import CTEST
from tabilet.controller.evidence.steps import programs_in
from tabilet.sandbox.files import Mirror


def run_of(text):
    """`a[1]:p` is the case 1 of the function a, which passed."""
    words = {"p": "passed", "f": "failed", "s": "skipped", "u": "unloaded"}
    pairs = (entry.split(":") for entry in text.split())
    return outcomes.by_id(outcomes.Test(name, words[letter], name.partition("[")[0], "t.py") for name, letter in pairs)


@pytest.mark.parametrize(
    ("before", "after", "may_vary", "failing", "known", "silenced"),
    [
        ("a:p b:f c:s", "a:p b:f c:s", True, "", "b", ""),
        ("a:p c:s", "a:f c:f d:f t:u", True, "a c d t", "", ""),
        ("a:p b:p c:f d:f", "a:s d:s", True, "", "", "a b c d"),
        ("a[1]:p a[2]:p", "a[3]:p a[4]:p", False, "", "", ""),
        ("a[1]:p a[2]:p", "a[1]:p b:p", True, "", "", "a[2]"),
        ("a[1]:p a[2]:p", "a[1]:p a[2]:s", False, "", "", "a[2]"),
        ("a[0x1]:f", "a[0x2]:f a[0x3]:f", True, "a[0x3]", "a[0x2]", ""),
        ("a:f a[1]:f", "a:f a[2]:f", True, "a[2]", "a", ""),
        ("a:f a[1]:f", "a:p", True, "", "", ""),
        ("a[1]:f a[2]:p", "a[1]:f a[2]:f", True, "a[2]", "a[1]", ""),
        ("t:u", "a:p", True, "", "", ""),
        ("t:u a:p", "a:p", True, "", "", "t"),
        ("at-noon:p", "at-one:p", True, "", "", ""),
        ("at-noon:p", "at-one:p", False, "", "", "at-noon"),
        ("a:p a:p", "a:p a:f", True, "a #2", "", ""),
    ],
)
def test_outcomes_are_compared_test_by_test(before, after, may_vary, failing, known, silenced):
    found = rules.compare(run_of(before), run_of(after), may_vary=lambda _: may_vary)
    lists = (found.failing, [now for _, now in found.still_failing], found.silenced)
    assert [" ".join(test.id for test in tests) for tests in lists] == [failing, known, silenced]


@pytest.mark.parametrize(
    ("now", "earlier", "is_same_command", "held"),
    [
        ("a:f b:f", "a:p b:f", True, "a:p b:f"),
        ("t:u", "a:p", True, "a:p"),
        ("a:f", "t:u", True, "a:f"),
        ("a:f t:u", "a:p b:p", False, "a:p t:u"),
    ],
)
def test_a_new_image_or_command_makes_no_known_failure(now, earlier, is_same_command, held):
    assert rules.held_to(run_of(now), run_of(earlier), is_same_command=is_same_command) == run_of(held)


@pytest.mark.parametrize(
    ("before", "after", "is_new"),
    [
        (
            "E   ModuleNotFoundError: No module named 'x'",
            "a.py:3: in f\nE   ModuleNotFoundError: No module named 'x'",
            False,
        ),
        ("E   ModuleNotFoundError: No module named 'x'", "E   ModuleNotFoundError: No module named 'y'", True),
        ("ImportError: no x", "  File a.py\nSyntaxError: invalid syntax", True),
        ("OSError: /tmp/abc/f at 0x7f12 took 1.5s", "OSError: /tmp/xyz/f at 0x7e99 took 2.25s", False),
        ("./a.go:3:2: undefined: x", "./a.go:5:2: undefined: x\n./b.go:9:1: undefined: y", True),
        ("./a.go:3:2: undefined: x\n./b.go:9:1: undefined: y", "./a.go:4:2: undefined: x", False),
    ],
)
def test_a_cause_is_what_stays_of_a_message(before, after, is_new):
    old, now = (outcomes.Test("a", "failed", "a", "", message) for message in (before, after))
    assert bool(new_causes(old, now)) == is_new


def read(tmp_path, data, runner=CTEST):
    (tmp_path / "report").write_bytes(data)
    return reports.read_reports({tmp_path / "report": runner})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_junit_as_tools_write_it(tmp_path, encoding):
    declared = {"utf-8-sig": "utf-8"}.get(encoding, encoding).replace("latin-1", "iso-8859-1")
    text = f"""<?xml version="1.0" encoding="{declared}"?>\r\n<testsuites><testsuite><testsuite>
      <testcase classname="c" name="café[1]"><system-out>x</system-out></testcase></testsuite>
      <testcase name="b"><error message="boom">trace</error></testcase>
      <testcase name="s"><skipped/></testcase><testcase name="d" status="disabled"/></testsuite></testsuites>"""
    found = read(tmp_path, text.encode(encoding))
    assert [(test.id, test.outcome) for test in found.values()] == [
        ("c.café[1]", "passed"),
        ("b", "failed"),
        ("s", "skipped"),
        ("d", "skipped"),
    ]
    assert (found["c.café[1]"].function, found["b"].message) == ("c.café", "boom\ntrace")


def test_a_report_can_neither_read_the_host_nor_exhaust_it(tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("private words")
    entity = f'<!DOCTYPE t [<!ENTITY e SYSTEM "file://{tmp_path}/secret">]><testsuite><testcase name="a"><failure>&e;</failure></testcase></testsuite>'
    assert "private" not in str(read(tmp_path, entity.encode()))
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    with pytest.raises(ValueError, match="well-formed"):
        read(
            tmp_path,
            f'<!DOCTYPE t [<!ENTITY e0 "ha">{laughs}]><testsuite><testcase name="&e12;"/></testsuite>'.encode(),
        )
    (tmp_path / "link").symlink_to("secret")
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setattr(reports, "REPORT_BYTES", 5)
    for name in ("link", "pipe", "secret"):
        with pytest.raises(ValueError, match="not a plain file, or"):
            reports.read_reports({tmp_path / name: CTEST})


PIECES = [
    '{"Action":"pass"',
    ',"Test":[]',
    ',"Package":5',
    ',"Output":7',
    "}",
    "\n",
    "[",
    "]",
    '"a",',
    '"passed",',
    '""',
    "null",
]
PIECES += [
    '{"testResults":[{"name":"a","assertionResults":',
    "  Running a (b/c-1)\n",
    "test a ... ok\n",
    "<testsuite>",
    "<testcase/>",
    "    not ok 1 - a {\n",
    "# a\n",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(RUNNERS))
def test_any_report_gives_tests_or_a_reason(tmp_path_factory, pieces, runner):
    try:
        found = read(tmp_path_factory.getbasetemp(), "".join(pieces).encode(), runner)
    except ValueError as error:
        found = {} if str(error) else None
    assert outcomes.load(outcomes.dump(found)) == found


def test_a_mirror_undoes_whatever_a_command_did_and_copies_nothing_else(tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    for folder in (source / "a/b", source / "c", target):
        folder.mkdir(parents=True)
    for name in ("a/b/kept", "a/edited", "c/gone"):
        (source / name).write_text("old")
    (source / "link").symlink_to("a")
    mirror = Mirror(target)
    mirror.restore(source)
    kept, edited = (target / "a/b/kept").stat(), (target / "a/edited").stat()
    while (target / "a/edited").stat().st_ctime_ns == edited.st_ctime_ns:
        (target / "a/edited").write_text("new")
        os.utime(target / "a/edited", ns=(edited.st_atime_ns, edited.st_mtime_ns))
    (target / "c").rename(target / "planted")
    (target / "c").symlink_to(tmp_path)
    mirror.restore(source)
    names = sorted(path.relative_to(target).as_posix() for path in target.rglob("*"))
    assert names == ["a", "a/b", "a/b/kept", "a/edited", "c", "c/gone", "link"]
    assert ((target / "a/edited").read_text(), (target / "a/b/kept").stat().st_ctime_ns) == ("old", kept.st_ctime_ns)


@pytest.mark.parametrize(
    ("argv", "scripts"),
    [
        (["python3", "-u", "./check.py", "calc.py"], ["check.py"]),
        (["sh", "-c", "CI=1 bash tools/a.sh && test -f one.py"], ["tools/a.sh", "test"]),
        (["./run"], ["run"]),
    ],
)
def test_only_what_a_check_runs_counts_as_its_script(argv, scripts):
    assert list(programs_in(" ".join(argv), "")) == scripts


GO_EVENTS = [
    {"Action": "run", "Package": "a", "Test": "TestOne"},
    {"Action": "pass", "Package": "a", "Test": "TestOne"},
    {"Action": "run", "Package": "a", "Test": "TestCrash/case"},
    {"Action": "fail", "Package": "a"},
    {"Action": "fail", "Package": "b"},
]
CARGO_TEXT = """     Running unittests src/lib.rs (target/debug/deps/a-0f)
test timed ... bench: 5 ns/iter
test one ... ok
test two ... printed by a child
FAILED
test off ... ignored, slow

test result: FAILED.
     Running tests/b.rs (target/debug/deps/b-0f)
error: test failed
"""


@pytest.mark.parametrize(
    ("runner", "report", "outcomes"),
    [
        (go.RUNNER, "\n".join(map(json.dumps, GO_EVENTS)), {"a.TestOne": "passed", "a.TestCrash/case": "failed", "b": "unloaded"}),
        (cargo.RUNNER, CARGO_TEXT, {"a src/lib.rs one": "passed", "a src/lib.rs two": "failed", "a src/lib.rs off": "skipped", "b tests/b.rs": "unloaded"}),
    ],
    ids=["go", "cargo"],
)  # fmt: skip
def test_a_crash_is_never_read_as_a_pass(runner, report, outcomes):
    assert {test.id: test.outcome for test in runner.read(report.encode())} == outcomes


def test_an_old_jests_odd_title_and_colours_are_read():
    case = {"ancestorTitles": [["x"]], "title": 5, "status": "failed", "failureMessages": ["\x1b[31mWrong\x1b[39m"]}
    report = {"testResults": [{"name": "/workspace/a.js", "status": "failed", "assertionResults": [case]}]}
    (test,) = javascript.JEST.read(json.dumps(report).encode())
    assert (test.id, test.message) == ("a.js > ['x'] > 5", "Wrong")
