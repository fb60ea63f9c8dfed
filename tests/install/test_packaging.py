"""The wheel, installed away from the checkout."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.project import BASE_IMAGE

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
            BASE_IMAGE,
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
        yield folder


def test_the_wheel_works_in_a_clean_container(installed, offline, monkeypatch):
    monkeypatch.setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
    from testcontainers.core.container import DockerContainer

    container = DockerContainer(BASE_IMAGE, command="sleep 300", network_mode="none").with_env("PYTHONPATH", "/site")
    container.with_volume_mapping(str(installed / "site"), "/site").with_volume_mapping(str(offline.root), "/project")
    with container:
        verified = container.exec(["python3", "/site/bin/tabilet", "skills", "verify"])
        status = container.exec(["python3", "/site/bin/tabilet", "status", "/project"])
    assert (verified.exit_code, b"match their manifest" in verified.output) == (0, True)
    assert (status.exit_code, b'"completed": 1' in status.output) == (0, True)
