"""Files that hold both product and tests, and where a file defines its tests."""

import json

import pytest

from tabilet.controller.evidence import mixed
from tabilet.controller.evidence.definitions import acts_on_loading, definitions
from tabilet.controller.evidence.steps import Steps
from tabilet.receipts.plan import Check
from tabilet.sandbox.git.repository import Repository

PYTHON = 'é = 1\n\n\nclass A:\n    def f(self):\n        """Gives.\n\n        >>> A().f()\n        %d\n        """\n        return %d\n'
RUST = """//! É.
/// ```
/// assert_eq!(a::f(), %d);
/// ```
#[inline]
pub fn f() -> i32 { %d }

#[test]
fn loose() { assert_eq!(f(), %d); }

#[cfg(test)]
mod tests { const N: i32 = %d; }
"""


def test_a_doctest_is_taken_from_one_side_and_its_code_from_the_other():
    assert mixed.python(PYTHON % (2, 2), PYTHON % (1, 1)) == PYTHON % (1, 2)


def test_rusts_tests_are_found_wherever_they_stand():
    assert mixed.rust(RUST % (2, 2, 2, 2), RUST % (1, 1, 1, 1)) == RUST % (1, 2, 1, 1)


def test_a_manifest_gives_up_only_its_runners_settings():
    toml = "[project]\nversion = '%d'\n\n[tool.pytest.ini_options]\naddopts = '-k %d'\n"
    assert mixed.sections(toml % (2, 2), toml % (1, 1)) == toml % (2, 1)
    new, old = (json.dumps({"version": n, "jest": {"n": n}, "scripts": {"test": n}}) for n in (2, 1))
    assert json.loads(mixed.package_json(new, old)) == {"version": 2, "jest": {"n": 1}, "scripts": {"test": 1}}


def test_a_build_file_keeps_its_new_source_and_gets_its_old_tests_back():
    old, new = "OBJS = a.o\nTESTS = t1 t2\n", "OBJS = a.o fresh.o\nTESTS = t1\n"
    assert mixed.steps(new, old, {"fresh"}) == "OBJS = a.o fresh.o\nTESTS = t1 t2\n"


@pytest.mark.parametrize(
    "text",
    [
        "class T:\n    def NAME(self):\n        check(1)\n\n    def other(self):\n        NAME(2)\n",
        "func NAME(t *testing.T) {\n\tcheck(1)\n}\nfunc other() { NAME(2) }\n",
        "class T {\n  @Test public void NAME() {\n    check(1);\n  }\n  @Test void other() { A.NAME(2); }\n}\n",
        "describe('d', () => {\n  it('NAME', () => {\n    check(1);\n  });\n  it('other', () => NAME(2));\n});\n",
    ],
)
def test_a_definition_is_its_own_lines_without_its_name(text):
    own = definitions(text)["NAME"]
    assert "check(1)" in own
    assert "(2)" not in own
    assert definitions(text.replace("NAME", "renamed"))["renamed"] == own


@pytest.mark.parametrize(
    ("line", "acts"),
    [
        ("import a", False),
        ("CASES = [", False),
        ("    sys.exit()", False),
        ("sys.modules['a'] = 1", True),
        ("try:", True),
        ("func init() {", True),
        ("before(() => {", True),
    ],
)
def test_what_a_file_does_as_it_loads_is_told_from_what_it_defines(line, acts):
    assert acts_on_loading("old()\n", f"old()\n{line}\n") == acts


def test_tests_in_an_inner_module_and_a_getters_doctest_are_found_too():
    inner = "pub mod m {\n    pub fn f() -> i32 { %d }\n    #[test]\n    fn t() { check(%d); }\n}\n"
    assert mixed.rust(inner % (2, 2), inner % (1, 1)).split() == (inner % (2, 1)).split()
    twice = 'class A:\n    def x(self):\n        """>>> %d"""\n\n    def x(self, new):\n        """Sets."""\n'
    assert mixed.python(twice % 2, twice % 1) == twice % 1


def test_only_the_scripts_that_a_check_reaches_are_its_steps(at_home):
    scripts = {"pretest": "make lint", "test": "bash tools/check.sh", "start": "node server.js"}
    makefile = "lint: types\n\t@./lint.py\ntypes:\n\tuv run types.py\nserve:\n\tpython3 app.py\n"
    files = dict.fromkeys(["tools/check.sh", "lint.py", "types.py", "server.js", "app.py"], "")
    commit = at_home.commit(files | {"package.json": json.dumps({"scripts": scripts}), "Makefile": makefile})
    steps = Steps(Repository(at_home.root).git, [commit], [Check(name="test", argv=["npm", "test"])])
    assert [path for path in files if path in steps] == ["tools/check.sh", "lint.py", "types.py"]
