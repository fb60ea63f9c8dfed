"""From a project's manifests to its tests running with no network. The builds download packages."""

import json
import os
import ssl
import subprocess

import pytest

from support.project import IMAGE
from support.story import FILES, FINISH, propose, put, row, story, turn
from tabilet.install.image_build import make_recipe, tag_for
from tabilet.install.stacks import detect_stack, suggested_checks

BANK_ONLY = {path: text for path, text in FILES.items() if path.endswith(".md")}
PYPROJECT = """
[project]
name = "My.Numbers"
dependencies = ["inflection"]
optional-dependencies = { test = ["my-numbers[fast]"], fast = ["six"], docs = ["sphinx"] }
[dependency-groups]
dev = [{ include-group = "base" }]
base = ["pytest"]
"""


def test_a_python_build_gets_third_party_requirements_and_nothing_else(tmp_path):
    files = {
        "pyproject.toml": PYPROJECT,
        "requirements-dev.txt": "\ufeff-e .[test]\r\nidna\r\n",
        "setup.py": "",
        ".env": "secret",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "requirements.txt").symlink_to(".env")
    recipe = make_recipe(tmp_path, None, None, None, None)
    assert sorted(recipe.context) == ["requirements-dev.txt", "tabilet-prepare.sh", "tabilet-requirements.txt"]
    assert sorted(recipe.context["tabilet-requirements.txt"].decode().splitlines()) == [
        "-r requirements-dev.txt",
        "inflection",
        "pytest",
        "six",
    ]
    assert (recipe.context["requirements-dev.txt"], recipe.arguments["PROJECT"]) == (b"idna\n", "my-numbers")


@pytest.mark.parametrize(
    ("name", "text", "stack", "check"),
    [
        ("go.mod", "module a", "go", "go test ./..."),
        ("Cargo.toml", "", "rust", "cargo test --offline"),
        ("package.json", '{"scripts": {"test": "vitest"}}', "node", "npm run test"),
        ("tool.py", "", "python", "python3 -m unittest -q"),
        ("test_tool.py", "def test_it(): ...", "python", "python3 -m pytest -q"),
    ],
)
def test_the_stack_and_its_test_command_are_detected(tmp_path, name, text, stack, check):
    (tmp_path / name).write_text(text)
    assert (detect_stack(tmp_path), " ".join(suggested_checks(tmp_path, stack)["test"])) == (stack, check)


@pytest.fixture
def set_up(image, make_project):
    made = []

    def run(files):
        made.append(project := make_project(BANK_ONLY | files))
        trusted = os.environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile
        flags = ["--provider", "fake", "--base", IMAGE, "--network", "host", "--ca-bundle", trusted]
        project.run("setup", *flags, typed="cancel\n")
        assert not list(project.state_folder.rglob("settings.json"))
        project.run("setup", *flags, typed="confirm\n")
        return project

    yield run
    for project in made:
        subprocess.run(["docker", "rmi", tag_for(project.root)], capture_output=True)


def work(project, files, argv):
    rows = row("one", paths=list(files), tests=list(files)[1:])
    writes = turn(*(put(path, text) for path, text in files.items()))
    project.script(story([writes, FINISH], propose(rows, checks=[{"name": "unit", "argv": argv}])))
    del project.env["LLM_PROVIDER"]
    done = project.run("chat", typed="propose\nName one\nconfirm\n")
    assert [run["phase"] for run in project.receipt["commits"][1]["checks"]] == ["red", "green"]
    return done


def test_python_with_dependencies_from_setup_to_a_commit(set_up):
    test = "import counting\n\ndef test_place():\n    assert counting.__file__.startswith('/workspace/src/')\n"
    project = set_up({"pyproject.toml": PYPROJECT, "src/counting.py": "", "tests/test_place.py": test})
    code = "import inflection\n\nFIRST = inflection.ordinalize(1)\n"
    test = "import counting\n\ndef test_first():\n    assert counting.FIRST == '1st'\n"
    work(project, {"src/counting.py": code, "tests/test_first.py": test}, ["python3", "-m", "pytest", "-q"])
    project.commit({"pyproject.toml": PYPROJECT + "[tool.other]\n"})
    assert "up to date" in project.run("image", "build").stdout
    project.commit({"pyproject.toml": PYPROJECT.replace("six", "idna")})
    assert "manifests have changed" in project.run("doctor", code=17).stdout


def test_node_with_vitest_from_setup_to_a_commit(set_up):
    package = {
        "type": "module",
        "scripts": {"test": "vitest run", "prepare": "exit 1"},
        "devDependencies": {"vitest": "^3", "vite": "^6"},
    }
    test = "import { test, expect } from 'vitest';\nimport * as n from './n.js';\ntest('it', () => expect(n.%s).toBe(%d));\n"
    files = {
        "package.json": json.dumps(package),
        "vitest.config.js": "export default {};\n",
        ".gitignore": "node_modules/\n",
    }
    project = set_up(files | {"n.js": "export const zero = 0;\n", "zero.test.js": test % ("zero", 0)})
    work(
        project, {"n.js": "export const zero = 0, one = 1;\n", "one.test.js": test % ("one", 1)}, ["npm", "run", "test"]
    )


def test_a_users_own_dockerfile_sees_only_the_manifests(project):
    project.commit({"go.mod": "module a\n", "Own.Dockerfile": f"FROM {IMAGE}\nCOPY . /sent\nRUN ls /sent; exit 3\n"})
    said = project.run("image", "build", "--dockerfile", "Own.Dockerfile", "--network", "none", "--yes", code=17).stderr
    assert ("Dockerfile\ngo.mod\n" in said, "The build failed" in said) == (True, True)


def test_setup_saves_a_variables_name_and_never_a_key(project):
    project.run("setup", "--image", IMAGE, "--key-variable", "sk-abc123", "--yes", code=2)
    project.run("setup", "--image", IMAGE, "--key-variable", "TEAM_KEY", "--yes")
    (saved,) = project.state_folder.rglob("settings.json")
    assert project.env.pop("LLM_API_KEY") not in saved.read_text()
    assert "export TEAM_KEY" in project.run("chat", code=2).stderr
