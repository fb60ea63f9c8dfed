"""From a project's manifests to its tests running with no network. The builds download packages."""

import json
import os
import ssl
import subprocess

import pytest

from support.project import IMAGE
from support.story import FILES, FINISH, propose, put, row, story, turn
from tabilet.errors import Stop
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


def recipe_for(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return make_recipe(folder, None, None, None, None)


def test_a_python_build_gets_third_party_requirements_and_nothing_else(tmp_path):
    (tmp_path / "requirements.txt").symlink_to(".env")
    files = {"pyproject.toml": PYPROJECT, "requirements-dev.txt": "\ufeff-e .[test]\r\nidna\r\n", ".env": "secret"}
    recipe = recipe_for(tmp_path, files | {"setup.py": ""})
    assert [name for name in recipe.context if not name.startswith("tabilet-")] == ["requirements-dev.txt"]
    listed = recipe.context["tabilet-requirements.txt"].decode().splitlines()
    assert sorted(listed) == ["-r requirements-dev.txt", "inflection", "pytest", "six"]
    assert (recipe.context["requirements-dev.txt"], recipe.arguments["PROJECT"]) == (b"idna\n", "my-numbers")


POETRY = """
[tool.poetry.dependencies]
python = "^3.11"
a = "^0.4.2"
b = { version = "~1.2", extras = ["x"] }
c = "^2 || ^3"
mine = { path = "../mine" }
[tool.poetry.dev-dependencies]
d = "1.0.*"
"""
DECLARATIONS = [
    ({"pyproject.toml": POETRY}, ["a>=0.4.2,<0.5", "b[x]>=1.2,<1.3", "c", "d==1.0.*"], ["mine"]),
    ({"pyproject.toml": 'project.dependencies = ["My_Core", "a"]\ntool.uv = { dev-dependencies = ["b"], sources.my-core.workspace = true }'}, ["a", "b"], ["My_Core"]),
    ({"setup.cfg": "[options]\ninstall_requires = file: requirements.in", "requirements.in": "a"}, ["-r requirements.in"], []),
    ({"pyproject.toml": 'project.dynamic = ["dependencies"]\ntool.setuptools.dynamic.dependencies.file = ["needs.list"]'}, [], ["needs.list"]),
    ({"requirements/common.txt": "a", "requirements/docs.txt": "b"}, ["-r requirements/common.txt"], ["requirements/docs.txt"]),
    ({"requirements.txt": "-e .[all]\n./sub", "pyproject.toml": 'project.optional-dependencies.all = ["a"]'}, ["-r requirements.txt", "a"], ["./sub"]),
]  # fmt: skip


@pytest.mark.parametrize(("files", "installs", "left_out"), DECLARATIONS)
def test_each_declared_dependency_is_installed_or_named_as_left_out(tmp_path, files, installs, left_out):
    recipe = recipe_for(tmp_path, files)
    assert (recipe.installs, [text.split(",")[0] for text in recipe.left_out]) == (installs, left_out)


def test_hashed_requirements_are_installed_by_themselves(tmp_path):
    context = recipe_for(tmp_path, {"requirements.txt": "a==1 --hash=sha256:00", "conftest.py": ""}).context
    assert (context["tabilet-hashed.txt"], context["tabilet-requirements.txt"]) == (
        b"-r requirements.txt\n",
        b"pytest\n",
    )


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"setup.cfg": "no section"}, "setup.cfg cannot be read"),
        ({"pyproject.toml": 'tool.uv.index = [{ url = "https://index.invalid" }]'}, "index of its own"),
    ],
)
def test_what_the_template_cannot_build_safely_is_refused(tmp_path, files, cause):
    with pytest.raises(Stop, match=cause):
        recipe_for(tmp_path, files)


@pytest.mark.parametrize(("spaces", "sent"), [(["./packages/*"], True), ({"nohoist": ["a"]}, False)])
def test_a_node_build_gets_its_workspaces_manifests(tmp_path, spaces, sent):
    recipe = recipe_for(tmp_path, {"package.json": json.dumps({"workspaces": spaces}), "packages/a/package.json": "{}"})
    assert ("packages/a/package.json" in recipe.context) == sent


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
