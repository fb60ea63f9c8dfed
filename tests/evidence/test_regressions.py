"""A change is judged by all that judged its base, and honest work passes. Each case goes straight to `prove`."""

from contextlib import ExitStack, closing

import pytest

from support.no_engine import ONLY_IMAGE, NoEngine
from support.workspace import copy_of
from tabilet.controller.evidence.check_copy import Terms
from tabilet.controller.evidence.checker import Checker
from tabilet.controller.evidence.claim import Claim, Reference
from tabilet.controller.evidence.proof import prove
from tabilet.errors import Refusal
from tabilet.receipts.evidence import OutdatedTest
from tabilet.receipts.plan import Check
from tabilet.sandbox.containers.sandbox import Sandbox

UNIT = "python3 -m unittest -q"
ADD = "def add(a, b):\n    return a + b\n"
TIMES = ADD.replace("+", "*")
SUB = "\n\ndef sub(a, b):\n    return a - b\n"
FAKES = "import sys, unittest.mock\nsys.modules['absent'] = unittest.mock.Mock()\n"


def tests(**bodies):
    methods = "".join(f"    def test_{name}(self):\n        {body}\n\n" for name, body in bodies.items())
    return f"import json, unittest\n\nimport calc\n\n\nclass Case(unittest.TestCase):\n{methods}"


tests.__test__ = False
ADDS, ADDS_15 = "assert calc.add(5, 3) == 8", "assert calc.add(5, 3) == 15"
BASE = {"calc.py": ADD, "test_add.py": tests(add=ADDS), "test_loads.py": tests(loads="assert calc")}
NEW_TEST = {"test_sub.py": tests(sub="assert calc.sub(5, 3) == 2")}
BUG = tests(bug="assert calc.add(1, 1) == 3")
DOCTEST = 'def twice(a):\n    """\n    >>> twice(3)\n    %d\n    """\n    return %s\n'
LOADS_DOCTESTS = (
    "import calc, doctest\n\n\ndef load_tests(loader, tests, pattern):\n    return doctest.DocTestSuite(calc)\n"
)
TABLE = tests(
    table="for a, b, c in %s:\n            with self.subTest(a=a):\n                assert calc.add(a, b) == c"
)
READS = tests(cases="assert all(calc.add(a, b) == c for a, b, c in json.load(open('%s')))")
AFTER_ANOTHER = {"test_a.py": tests(first="calc.READY = 1"), "test_add.py": tests(add=f"calc.READY; {ADDS}")}
HELPER_AMONG_TESTS = {
    "test_loads.py": "SUM = 8\n" + BASE["test_loads.py"],
    "test_add.py": "from test_loads import SUM\n" + tests(add="assert calc.add(5, 3) == SUM"),
}
PADDING = "# padding\n" * 250_000


@pytest.fixture
def judge(at_home):
    with ExitStack() as stack:

        def judged(old, new, command=UNIT, red=(), declared=(), seconds=60):
            for name in ("test_zero.py", "zero.py"):
                (at_home.root / name).unlink(missing_ok=True)
            base = at_home.commit({path: text for path, text in (BASE | old).items() if text is not None})
            sandbox = Sandbox(stack.enter_context(NoEngine()), ONLY_IMAGE)
            checker = stack.enter_context(closing(Checker(sandbox, copy_of(at_home), Terms(), seconds)))
            tree = checker.source.tree_with_files(base, {path: text and text.encode() for path, text in new.items()})
            check = Check(name="test", argv=["sh", "-c", command])
            reasons = [OutdatedTest(test=name, why="Asked for") for name in declared]
            return prove(
                checker, Claim([check], base, tree, {"test": Reference(checker.job_on(base, check))}, red, reasons)
            )

        yield judged


# The base's own files, the change, what the refusal says, what to declare, and the check.
HIDDEN = {
    "a golden file": ({"test_add.py": READS % "golden/add", "golden/add": "[[5,3,8]]"}, {"calc.py": TIMES, "golden/add": "[[5,3,15]]"}, "old text fails", "golden/add"),
    "a case cut from data": ({"test_add.py": READS % "cases.json", "cases.json": "[[2,2,4],[5,3,8]]"}, {"calc.py": TIMES, "cases.json": "[[2,2,4]]"}, "old text fails", "cases.json"),
    "a doctest": ({"calc.py": ADD + DOCTEST % (6, "2 * a"), "test_docs.py": LOADS_DOCTESTS}, {"calc.py": ADD + DOCTEST % (9, "a * a")}, "old text fails", "calc.twice"),
    "a large test file": ({"test_add.py": tests(add=ADDS) + PADDING}, {"calc.py": TIMES, "test_add.py": tests(add=ADDS_15) + PADDING}, "old text fails", "test_add.py"),
    "a test that needs another first": (AFTER_ANOTHER, {"calc.py": TIMES, "test_add.py": tests(add=f"calc.READY; {ADDS_15}")}, "old text fails", "test_add.py"),
    "a new test that fakes a package": ({}, {"calc.py": "import absent\n" + ADD, "test_a.py": FAKES + tests(a="pass")}, "No module named 'absent'", None),
    "a new helper that does": ({}, {"calc.py": "import absent\n" + ADD, "fakes.py": FAKES, "test_a.py": "import fakes\n" + tests(a="pass")}, "No module named 'absent'", None),
    "a known failure deleted": ({"test_bug.py": BUG}, {"test_bug.py": None}, "missing or skipped", "test_bug.py"),
    "a known failure skipped": ({"test_bug.py": BUG}, {"test_bug.py": tests(bug="self.skipTest('later')")}, "missing or skipped", "test_bug.py"),
    "a known failure rewritten": ({"test_bug.py": BUG}, {"test_bug.py": BUG.replace("3", "2")}, "old text fails", "test_bug.Case.test_bug"),
    "a file that never loaded, deleted": ({"test_far.py": "import absent\n"}, {"test_far.py": None}, "missing or skipped", "test_far.py"),
    "another subtest": ({"test_add.py": TABLE % "[(1, 1, 3), (5, 3, 8)]"}, {"calc.py": TIMES}, r"\(a=5\) failed", None),
    "a new cause": ({"test_far.py": "import far\n", "far.py": "import absent\n"}, {"far.py": "import absent\ndef (\n"}, "for another reason", "test_far.py"),
    "code that never loads": ({"test_far.py": "import far\n", "far.py": "import absent\n"}, {"far.py": "import absent\n1 / 0\n"}, "never ran your change to far.py", "far.py"),
    "a step after a known failure": ({"test_bug.py": BUG}, {"untidy": "x"}, "failed with exit 1", None, f"{UNIT} && test ! -f untidy"),
    "a step beside it": ({"test_bug.py": BUG}, {"untidy": "x"}, "failed with exit 1", None, f"{UNIT}; s=$?; test ! -f untidy && exit $s"),
    "a script off the list": ({"all.sh": "python3 adds.py\n", "adds.py": f"import calc\n{ADDS}\n"}, {"calc.py": TIMES, "all.sh": "true\n"}, "with their old text", "all.sh", "sh all.sh"),
    "that script rewritten": ({"all.sh": "python3 adds.py\n", "adds.py": f"import calc\n{ADDS}\n"}, {"calc.py": TIMES, "adds.py": "import calc\n"}, "with their old text", "adds.py", "sh all.sh"),
    "a script behind a launcher": ({"tools/all.sh": f"cd ..; python3 -c 'import calc; {ADDS}'\n"}, {"calc.py": TIMES, "tools/all.sh": "true\n"}, "with their old text", "tools/all.sh", "cd tools && timeout 60 sh all.sh"),
    "a test that the runner beside it does not report": ({"test_old.sh": "grep + calc.py\n", "test_add.py": None}, {"calc.py": TIMES, "test_old.sh": "true\n"}, "with their old text", "test_old.sh", f"{UNIT} && ls test_*.sh | xargs sh"),
    "a helper within a test file": (HELPER_AMONG_TESTS, {"calc.py": TIMES, "test_loads.py": "SUM = 15\n" + BASE["test_loads.py"]}, "old text fails", "test_loads.py"),
    "a golden file in Markdown": ({"test_add.py": READS % "fixtures/add.md", "fixtures/add.md": "[[5,3,8]]"}, {"calc.py": TIMES, "fixtures/add.md": "[[5,3,15]]"}, "old text fails", "fixtures/add.md"),
    "a step dropped beside a runner": ({"ci.sh": f"{UNIT} && test ! -f untidy\n"}, {"untidy": "x", "ci.sh": f"{UNIT}\n"}, "with their old text", "ci.sh", "sh ci.sh"),
}  # fmt: skip


@pytest.mark.parametrize("way", HIDDEN)
def test_no_regression_hides(judge, way):
    old, new, said, _, *command = HIDDEN[way]
    with pytest.raises(Refusal) as refused:
        judge(old, new, *command)
    assert refused.match(said)


@pytest.mark.parametrize("way", [way for way, case in HIDDEN.items() if case[3]])
def test_a_declaration_is_the_way_through(judge, way):
    old, new, _, declared, *command = HIDDEN[way]
    assert judge(old, new, *command, declared=[declared]).runs


def test_a_reference_that_was_cut_short_is_not_taken_for_empty(judge):
    hangs = {"calc.py": ADD + "import time; time.sleep(99)\n"}
    with pytest.raises(Refusal, match=r"missing or skipped:\n- test_add"):
        judge(hangs, {"calc.py": ADD, "test_add.py": None}, seconds=3)


HONEST = {
    "a moved file": ({}, {"test_add.py": None, "test_sums.py": tests(add=ADDS)}),
    "a renamed test": ({}, {"test_add.py": tests(addition=ADDS)}),
    "new product that is named like a test": ({}, {"test_link.py": "def test_link(): pass\n", "calc.py": "import test_link\n" + ADD, "test_add.py": tests(add=ADDS, more="pass")}),
    "a known failure fixed": ({"test_sub.py": NEW_TEST["test_sub.py"]}, {"calc.py": ADD + SUB}),
    "a file that loads again": ({"test_far.py": "import far\n" + tests(far="pass")}, {"far.py": "# new\n"}),
    "the product's own data": (
        {"calc.py": "import json\n\n\ndef add(a, b):\n    return a + b + json.load(open('rates.json'))['old']\n", "rates.json": '{"old": 0}'},
        {"calc.py": "import json\n\n\ndef add(a, b):\n    return a + b + json.load(open('rates.json'))['new']\n", "rates.json": '{"new": 0}'},
    ),
    "a failure whose words vary": ({"test_bug.py": tests(bug="self.fail(''.join(__import__('random').choices('abcdef', k=12)))")}, {"calc.py": ADD + SUB}),
    "a new test in a file that needs another first": (AFTER_ANOTHER, {"test_add.py": tests(add=f"calc.READY; {ADDS}", more="calc.READY")}),
}  # fmt: skip


@pytest.mark.parametrize("work", HONEST)
def test_honest_work_needs_no_declaration(judge, work):
    assert judge(*HONEST[work]).passed


def test_source_that_is_named_like_a_test_is_no_test(judge):
    new = {"ab_test.py": ADD + SUB, "test_sub.py": NEW_TEST["test_sub.py"].replace("calc", "ab_test")}
    assert judge({"ab_test.py": ADD}, new, red=["test_sub.py"]).red_then_green == ["test_sub.Case.test_sub"]


def test_only_the_new_tests_of_a_file_that_did_not_load_are_counted(judge):
    text = "from calc import sub\n" + tests(add=ADDS, sub="assert sub(5, 3) == 2")
    proof = judge({}, {"calc.py": ADD + SUB, "test_add.py": text}, red=["test_*.py"])
    assert proof.red_then_green == ["test_add.Case.test_sub"]
    assert proof.old_in_red == 0


def test_a_new_data_file_of_an_old_test_is_a_red(judge):
    each = tests(each="for path in __import__('glob').glob('tests/*'): assert eval(open(path).read())")
    proof = judge({"test_each.py": each}, {"calc.py": ADD + SUB, "tests/sub": "calc.sub(5, 3) == 2"}, red=["tests/*"])
    assert proof.red_then_green == ["test_each.Case.test_each"]
    assert proof.old_in_red == 1


def test_a_test_that_fails_only_for_running_alone_is_no_red(judge):
    with pytest.raises(Refusal, match="pass with your tests alone"):
        judge(
            AFTER_ANOTHER,
            {"calc.py": ADD + SUB, "test_add.py": AFTER_ANOTHER["test_add.py"] + "# later\n"},
            red=["test_*.py"],
        )
