"""The image that tests run in. `tabilet setup` builds it, so every container has the overlay that a user's has."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from .project import BASE_IMAGE, IMAGE, Project, docker


def _folder():
    return Path(tempfile.gettempdir(), f"{IMAGE.replace(':', '-')}-{os.getuid()}")


def build_once(run_id):
    """Anew for each run of the suite, so that it is the work of today's `setup`."""
    from tabilet.images.recipe import tag_for

    folder = _folder()
    with FileLock(f"{folder}.lock"):
        if (folder / run_id).exists():
            return
        shutil.rmtree(folder, ignore_errors=True)
        project, earlier = Project(folder), docker("images", "-q", IMAGE)
        project.run("setup", "--provider", "fake", "--base", BASE_IMAGE, "--network", "host", "--yes")
        docker("tag", tag_for(project.root), IMAGE)
        subprocess.run(["docker", "rmi", "--no-prune", tag_for(project.root), *earlier.split()], capture_output=True)
        (folder / run_id).touch()


def share_installed(project):
    """As on the machine where `setup` ran, so that no test waits for it to be unpacked."""
    project.state_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    source = _folder() / "home/.local/state/tabilet/installed"
    shutil.copytree(source, project.state_folder / "installed", symlinks=True, copy_function=os.link)
