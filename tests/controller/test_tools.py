import functools
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.workspace import use, workspace_of
from tabilet.controller.agent.tools import reading
from tabilet.controller.agent.tools.toolbox import Toolbox
from tabilet.controller.agent.tools.writing import FileWriter, run_tool
from tabilet.controller.editing import edited
from tabilet.controller.scope import Scope, sensitive_reach
from tabilet.controller.text import visible
from tabilet.globs import matches

SOURCES = {
    "a.py": "class Shape:\n    def area(self):\n        local = 'area'  # area\n        return local\n\nShape().area()\n",
    "a.ts": "interface Shape { size: number }\nexport const area = (s: Shape) => s.size;\narea({ size: 1 });\n",
    "a.js": "class Shape {\n  area() { return 1; }\n}\nnew Shape().area();\n",
    "a.go": "package a\n\ntype Shape struct{}\n\nfunc (s Shape) area() int { return 1 }\n\nvar n = Shape{}.area()\n",
    "a.rs": "struct Shape;\nimpl Shape {\n    fn area(&self) {}\n}\nfn main() { Shape.area() }\n",
    "A.java": "class Shape {\n  int area() { return 1; }\n  int twice() { return area() * 2; }\n}\n",
    "a.c": "struct Shape { int n; };\nstatic int *area(struct Shape s) { return 0; }\nvoid f(struct Shape s) { area(s); }\n",
    "a.rb": "class Shape\n  def area; end\nend\nShape.new.area\n",
}


@pytest.fixture
def tool(image, at_home):
    at_home.commit(SOURCES | {"dos.txt": b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9\r\n", "image.bin": b"\0\1VALUE"})
    (at_home.home / "secret").write_text("private words")
    with workspace_of(at_home) as workspace:
        writer = FileWriter(workspace, Scope(["*.txt", "link*", "dir/**"], lambda _: False))
        tools = [*reading.reading_tools(workspace), *writer.tools()]
        bound = functools.partial(use, Toolbox([*tools, run_tool(workspace, lambda: 30)], []))
        bound.root, bound.workspace, bound.secret = workspace.objects.root, workspace, at_home.home / "secret"
        yield bound


def test_a_path_that_cannot_exist_is_the_models_fault(tool):
    calls = {"search": {"pattern": "a"}, "write_file": {"content": ""}, "restore_file": {}, "list_files": {}}
    for name, more in calls.items():
        for path in ("dir/" + "é" * 200, "dir/" * 2000 + "a", "dir/a\0"):
            assert tool(name, path=path, **more).startswith("Error: "), (name, path)


def test_a_named_file_is_searched_whatever_git_thinks_of_it(tool):
    tool("run", command="mkdir out; echo needle | tee out/log.txt > a.lock; echo '*.lock -diff' > .gitattributes")
    assert [tool("search", pattern="needle", path=path) for path in ("out/log.txt", "a.lock", "image.bin")] == [
        "out/log.txt:1:needle",
        "a.lock:1:needle",
        "image.bin is a binary file of 7 bytes.",
    ]


def test_edits_keep_line_ends_the_mark_the_mode_and_foreign_bytes(tool):
    (tool.root / "dos.txt").chmod(0o755)
    assert tool("edit_file", path="/workspace/dos.txt", old="one\ntwo", new="1\n1.5\n2") == "Edited dos.txt."
    assert (tool.root / "dos.txt").read_bytes() == b"\xef\xbb\xbf1\r\n1.5\r\n2\r\ncaf\xe9\r\n"
    assert "not UTF-8" in tool("read_file", path="dos.txt").splitlines()[0]
    for refused in (
        tool("write_file", path="dos.txt", content="new\n"),
        tool("edit_file", path="dos.txt", old="2", new="é"),
    ):
        assert "plain ASCII" in refused
    (tool.root / "dos.txt").write_bytes(b"\xef\xbb\xbfold\r\n")
    tool("write_file", path="dos.txt", content="new\n")
    assert ((tool.root / "dos.txt").read_bytes(), (tool.root / "dos.txt").stat().st_mode & 0o777) == (
        b"\xef\xbb\xbfnew\r\n",
        0o755,
    )
    tool("restore_file", path="dos.txt")
    assert (tool.root / "dos.txt").read_bytes().endswith(b"caf\xe9\r\n")


def test_a_failed_edit_says_where_to_look(tool):
    tool("write_file", path="n.txt", content="aaa\ndef total(rows):\n    return sum(rows)\n")
    assert "2\tdef total(rows):" in tool("edit_file", path="n.txt", old="def total(row):\n  return sum(row)", new="")
    assert "at lines 2, 3" in tool("edit_file", path="n.txt", old="rows", new="")
    assert "more than once" in tool("edit_file", path="n.txt", old="aa", new="")
    assert "You may change only: *.txt" in tool("write_file", path="zero.py", content="")


@given(st.lists(st.text("ab \t", max_size=4), max_size=4), st.sampled_from(["\n", "\r\n"]))
def test_an_edit_changes_only_what_it_names(lines, end):
    around = "".join(line + end for line in lines)
    assert edited(f"{around}X{end}Y{around}".encode(), "X\nY", "\\1\nZ", "f") == f"{around}\\1{end}Z{around}".encode()


def test_file_tools_follow_no_link_out_and_never_touch_git(tool):
    folder = tool.secret.parent
    tool(
        "run",
        command=f"ln -s {tool.secret} link; ln -s {folder} dir; ln -s zero.py link2; rm -r tabilet; ln -s {folder} tabilet",
    )
    for path in ("link", "dir/secret", str(tool.secret), "../../secret", ".git/config", "dir/new", "a\0b"):
        for name, more in (
            ("read_file", {}),
            ("outline", {}),
            ("search", {"pattern": "."}),
            ("write_file", {"content": ""}),
        ):
            assert tool(name, path=path, **more).startswith("Error:"), (name, path)
    assert "Outside your scope: zero.py" in tool("write_file", path="link2", content="")
    assert tool("search", pattern="private") == "No match."
    for path in ("link", "tabilet", "dir/secret"):
        tool("restore_file", path=path)
    assert (tool.secret.read_text(), (tool.root / "tabilet/memory-bank").is_dir()) == ("private words", True)
    os.mkfifo(tool.root / "pipe.txt")
    assert "not a regular file" in tool("read_file", path="pipe.txt")
    assert tool("git_show", revision=f"--output={tool.secret}").startswith("Error:")


def test_reading_pages_skips_ignored_files_and_names_binaries(tool):
    tool("write_file", path="long.txt", content="".join(f"line {n}\n" for n in range(1, 3001)) + "x" * 5000 + "END")
    (tool.root / ".env").write_text("VALUE")
    assert (
        tool("read_file", path="long.txt", offset=7, limit=2)
        == "7\tline 7\n8\tline 8\n[lines 7-8 of 3,001; go on with offset=9]"
    )
    assert len(tool("read_file", path="long.txt")) < 4200
    assert "column=4001" in tool("read_file", path="long.txt", offset=3001)
    assert tool("read_file", path="long.txt", offset=3001, column=4001).endswith("xEND")
    assert "binary" in tool("read_file", path="image.bin")
    assert (
        tool("search", pattern=r"^VALUE|^two$|line 30{3}")
        == "dos.txt:2:two\nlong.txt:3000:line 3000\nzero.py:1:VALUE = 0"
    )
    assert (".env" in tool("list_files"), "long.txt" in tool("list_files")) == (False, True)
    assert tool("list_files", path="tabilet").splitlines()[0] == "tabilet/memory-bank/milestone.md"
    assert "Start" in tool("git_log", path="zero.py")
    assert "+class Shape:" in tool("git_show", path="a.py")


def test_no_pattern_hangs_a_search(tool, monkeypatch):
    monkeypatch.setattr(reading, "SEARCH_SECONDS", 1)
    tool("write_file", path="hard.txt", content=("a" * 5000 + "!b\n") * 500)
    assert "cannot be used" in tool("search", pattern="(a+)+b")
    assert "cannot be used" in tool("search", pattern="(unclosed")


def test_long_output_is_saved_paged_and_searched(tool):
    shown = tool("run", command="seq 100000; exit 4")
    assert re.fullmatch(
        r"1\n2\n.*characters in [\d,]+ lines cut.*\n100000\n\n\[output id: \w+ .*\]\n\[exit 4\]", shown, re.DOTALL
    )
    saved = re.search(r"output id: (\w+)", shown)[1]
    assert tool("read_output", id=saved, pattern="^5432[12]$") == "54321:54321\n54322:54322"
    assert tool("read_output", id=saved, offset=99999) == "99999\t99999\n100000\t100000"
    assert "no saved output" in tool("read_output", id="../journal")
    assert "binary output, 4,000 bytes" in tool("run", command="head -c 4000 /dev/zero")


def test_outlines_and_symbols_in_the_common_languages(tool):
    assert tool("outline", path="a.py") == "1-4 class Shape:\n  2-4 def area(self):"
    definitions, references = tool("find_symbol", name="area").split("References:")
    for path in SOURCES:
        assert (definitions.count(f"\n{path}:"), references.count(f"\n{path}:")) == (1, 1), path
        assert all(name in tool("outline", path=path) for name in ("Shape", "area")), path
    assert "no grammar" in tool("outline", path="dos.txt")


def test_a_large_map_folds_folders_and_accounts_for_every_file():
    paths = ["README.md", "src/main.py", *(f"data/{a}/{b}.json" for a in range(40) for b in range(40))]
    assert reading.file_map(paths, 200).splitlines() == ["README.md", "data/ (1,600 files)", "src/main.py"]


@pytest.mark.parametrize(
    ("glob", "inside", "outside"),
    [
        ("calc.py", "calc.py", "deploy/calc.py"),
        ("*.py", ".hidden.py", "a/b.py"),
        ("src/*", "src/a", "src/a/b"),
        ("src/**", "src/a/b", "src"),
        ("src/", "src/a/b", "srcs/a"),
        ("**/test_*.py", "test_a.py", "a/test_a.pyc"),
        ("a/**/b", "a/x/y/b", "a/x/bb"),
        ("app/[id].tsx", "app/[id].tsx", "app/x.tsx"),
    ],
)
def test_globs_are_anchored_and_only_two_stars_cross_folders(glob, inside, outside):
    assert (matches(glob, inside), matches(glob, outside)) == (True, False)


def test_paths_that_reach_host_run_files_are_marked():
    assert sensitive_reach(["src/*.py", "docs/**"], ["src/a.py", "pyproject.toml"], ["pytest"]) == []
    assert sensitive_reach(["tests/**"], ["tests/unit/conftest.py"], []) == ["build or test configuration"]
    assert sensitive_reach([".github/workflows/new.yml", "web/.envrc"], [], []) == [
        "CI workflows",
        "shell and editor set-up",
    ]
    assert len(sensitive_reach(["**"], [], ["./check.sh"])) == 5


@given(st.text())
def test_no_control_or_bidirectional_character_is_shown_raw(text):
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", visible(f"{text}\x1b\u202e\x9b\r"))
