"""The conformance suite for test runners: each real one, in a container, proves an honest change and catches a false one.

Those marked `toolchains` need large images: run them with `-m toolchains`.
"""

import json
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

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


def tap_tests(module):
    test = "test('NAME', (t) => { t.equal(require('../lib.cjs').NAME(), #N); t.end(); });\n"
    return JS_TESTS[0], f"const {{ test }} = require('{module}');\nBODY", test


def tap(version, flags):
    modules = f"/tap/{version}/node_modules"
    return Sample("more", f"{modules}/.bin/tap --bail {flags}", SCRIPT, tap_tests(f"{modules}/tap"), SKIP_TAP)


SKIP_TAP = "test('off', { skip: true }, (t) => t.end());\n"
VITEST = {"name": "a", "packageManager": "npm@9.2.0", "scripts": {"test": "vitest run --globals"}}
TURBO = {"package.json": json.dumps(VITEST), "turbo.json": '{"tasks": {"test": {}}}'}
NX = {"package.json": json.dumps(VITEST | {"nx": {}}), "nx.json": '{"targetDefaults": {"test": {"cache": true}}}'}
SAMPLES = {
    "pytest": Sample("scripts", "python3 -m pytest -x", PYTHON, PYTEST, XFAIL),
    "pytest with xdist behind make": Sample(
        "scripts", "make test", PYTHON, PYTEST, XFAIL, {"Makefile": "test:\n\tPYTHONPATH=. pytest -x -n 1 tests\n"}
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
    "tape": Sample("more", "tape test/*.js", SCRIPT, tap_tests("tape"), SKIP_TAP),
    "tap 16": tap(16, "--no-coverage"),
    "tap 18": tap(18, "--disable-coverage --allow-empty-coverage"),
    "playwright": Sample(
        "more",
        "playwright test -x --output /tmp/results",
        SCRIPT,
        (JS_TESTS[0], "const { test: it } = require('@playwright/test');\nconst { describe } = it;\nBODY", MOCHA),
        SKIP_JS,
    ),
    "bun": Sample("more", "bun run test", SCRIPT, JS_TESTS, SKIP_JS, scripts("bun test --bail")),
    "turborepo": Sample("more", "turbo run test", SCRIPT, JS_TESTS, SKIP_JS, TURBO),
    "nx": Sample("more", "env NX_WORKSPACE_DATA_DIRECTORY=/tmp/nx nx test a", SCRIPT, JS_TESTS, SKIP_JS, NX),
    "go": Sample(
        "go",
        "go test -failfast ./...",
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
                {".gitignore": "out\ntarget\nbuild\n.gradle\nCargo.lock\nnode_modules\n.tap\n.turbo\n.nx\n"}
                | sample.files
                | files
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
    assert proved.baseline.run.only_tests_failed, "the runner did not exit 0"
    new_tests = sample.test_file("fresh", two=2)
    proof = proved(sample.code(far=0, one=1, two=2) | new_tests, list(new_tests))
    assert (
        len(proof.passed),
        ["two" in test for test in proof.red_then_green],
        ["far" in test for test in proof.known_failures],
    ) == (2, [True], [True])
    if name not in ("ctest", "gradle", "tape", "bun") and proof.runs[0].tests:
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
    assert proved({"src/lib.rs": "pub mod moved;\n", "src/moved.rs": source({"one": 1}, one=1)["src/lib.rs"]}).passed


def test_a_test_run_that_a_test_starts_is_left_alone(prove):
    inner = "import os, subprocess\ndef test_outer(tmp_path):\n    (tmp_path / 'test_in.py').write_text('def test_in(): assert 0')\n"
    inner += "    assert subprocess.run(['pytest'], cwd=tmp_path).returncode == 1\n    assert 'PYTHONPATH' not in os.environ\n"
    assert list(prove(SAMPLES["pytest"], {"test_outer.py": inner}).baseline.tests) == ["test_outer.py::test_outer"]


@pytest.mark.toolchains
def test_each_package_of_a_monorepo_runs_despite_a_known_failure_and_in_the_red_run(prove):
    sample = replace(SAMPLES["vitest"], image="more", command="pnpm -r --workspace-concurrency=1 test")
    packages = {f"{name}/package.json": json.dumps(VITEST | {"name": name, "packageManager": None}) for name in "ab"}

    def within(folder, files):
        return {f"{folder}/{path}": text for path, text in files.items()}

    files = within("a", sample.code(far=0) | sample.test_file("early", far=7))
    files |= within("b", sample.code(one=1) | sample.test_file("late", one=1))
    proved = prove(sample, packages | files | {"pnpm-workspace.yaml": "packages: [a, b]\n"})
    assert proved.baseline.run.tests.model_dump() == {"passed": 1, "failed": 1, "skipped": 0}
    new_tests = within("b", sample.test_file("fresh", two=2))
    assert len(proved(within("b", sample.code(one=1, two=2)) | new_tests, list(new_tests)).red_then_green) == 1


def test_a_title_with_the_time_in_it_is_the_same_test(prove):
    sample, timed = SAMPLES["mocha"], "it(`at ${process.hrtime.bigint()}`, () => {});\n"
    proved = prove(sample, sample.code(one=1) | sample.test_file("late", timed, one=1))
    changed = sample.test_file("late", timed, one=1, two=2)
    assert len(proved(sample.code(one=1, two=2) | changed, list(changed)).red_then_green) == 1


def test_one_failing_subtest_of_pytests_hides_no_other(prove):
    test = "import lib\ndef test_all(subtests):\n    for n in (0, 1):\n        with subtests.test(n=n):\n            assert lib.one() == n\n"
    proved = prove(SAMPLES["pytest"], SAMPLES["pytest"].code(one=1) | {"test_a.py": test + "def test_b(): pass\n"})
    with pytest.raises(CheckFailed, match="n=1"):
        proved(SAMPLES["pytest"].code(one=5))


@pytest.mark.toolchains
def test_go_goes_on_after_a_panic_and_a_package_that_never_builds_vouches_for_nothing(prove):
    sample = replace(SAMPLES["go"], image="new-go")
    panics = sample.test_file("early", 'func TestPanic(t *testing.T) { panic("old") }\n')
    unbuilt = {"far/a.go": "package far\nvar A = absent\n", "far/a_test.go": "package far\n"}
    proved = prove(sample, sample.code(one=1) | panics | sample.test_file("late", one=1) | unbuilt)
    with pytest.raises(CheckFailed, match="Test_one failed"):
        proved(sample.code(one=5))
    with pytest.raises(CheckFailed, match="for another reason"):
        proved({"far/b.go": "package far\nvar B = missing\n"})
    with pytest.raises(CheckFailed, match=r"never ran your change to far/b\.go"):
        proved({"far/b.go": "package far\nvar B = 1\n"})


@pytest.mark.toolchains
def test_a_new_case_within_an_old_program_is_a_red(prove):
    sample = SAMPLES["ctest"]
    program = {
        "tests/all.cmake": "add_test(all sh /workspace/tests/cases.txt)\n",
        "tests/cases.txt": "cd /workspace; grep one values\n",
    }
    proved = prove(sample, sample.code(one=1) | program)
    more = {"tests/cases.txt": program["tests/cases.txt"] + "grep two values\n"}
    assert proved(sample.code(one=1, two=2) | more, ["tests/*"]).red_then_green == ["all"]
