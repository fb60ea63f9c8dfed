"""Banks as people write them."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.story import BANK, INDEX, STATUS, TABLE, milestone_section
from tabilet.controller.bank.dependencies import Dependencies
from tabilet.controller.bank.memory_bank import FILE_BYTES, Bank
from tabilet.controller.bank.retirement import retire
from tabilet.controller.bank.status_file import STATES, StatusFile


def bank_of(files):
    return Bank({path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()})


def status(name, *rows):
    lines = "".join(f"| {item} | `[{marker}]` | {notes} |\n" for item, marker, notes in rows)
    return {f"{BANK}/status-{name}.md": f"# {name}\n\n{TABLE}{lines}"}


def ready(bank):
    return [f"{m.id}/{row.item}" for m in bank.milestones.values() for row in Dependencies(bank).ready_rows(m)]


READABLE = {
    "no outer pipes": "Task | Status\n--- | :-:\nA | `[ ]`",
    "no header": "| A | `[ ]` |",
    "blank line inside the table": f"{TABLE}\n| A | `[ ]` | |",
    "state in the third column": "| Item | Owner | **State** |\n|-|-|-|\n| A | me | [ ] |",
    "words after the marker": f"{TABLE}| A | **`[ ]`** pending | |",
    "escaped by a formatter": f"{TABLE}| A | \\[ \\] | |",
    "non-breaking spaces": f"{TABLE}|\u00a0A\u00a0|\u00a0`[\u00a0]`\u00a0| |",
    "carriage returns alone": f"{TABLE}| A | `[ ]` | |\n".replace("\n", "\r"),
    "indented in a list": "- Tasks\n\n    | Item | State |\n    |---|---|\n    | A | `[ ]` |",
    "legend": f"| Marker | Meaning |\n|---|---|\n| `[+]` | done |\n\n{TABLE}| A | `[ ]` | |",
    "legend by name": f"| Meaning | State |\n|---|---|\n| done | `[+]` |\n\n{TABLE}| A | `[ ]` | |",
    "findings": f"| Finding | Status |\n|---|---|\n| Slow | `[+]` |\n\n{TABLE}| A | `[ ]` | |",
    "comments": f"<!--\n| B | `[ ]` |\n-->\n{TABLE}<!-- | C | `[ ]` | -->\n| A | `[ ]` | Strip `<!--` and <!-- too |",
    "a longer fence": f"~~~~\n~~~\n| B | `[ ]` |\n~~~\n~~~~\n{TABLE}| A | `[ ]` | ```x``` |",
    "marker first": "| Status | Description |\n|-|-|\n| `[ ]` | A |\n\nKey:\n\n| Status | Description |\n|-|-|\n| `[+]` | Done. |",
    "a findings column": "| ID | State | Work | Findings |\n|-|-|-|-|\n| A | `[ ]` | | |",
    "a marker column": "| Step | Marker | Disposition |\n|-|-|-|\n| A | [] | |",
    "a link is no marker": f"| Doc | Link |\n|---|---|\n| Spec | [1](spec.md) |\n\n{TABLE}| A | `[ ]` | |",
}


@pytest.mark.parametrize("name", READABLE)
def test_each_form_gives_the_one_pending_row(name):
    file = StatusFile("f", READABLE[name])
    assert ([(row.item, row.state) for row in file.rows], file.problems) == ([("A", "pending")], [])


AMBIGUOUS = {
    f"{TABLE}| A | `[x]` | |": "3: `[x]` could mean done or cancelled",
    f"{TABLE}| A | `[?]` | |": "3: `[?]` is not a marker",
    f"{TABLE}| A | done | |": "3: this row has no marker",
    "| Step | State |\n|-|-|\n\n| A | pending |": "4: this row has no marker",
    f"{TABLE}| a | b | `[ ]` | |": "3: the marker is not in the state column",
    f"{TABLE}| | `[ ]` | |": "3: this row has no item",
    f"{TABLE}| A | `[ ]` | |\n| `A` | `[+]` | |": "3: the item 'A' is used twice",
    f"# M\n```\n{TABLE}| A | `[ ]` | |": "2: this code fence or comment never closes",
    f"```markdown\n{TABLE}| A | `[ ]` | |\n```\n": "1: the whole file is inside a code fence",
    "# M\n\n- [ ] A\n": "3: tasks in a list are not rows",
    f"{TABLE}| é | `[ ]` | |".encode("cp1252"): "3: not UTF-8",
    f"{TABLE}| A | `[ ]` | |".encode("utf-16"): "1: holds NUL bytes",
    "\ufeff\r\n": "1: the file is empty",
    b"#" * (FILE_BYTES + 1): "1: over the limit",
}


@pytest.mark.parametrize(("text", "problem"), AMBIGUOUS.items(), ids=list(AMBIGUOUS.values()))
def test_what_is_ambiguous_is_reported_with_its_line_and_blocks_only_its_milestone(text, problem):
    bank = bank_of({STATUS: text} | status("M02", ("B", " ", "")))
    assert [str(found)[: len(STATUS) + 1 + len(problem)] for found in bank.problems] == [f"{STATUS}:{problem}"]
    assert ready(bank) == ["M02/B"]


words = st.text("abc é表*_-.", min_size=1, max_size=8).map(lambda text: f"w{text}w")
cells = st.lists(st.one_of(words, st.just("`a \\| b`")), min_size=1, max_size=3).map(" ".join)


@st.composite
def status_files(draw):
    end, pad = draw(st.sampled_from(["\n", "\r\n", "\r"])), draw(st.sampled_from(["", " ", "  ", "\t"]))
    edge, tick = draw(st.sampled_from(["|", ""])), draw(st.sampled_from(["`", ""]))
    rows = draw(st.lists(st.tuples(cells, st.sampled_from(list(STATES)), cells), min_size=1, max_size=5))
    lines = [
        ("Item", "State", "Notes"),
        ("---",) * 3,
        *((item, f"{tick}[{m}]{tick}", notes) for item, m, notes in rows),
    ]
    table = [edge + "|".join(pad + cell + pad for cell in line) + edge for line in lines]
    head = draw(st.sampled_from([[], ["# Title"], ["# Title", "", "**Review gate.** As usual.", ""]]))
    text = draw(st.sampled_from(["", "\ufeff"])) + end.join(head + table) + draw(st.sampled_from(["", end, end * 3]))
    return text, [(item, STATES[marker]) for item, marker, _ in rows]


@given(status_files(), st.data())
def test_every_row_is_read_and_a_marker_edit_changes_one_character(written, data):
    text, rows = written
    file = StatusFile("f", text)
    assert [(row.item, row.state) for row in file.rows] == rows
    row = data.draw(st.sampled_from(file.rows))
    edited = file.with_state(row, "completed")
    assert [new for old, new in zip(text, edited, strict=True) if old != new] == ["+"] * (row.state != "completed")


@given(status_files(), st.text(max_size=40))
def test_no_text_in_a_gate_or_a_reason_disturbs_the_file(written, hostile):
    text, rows = written
    findings = [{"finding": hostile + "<!-- | `[ ]` |\n```"}]
    once = StatusFile("f", StatusFile("f", text).with_gate("active", 1, findings))
    twice = StatusFile("f", once.with_gate("passed", 2, []))
    assert (once.gate.state, once.gate.iterations, json.loads(once.gate.findings)) == ("active", 1, findings)
    assert (twice.gate.state, twice.text.count("**Review iterations.**")) == ("passed", 1)
    assert [
        line
        for line in re.split("[\r\n\ufeff]", twice.text)
        if line and not re.match(r"\*\*Review \w+\.\*\* [p2[]", line)
    ] == [line for line in re.split("[\r\n\ufeff]", text) if line]
    blocked = StatusFile("f", once.with_state(once.rows[0], "blocked", hostile + " | <!--"))
    assert [(row.item, row.state) for row in blocked.rows] == [(rows[0][0], "blocked"), *rows[1:]]


def test_rows_wait_for_rows_by_item_label_or_milestone():
    first = status("M01", ("T1 Parse, then print", "+", ""), ("T10", " ", ""), ("Drop it", "X", ""))
    second = status(
        "M02",
        ("a", " ", "depends on: M01/T1. Then more"),
        ("b", " ", "Blocked by: `M01/T10`"),
        ("c", " ", "depends on: M01/T1 Parse, then print and a"),
        ("d", " ", "depends on: M01/Drop it"),
        ("e", " ", "depends on: none"),
        ("f", " ", "depends on: M01"),
        ("g", " ", "depends on: T99"),
        ("h", " ", "depends on: M01/T1; M01/T10"),
        ("i", " ", "depends on: M01/T1. Blocked by: b"),
        ("j", " ", "depends on: M01/T1; keep it short"),
    )
    bank = bank_of(first | second)
    assert ready(bank) == ["M01/T10", "M02/a", "M02/e", "M02/j"]
    assert [problem.message for problem in Dependencies(bank).problems()] == [
        "M02/g depends on 'T99', which is no row or milestone"
    ]


def test_priority_ranges_history_and_cancellation_decide_what_is_ready():
    index = "| ID | Depends on |\n|---|---|\n| Z09 | L01-L03 |\n| M03 | C01 |\n| M02 | |\n" + milestone_section(
        "M04", "Depends on: H01"
    )
    files = {INDEX: index, "tabilet/docs/history/status-L01.md": "**Outcome.** completed"}
    files["tabilet/docs/history/index.md"] = (
        "| Milestone | Outcome |\n|---|---|\n| L03 | Completed |\n| H01 | cancelled |\n"
    )
    for name in ("Z09", "M02", "M03", "M04"):
        files |= status(name, ("a", " ", ""))
    files |= status("C01", ("a", "X", ""))
    assert ready(bank_of(files | status("L02", ("a", "+", "")))) == ["Z09/a", "M02/a"]
    assert ready(bank_of(files | status("L02", ("a", "~", "")))) == ["M02/a", "L02/a"]


NEEDS_OF_M03 = {
    "**Depends on.** M01,\nM02.\n**Scope.** Like M04.": ["M01", "M02"],
    "**Goal.** Like M04. **Depends on.** M02. Then M04 can start.": ["M02"],
    "### Depends on\n\n- M01\n- [M02](status-M04.md)\n\nLike M04.": ["M01", "M02"],
    "Depends on: M01 (M02 may run in parallel)": ["M01"],
    "**Depends on.** No dependency on M02.": [],
    "| Order | Milestone ID | Depends on |\n|-|-|-|\n| 1 | M03 | M01 |": ["M01"],
    "| Milestone | ID | Depends on |\n|-|-|-|\n| Numbers | M03 | M01 |": ["M01"],
}


@pytest.mark.parametrize("said", NEEDS_OF_M03)
def test_a_milestones_dependencies_as_people_write_them(said):
    bank = bank_of({INDEX: said if said[0] == "|" else f"## M03 - Three\n\n{said}\n"} | status("M03", ("a", " ", "")))
    assert [str(need) for need in Dependencies(bank).of_milestone(bank.milestones["M03"])] == NEEDS_OF_M03[said]


def test_an_ambiguous_row_keeps_its_milestone_open_but_stops_no_other_row():
    milestone = (bank := bank_of(status("M01", ("a", "x", ""), ("b", " ", "")))).milestones["M01"]
    assert ready(bank) == ["M01/b"]
    assert not bank_of({STATUS: milestone.file.with_state(milestone.rows[0], "completed")}).milestones["M01"].closable


def test_a_blocks_reason_stays_out_of_the_dependency_column():
    file = StatusFile(STATUS, "| Item | State | Depends on |\n|-|-|-|\n| a | `[ ]` | - |")
    blocked = StatusFile(STATUS, file.with_state(file.rows[0], "blocked", "depends on: a library"))
    assert (blocked.rows[0].text, blocked.rows[0].needs) == (
        "| a | `[!]` (Blocked: depends on: a library) | - |",
        ("-",),
    )


def test_retirement_takes_a_section_with_tables_and_leaves_what_follows():
    tables = "\n| Step | Why |\n|-|-|\n| M01 | a |\n| M02 | b |\n"
    rest = "## Rules\n\n| Row | Owner |\n|-|-|\n| M01/a | me |\n" + milestone_section("M02", tables)
    bank = bank_of(
        {INDEX: milestone_section("M01", tables) + rest} | status("M01", ("a", "+", "")) | status("M02", ("b", " ", ""))
    )
    left = retire(bank, "M01", date="2027-01-01", evidence="f", verification="", consolidated=[])[INDEX].decode()
    assert left == "\nRetired milestones are in the [history index](../docs/history/index.md).\n\n" + rest


def test_a_cycle_is_named():
    bank = bank_of(status("M01", ("a", " ", "depends on: b"), ("b", " ", "depends on: a"), ("c", " ", "")))
    assert [problem.message for problem in Dependencies(bank).problems()] == [
        "dependency cycle: M01/a -> M01/b -> M01/a"
    ]
    assert ready(bank) == ["M01/c"]


@pytest.mark.parametrize(("kind", "finished"), [("amend", False), ("option", True)])
def test_only_an_open_amend_keeps_its_parent_open(kind, finished):
    bank = bank_of(
        status("M01", ("a", "+", "")) | {f"{BANK}/{kind}-M01-01.md": f"Parent: M01\n\n{TABLE}| b | `[ ]` | |"}
    )
    assert (bank.milestones["M01"].finished, ready(bank)) == (finished, ["M01/b"])


def test_retirement_keeps_both_sources_whole_and_links_the_history_once():
    section = milestone_section("M01", "\n````\n## M02 - Withdrawn\n````\n")
    index = (
        "# Milestones\n\n| Milestone | Summary |\n|---|---|\n| M01 | a |\n| M02 | b |\n"
        + section
        + milestone_section("M02")
    )
    files = bank_of(
        {INDEX: index.replace("\n", "\r\n")} | status("M01", ("a", "+", "")) | status("M02", ("b", "+", ""))
    ).files
    original = files[STATUS].decode()
    for name in ("M01", "M02"):
        changes = retire(Bank(files), name, date="2027-01-01", evidence="f" * 40, verification="ok", consolidated=[])
        files = {path: data for path, data in (files | changes).items() if data is not None}
    record, left = files["tabilet/docs/history/status-M01.md"].decode(), files[INDEX].decode()
    assert record.startswith("# Retired milestone M01 - Numbers M01\n\n**Milestone.** M01\n**Outcome.** completed\n")
    assert "`````markdown\n" + section.lstrip().replace("\n", "\r\n") in record
    assert f"```markdown\n{original}```" in record
    assert (left.count("../docs/history/index.md"), "M0" in left, left.count("\n") == left.count("\r\n")) == (
        1,
        False,
        True,
    )
    assert (
        files["tabilet/docs/history/index.md"]
        .decode()
        .endswith(
            "[M01](status-M01.md) | Numbers M01 |\n| M02 | completed | 2027-01-01 | [M02](status-M02.md) | Numbers M02 |\n"
        )
    )
    assert (Bank(files).retired, Bank(files).problems) == ({"M01": "completed", "M02": "completed"}, [])


def test_a_blank_history_index_does_not_stop_a_retirement():
    index = "tabilet/docs/history/index.md"
    bank = bank_of(status("M01", ("A", "+", "")) | {index: "\n"})
    files = retire(bank, "M01", date="2027-01-01", evidence="0" * 40, verification="Checked.", consolidated=[])
    assert b"| M01 | completed |" in files[index]
