"""The wheel, installed away from the checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.project import IMAGE, Project
from support.story import FINISH, call, deliver, shell, story, turn

ROOT = Path(__file__).parents[2]
UV = str(Path(sys.executable).with_name("uv"))


@pytest.fixture(scope="module")
def installed(image):
    """A folder that every user can read, with the wheel and its dependencies for the image's Python."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
        subprocess.run(
            [UV, "build", "-q", "--wheel", "-o", folder, shutil.copytree(ROOT, folder / "source", ignore=ignored)],
            check=True,
        )
        asked = [
            "docker",
            "run",
            "--rm",
            "--network=none",
            IMAGE,
            "python3",
            "-c",
            "import sys; print('%d.%d' % sys.version_info[:2])",
        ]
        version = subprocess.check_output(asked, text=True).strip()
        target = [
            "--target",
            folder / "site",
            "--python",
            sys.executable,
            "--python-version",
            version,
            "--link-mode",
            "copy",
        ]
        subprocess.run(
            [UV, "pip", "install", "-q", *target, "-c", ROOT / "constraints.txt", *folder.glob("*.whl")], check=True
        )
        yield folder, version


def test_the_wheel_works_in_a_clean_container(installed, offline, monkeypatch):
    monkeypatch.setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
    from testcontainers.core.container import DockerContainer

    container = DockerContainer(IMAGE, command="sleep 300", network_mode="none").with_env("PYTHONPATH", "/site")
    container.with_volume_mapping(str(installed[0] / "site"), "/site").with_volume_mapping(
        str(offline.root), "/project"
    )
    with container:
        verified = container.exec(["python3", "/site/bin/tabilet", "skills", "verify"])
        status = container.exec(["python3", "/site/bin/tabilet", "status", "/project"])
    assert (verified.exit_code, b"match their manifest" in verified.output) == (0, True)
    assert (status.exit_code, b'"completed": 1' in status.output) == (0, True)


def test_a_whole_horizon_runs_as_a_user_who_is_not_root(installed):
    folder, version = installed
    python = f"/usr/bin/python{version}"
    if os.geteuid() or not os.path.exists(python):
        pytest.skip(f"needs root, to become another user, and {python}")
    project = Project(folder / "user")
    locked = shell("id -un; mkdir -p out/a d; touch out/a/f d/f locked; chmod 0 out/a d locked")
    undo = turn(call("restore_file", path="d"), *FINISH["calls"], call("restore_file", path="locked"))
    project.script(story([deliver("one"), locked, FINISH, undo, FINISH]))
    subprocess.run(["chown", "-R", "4242:4242", folder / "user"], check=True)
    become = ["setpriv", "--reuid=4242", "--regid=4242", f"--groups={os.stat('/var/run/docker.sock').st_gid}"]
    project.program, project.env["PYTHONPATH"] = (
        [*become, python, str(folder / "site/bin/tabilet")],
        str(folder / "site"),
    )
    project.chat()
    assert project.results()[2].startswith("tabilet\n")
    assert ("d: a folder" in project.results()[3], "locked: a file" in project.results()[5]) == (True, True)
    assert {path.lstat().st_uid for top in (project.root, project.state_folder) for path in top.rglob("*")} == {4242}
    project.run("gc")
    assert not (project.horizon / "work").exists()
