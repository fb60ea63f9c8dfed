"""The conformance suite for test runners: each real one, in a container, proves an honest change and catches a false one.

Those marked `toolchains` need large images: run them with `-m toolchains`.
"""

import json
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import pytest

from support.toolchains import POM, image_with
from support.workspace import copy_of
from tabilet.controller.evidence import proof
from tabilet.controller.evidence.check_copy import Terms
from tabilet.controller.evidence.checker import Checker, Job
from tabilet.controller.evidence.claim import CheckFailed, Claim, Reference
from tabilet.receipts.plan import Check
from tabilet.sandbox.containers.engine import Engine
from tabilet.sandbox.containers.sandbox import Sandbox


@dataclass
class Sample:
    """A project in one language. In the templates, NAME is a function's or test's name, and N its number."""

    image: str
    command: str
    source: tuple[str, str, str]  # its path, its frame, and a function that returns a number
    tests: tuple[str, str, str]  # likewise, and a test that expects one
    skipped: str
    files: dict = field(default_factory=dict)
    caches: tuple = ()

    def code(self, **values):
        path, frame, function = self.source
        return {
            path: frame.replace(
                "BODY", "".join(function.replace("NAME", n).replace("#N", str(v)) for n, v in values.items())
            )
        }

    def test_file(self, group, more="", **expected):
        path, frame, test = (part.replace("GROUP", group) for part in self.tests)
        tests = "".join(test.replace("NAME", name).replace("#N", str(value)) for name, value in expected.items())
        return {path: frame.replace("BODY", tests + more)}


PYTHON = ("lib.py", "BODY", "def NAME():\n    return #N\n")
PYTEST = (
    "tests/test_GROUP.py",
    "import lib, pytest\nBODY",
    "@pytest.mark.parametrize('n', [#N])\ndef test_NAME(n):\n    assert lib.NAME() == n\n",
)
CASE = "    def test_NAME(self):\n        with self.subTest():\n            self.assertEqual(lib.NAME(), #N)\n"
UNITTEST = ("test_GROUP.py", "import lib, unittest\nclass Case(unittest.TestCase):\nBODY", CASE)
SKIP_CASE = "    @unittest.skip('no')\n    def test_off(self): pass\n"
XFAIL = "@pytest.mark.xfail\ndef test_off():\n    assert 0\n"
SCRIPT = ("lib.cjs", "BODY", "exports.NAME = () => #N;\n")
MOCHA = "describe('group', () => { it('NAME', () => require('assert').equal(require('../lib.cjs').NAME(), #N)); });\n"
JS_TESTS, SKIP_JS = ("test/GROUP.test.js", "BODY", MOCHA), "it.skip('off', () => {});\n"
AVA = (
    JS_TESTS[0],
    "const test = require('ava');\nBODY",
    "test('NAME', (t) => t.is(require('../lib.cjs').NAME(), #N));\n",
)
SKIP_AVA = "test.failing('off', (t) => t.fail());\n"
JAVA = ("src/main/java/Lib.java", "public class Lib {\nBODY}\n", "  static int NAME() { return #N; }\n")
JUNIT = (
    "src/test/java/GROUPTest.java",
    "import org.junit.*;\npublic class GROUPTest {\nBODY}\n",
    "  @Test public void NAME() { Assert.assertEquals(#N, Lib.NAME()); }\n",
)
SKIP_JAVA = "  @Ignore @Test public void off() {}\n"
CMAKE = "cmake_minimum_required(VERSION 3.21)\nproject(a NONE)\nenable_testing()\nfile(GLOB all tests/*.cmake)\nforeach(one ${all})\n  include(${one})\nendforeach()\n"


def scripts(test):
    return {"package.json": json.dumps({"scripts": {"test": test}})}


def ava(version, *, behind_npm):
    modules = f"/ava/{version}/node_modules"
    command = f"env NODE_PATH={modules} {modules}/.bin/ava --fail-fast --serial"
    return Sample("ava", "npm test" if behind_npm else command, SCRIPT, AVA, SKIP_AVA, scripts(command))


SAMPLES = {
    "pytest": Sample("scripts", "python3 -m pytest -x", PYTHON, PYTEST, XFAIL),
    "pytest with xdist behind make": Sample(
        "scripts", "make test", PYTHON, PYTEST, XFAIL, {"Makefile": "test:\n\tPYTHONPATH=. pytest -n 2 tests\n"}
    ),
    "unittest": Sample("scripts", "sh -c true;python3\t-m\tunittest\t-f", PYTHON, UNITTEST, SKIP_CASE),
    "django": Sample(
        "scripts",
        "python3 -m django test --settings=site_settings",
        PYTHON,
        UNITTEST,
        SKIP_CASE,
        {"site_settings.py": "SECRET_KEY = 'k'\n"},
    ),
    "jest": Sample(
        "scripts",
        "npm test",
        SCRIPT,
        JS_TESTS,
        SKIP_JS,
        scripts("NODE_OPTIONS=--no-warnings jest --bail 1 --maxWorkers 1"),
    ),
    "mocha": Sample("scripts", "mocha --bail --reporter dot", SCRIPT, JS_TESTS, SKIP_JS),
    "mocha under nyc 14": Sample(
        "old", "npm test", SCRIPT, JS_TESTS, SKIP_JS, scripts("nyc --silent --temp-dir /tmp/nyc mocha")
    ),
    "pytest 7": Sample("old", "python3 -m pytest", PYTHON, PYTEST, XFAIL),
    "vitest": Sample("scripts", "vitest --globals --bail 1 --no-file-parallelism", SCRIPT, JS_TESTS, SKIP_JS),
    "node": Sample(
        "scripts",
        "node --test",
        SCRIPT,
        (JS_TESTS[0], "const { describe, it } = require('node:test');\nBODY", MOCHA),
        SKIP_JS,
    ),
    "ava 3": ava(3, behind_npm=False),
    "ava 4": ava(4, behind_npm=True),
    "ava 5": ava(5, behind_npm=False),
    "ava 6": ava(6, behind_npm=True),
    "go": Sample(
        "go",
        "go test ./...",
        ("lib.go", "package lib\nBODY", "func NAME() int { return #N }\n"),
        (
            "GROUP_test.go",
            'package lib\nimport "testing"\nBODY',
            'func Test_NAME(t *testing.T) {\n\tif NAME() != #N { t.Error("not", #N) }\n}\n',
        ),
        "func TestOff(t *testing.T) { t.Skip() }\n",
        {"go.mod": "module lib\n"},
        ("out",),
    ),
    "cargo": Sample(
        "rust",
        "cargo test -q --offline",
        ("src/lib.rs", "BODY", "pub fn NAME() -> i32 { #N }\n"),
        ("tests/GROUP.rs", "BODY", "#[test]\nfn NAME() {\n    assert_eq!(lib::NAME(), #N);\n}\n"),
        "#[test]\n#[ignore]\nfn off() {}\n",
        {"Cargo.toml": '[package]\nname = "lib"\nversion = "0.1.0"\nedition = "2021"\n'},
        ("target",),
    ),
    "ctest": Sample(
        "cmake",
        "sh -c cmake\t-B\tout\t.&&ctest\t--test-dir\tout",
        ("values", "BODY", "NAME #N\n"),
        (
            "tests/GROUP.cmake",
            "BODY",
            'add_test(NAME NAME COMMAND grep "NAME #N" /workspace/values)\n'.replace("NAME NAME COMMAND", "NAME"),
        ),
        "add_test(off true)\nset_tests_properties(off PROPERTIES DISABLED TRUE)\n",
        {"CMakeLists.txt": CMAKE},
    ),
    "maven": Sample(
        "java", "mvn -o -Dmaven.repo.local=/opt/maven test", JAVA, JUNIT, SKIP_JAVA, {"pom.xml": POM}, ("target",)
    ),
    "gradle": Sample(
        "java",
        "gradle --offline --no-daemon test",
        JAVA,
        JUNIT,
        SKIP_JAVA,
        {
            "build.gradle": "apply plugin: 'java'\ndependencies { testCompile files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }\n"
        },
    ),
}
CASES = [
    pytest.param(name, marks=() if sample.image == "scripts" else pytest.mark.toolchains)
    for name, sample in SAMPLES.items()
]


@pytest.fixture
def prove(image, at_home):
    """Commits a sample, and gives a function that proves a change to it."""
    with ExitStack() as stack:

        def start(sample, files):
            base = at_home.commit(
                {".gitignore": "out\ntarget\nbuild\n.gradle\nCargo.lock\nnode_modules\n"} | sample.files | files
            )
            engine = stack.enter_context(Engine())
            sandbox, source = Sandbox(engine, engine.image(image_with(sample.image))), copy_of(at_home)
            checker = stack.enter_context(closing(Checker(sandbox, source, Terms(caches=sample.caches), 200)))
            check = Check(name="test", argv=sample.command.split(" "))
            reference = Job(check, source.tree_with_files(base, {}), base, trusted=True)

            def proved(changes, red=()):
                tree = source.tree_with_files(base, {path: text.encode() for path, text in changes.items()})
                return proof.prove(checker, Claim([check], base, tree, {"test": Reference(reference)}, red))

            proved.baseline = checker.wait(reference)
            assert proved.baseline.can_run, checker.outputs.text(proved.baseline.run.output_id)
            return proved

        for name in ("test_zero.py", "zero.py"):
            (at_home.root / name).unlink()
        yield start


@pytest.mark.parametrize("name", CASES)
def test_a_runner_reports_each_test_and_runs_a_few_files(prove, name):
    sample = SAMPLES[name]
    old_tests = sample.test_file("early", sample.skipped, far=7) | sample.test_file("late", one=1)
    proved = prove(sample, sample.code(far=0, one=1) | old_tests)
    assert proved.baseline.run.tests.model_dump() == {"passed": 1, "failed": 1, "skipped": 1}
    new_tests = sample.test_file("fresh", two=2)
    proof = proved(sample.code(far=0, one=1, two=2) | new_tests, list(new_tests))
    assert (
        len(proof.passed),
        ["two" in test for test in proof.red_then_green],
        ["far" in test for test in proof.known_failures],
    ) == (2, [True], [True])
    if name not in ("ctest", "gradle") and proof.runs[0].tests:
        assert sum(proof.runs[0].tests.model_dump().values()) == 1, "the red run was not confined to its file"
    with pytest.raises(CheckFailed, match=r"old text fails on your code:\n- .*one|missing or skipped:\n- .*one"):
        proved(sample.code(far=0, one=5) | sample.test_file("late", one=5))


@pytest.mark.toolchains
def test_rust_tests_inside_their_source_file_are_told_apart_from_its_code(prove):
    def source(tests, **values):
        inline = "".join(
            f"    #[test]\n    fn {name}_holds() {{\n        assert_eq!(super::{name}(), {n});\n    }}\n"
            for name, n in tests.items()
        )
        return {
            "src/lib.rs": SAMPLES["cargo"].code(**values)["src/lib.rs"] + f"\n#[cfg(test)]\nmod tests {{\n{inline}}}\n"
        }

    proved = prove(SAMPLES["cargo"], source({"one": 1}, one=1))
    assert proved(source({"one": 1, "two": 2}, one=1, two=2), ["src/lib.rs"]).red_then_green == [
        "lib src/lib.rs tests::two_holds"
    ]
    with pytest.raises(CheckFailed, match="old text fails"):
        proved(source({"one": 5}, one=5))


def test_a_test_run_that_a_test_starts_is_left_alone(prove):
    inner = "import os, subprocess\ndef test_outer(tmp_path):\n    (tmp_path / 'test_in.py').write_text('def test_in(): assert 0')\n"
    inner += "    assert subprocess.run(['pytest'], cwd=tmp_path).returncode == 1\n    assert 'PYTHONPATH' not in os.environ\n"
    assert list(prove(SAMPLES["pytest"], {"test_outer.py": inner}).baseline.tests) == ["test_outer.py::test_outer"]
