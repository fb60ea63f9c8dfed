"""From a project's manifests to its tests running with no network. The builds download packages."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.project import BASE_IMAGE
from support.server import Index
from support.story import FILES, FINISH, call, propose, put, row, story, turn
from support.toolchains import image_with, trusted_certificates
from tabilet.errors import Exit
from tabilet.images.recipe import tag_for

BANK_ONLY = {path: text for path, text in FILES.items() if path.endswith(".md")}
PYPROJECT = """
[build-system]
requires = ["setuptools"]
[project]
name = "My.Numbers"
version = "1.2"
dependencies = ["inflection"]
optional-dependencies = { test = ["my-numbers[fast]"], fast = ["six"], docs = ["sphinx"] }
[dependency-groups]
dev = [{ include-group = "base" }]
base = ["pytest"]
"""


@pytest.fixture
def set_up(image, make_project):
    made = []

    def run(files, at_home=None):
        base = image_with("scripts") if "package.json" in files else BASE_IMAGE  # Debian's npm is slow to install
        made.append(project := make_project(BANK_ONLY | files))
        for name, text in (at_home or {}).items():
            (project.home / name).write_text(text)
        flags = ["--provider", "fake", "--base", base, "--network", "host", "--ca-bundle", trusted_certificates()]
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


def test_python_from_setup_to_a_commit_and_a_package_that_a_row_asks_for(set_up):
    test = "import counting, importlib.metadata as m\n\ndef test_place():\n"
    test += "    assert (counting.__file__, m.version('my-numbers')) == ('/workspace/src/counting.py', '1.2')\n"
    project = set_up({"pyproject.toml": PYPROJECT, "src/counting.py": "", "tests/test_place.py": test})
    code = "import idna, inflection\n\nFIRST = inflection.ordinalize(1)\n"
    test = "import counting\n\ndef test_first():\n    assert counting.FIRST == '1st'\n"
    planned = row("one", paths=["src/*"], tests=["tests/*"], checks=["test"])
    blocks = turn(call("block", reason="It needs idna.", dependencies=[{"name": "idna", "version": ">=3"}]))
    project.script(story([blocks], propose(planned, checks=None)))
    stopped = project.run("chat", "--request", "Name one", typed="confirm\n", code=Exit.SETUP)
    assert "--add-dependency 'idna@>=3'" in stopped.said
    project.run("amend", "--add-dependency", "./local", code=Exit.USAGE)
    project.run("amend", "--add-dependency", "idna@>=3", typed="confirm\n")
    project.script(story([turn(put("src/counting.py", code), put("tests/test_first.py", test)), FINISH]))
    project.run("resume")
    assert project.subjects()[2:4] == ["Depend on idna", "Add one"]
    assert '"idna>=3"' in project.text("pyproject.toml")
    assert "up to date" in project.run("image", "build").stdout
    project.commit({"pyproject.toml": PYPROJECT.replace("six", "iniconfig")})
    assert "manifests have changed" in project.run("doctor", code=Exit.SETUP).stdout


def locked_by(command, files, folder):
    """A lock file names its index, so none is kept here."""
    for name, text in files.items():
        (folder / name).write_text(text)
    uvx = Path(sys.executable).with_name("uvx")
    subprocess.run([uvx, "-q", *command.split()], cwd=folder, check=True, env=os.environ | {"PDM_USE_VENV": "0"})
    return files | {path.name: path.read_text() for path in folder.glob("*.lock")}


PLAIN = '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["six"]\n'
PYTHON_MANAGERS = {
    "uv lock": {"pyproject.toml": PLAIN},
    "poetry lock": {"pyproject.toml": PLAIN},
    "pdm[locked] lock": {"pyproject.toml": PLAIN},
    "pipenv lock": {"Pipfile": '[packages]\nsix = "*"\n'},
}


@pytest.mark.toolchains
@pytest.mark.parametrize(
    "manager", [*PYTHON_MANAGERS, "npm@10.9.2", "pnpm@10.0.0", "yarn@1.22.22", "yarn@4.9.1", "bun@1.2.15"]
)
def test_each_manager_installs_and_adds_packages(set_up, tmp_path, manager):
    if manager in PYTHON_MANAGERS:
        files = locked_by(manager, PYTHON_MANAGERS[manager], tmp_path) | {
            name: FILES[name] for name in ("zero.py", "test_zero.py")
        }
        names, path, uses = ("idna", "inflection"), "zero.py", "import idna, inflection, six\nVALUE = 0\n"
    else:
        package = {
            "packageManager": manager,
            "engines": {"node": "18"},
            "scripts": {"test": "node a.js"},
            "dependencies": {"ms": "2"},
        }
        files = {"package.json": json.dumps(package), "a.js": "require('ms');"}
        names, path, uses = ("isarray", "wrappy"), "a.js", "require('ms'); require('isarray'); require('wrappy');"
    project = set_up(files)
    wanted = [{"name": names[0]}, {"name": names[1], "dev": True}]
    plan = propose(row("one", paths=[path], checks=["test"]), checks=None, dependencies=wanted)
    project.script(story([turn(put(path, uses)), FINISH], plan))
    project.run("chat", "--request", "One", typed="confirm\n")
    assert project.subjects()[1:3] == [f"Depend on {', '.join(names)}", "Add one"]


def test_a_package_that_does_not_exist_leaves_the_project_as_it_was_and_can_be_corrected(set_up):
    project = set_up({"requirements.txt": "six", "zero.py": FILES["zero.py"], "test_zero.py": FILES["test_zero.py"]})
    project.script(story(plan=propose("one", dependencies=[{"name": "idna", "version": "==0.0.404"}])))
    assert (
        "The project is as it was" in project.run("chat", "--request", "One", typed="confirm\n", code=Exit.SETUP).said
    )
    assert (project.subjects(), project.text("requirements.txt")) == (["Plan: Numbers"], "six")
    assert "up to date" in project.run("image", "build").stdout
    project.run("amend", "--add-dependency", "idna@>=3", "--add-dependency", "misspelt", typed="confirm\n")
    project.run("amend", "--remove-dependency", "six", code=Exit.USAGE)
    project.run("amend", "--remove-dependency", "misspelt", typed="confirm\n")
    project.run("resume")
    assert project.text("requirements.txt") == "six\nidna>=3\n"


def test_an_upgrade_alone_is_held_to_the_tests_from_before_it(set_up):
    test = "import idna\n\n\ndef test_major():\n    assert idna.__version__[0] == '%d'\n"
    files = {"requirements.txt": "IDNA == 2.10  # names\r\nsix\r\n", "test_names.py": test % 2}
    project = set_up(files | {name: FILES[name] for name in ("zero.py", "test_zero.py")})
    milestone = {"id": "M01", "title": "Newer", "acceptance": "The tests pass.", "rows": []}
    plan = turn(
        call("propose", title="Upgrade", milestones=[milestone], dependencies=[{"name": "idna", "version": ">=3,<3.2"}])
    )
    declares = call("finish", summary="Three.", outdated_tests=[{"test": "test_names.py", "why": "It is 3 now."}])
    project.script(story(plan=plan, others={"fix *": [turn(put("test_names.py", test % 3), declares)]}))
    assert "idna >=3,<3.2, in place of 2.10" in " ".join(project.run("do", "Upgrade", typed="confirm\n").stdout.split())
    assert project.subjects()[0] == "Move idna from 2.10 to 3.1"
    assert (project.root / "requirements.txt").read_bytes() == b"IDNA==3.1  # names\r\nsix\r\n"
    assert "test_major failed" in project.brief("fix M01 1")


@pytest.mark.engine
def test_setup_shows_why_tests_fail_and_is_not_done_while_a_file_does_not_load(project):
    project.commit({"test_far.py": "import absent_package\n"})
    said = project.run(
        "setup", "--image", BASE_IMAGE, "--check", "unit=python3 -m unittest", "--yes", code=Exit.SETUP
    ).said
    assert "No module named 'absent_package'" in said
    assert "do not load: test_far" in " ".join(said.split())


@pytest.mark.toolchains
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


@pytest.mark.parametrize(
    "manager",
    [
        "pnpm@10.0.0",
        pytest.param("yarn@1.22.22", marks=pytest.mark.toolchains),
        pytest.param("yarn@4.9.1", marks=pytest.mark.toolchains),
    ],
)
def test_a_package_that_is_listed_by_its_path_is_checked_as_it_now_is(set_up, manager):
    package = {
        "packageManager": manager,
        "engines": {"node": "18"},
        "scripts": {"test": "node check.js"},
        "dependencies": {"own": "file:lib"},
    }
    own = {
        "lib/package.json": '{"name": "own", "version": "1.0.0"}',
        "lib/index.js": "require('./more');",
        "lib/more.js": "",
    }
    ignored = "node_modules\n.pnp.*\n.yarn\n*lock*\n"
    project = set_up(
        {"package.json": json.dumps(package, indent=2) + "\n", "check.js": "require('own');", ".gitignore": ignored}
        | own
    )
    breaks, mends = (
        turn(call("run", command="rm lib/more.js"), *FINISH["calls"]),
        turn(put("lib/index.js", ""), *FINISH["calls"]),
    )
    project.script(story([breaks, mends], propose(row("one", paths=["lib/*"], checks=["test"]), checks=None)))
    project.run("chat", "--request", "One", typed="confirm\n")
    assert re.search(r"(?s)Error: Check test .*/more", project.results()[1])


def test_a_private_registrys_token_is_used_and_kept_nowhere(set_up):
    with Index("tabilet-private-fixture", token="token-0123456789") as index:
        settings = f"registry={index.address}/\n{index.address.removeprefix('http:')}/:_authToken={index.token}\n"
        package = {
            "engines": {"node": "18"},
            "scripts": {"test": "node check.js", "prepare": "exit 1"},
            "dependencies": {index.package: "1.0.0"},
        }
        # A second run would fail if it saw what the first one wrote.
        check = f"require('{index.package}'); require('fs').mkdirSync('node_modules/scratch');"
        project = set_up({"package.json": json.dumps(package), "check.js": check}, {".npmrc": settings})
    work = story([turn(put("a.txt", "a")), FINISH], propose(row("one", paths=["a.txt"], checks=["test"]), checks=None))
    project.script(work)
    shutil.rmtree(project.state_folder / "installed")  # as on a machine that has loaded the image
    project.run("chat", "--request", "One", typed="confirm\n")
    image = subprocess.run(["docker", "history", "--no-trunc", tag_for(project.root)], capture_output=True).stdout
    stored = b"".join(path.read_bytes() for path in project.state_folder.rglob("*") if path.is_file())
    assert index.token.encode() not in image + stored


def test_a_users_own_dockerfile_sees_only_the_manifests(project):
    project.commit(
        {"go.mod": "module a\n", "Own.Dockerfile": f"FROM {BASE_IMAGE}\nCOPY . /sent\nRUN ls /sent; exit 3\n"}
    )
    said = project.run(
        "image", "build", "--dockerfile", "Own.Dockerfile", "--network", "none", "--yes", code=Exit.SETUP
    ).stderr
    assert ("Dockerfile\ngo.mod\n" in said, "The build failed" in said) == (True, True)


def test_setup_saves_a_variables_name_and_never_a_key(project):
    project.run("setup", "--image", BASE_IMAGE, "--key-variable", "sk-abc123", "--yes", code=Exit.USAGE)
    project.run("setup", "--image", BASE_IMAGE, "--key-variable", "TEAM_KEY", "--yes")
    (saved,) = project.state_folder.rglob("settings.json")
    assert project.env.pop("LLM_API_KEY") not in saved.read_text()
    assert "export TEAM_KEY" in project.run("chat", code=Exit.USAGE).stderr


def test_on_a_terminal_the_model_may_repair_a_setup_and_each_round_is_confirmed(project):
    project.commit({"test_zero.py": "import os\n\nos.environ['NEEDED']\n" + FILES["test_zero.py"]})
    model = project.serve({"repair": [turn(call("repair", why="It needs a variable.", env=["NEEDED=1"]))]})
    ours, theirs = pty.openpty()
    command = [*project.program, "setup", "--image", BASE_IMAGE]
    with subprocess.Popen(
        command, cwd=project.root, env=project.env, stdin=theirs, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        said = b""
        for prompt, answer in (("or cancel: ", "confirm"), ("or stop: ", "repair"), ("or cancel: ", "confirm")):
            while not said.endswith(prompt.encode()):
                said += (more := process.stdout.read1())
                assert more, said
            os.write(ours, f"{answer}\n".encode())
            said += b"\n"
        said += process.stdout.read()
    os.close(ours), os.close(theirs)
    assert (process.returncode, b"Variables: NEEDED=1" in said, b"KeyError" in model.seen[0].raw) == (0, True, True)
