"""The private state folder: where things are, and how they are written."""

import hashlib
import os
import tempfile
from pathlib import Path


def state_folder() -> Path:
    base = os.environ.get("XDG_STATE_HOME", "")
    return (Path(base) if os.path.isabs(base) else Path.home() / ".local/state").resolve() / "tabilet"


def project_key(project: Path) -> str:
    return hashlib.sha256(bytes(project)).hexdigest()


def project_folder(project: Path) -> Path:
    return state_folder() / "projects" / project_key(project)


def repository_home(project: Path) -> Path:
    """The one path that all worktrees of a repository share: its main checkout, or its bare Git folder."""
    try:
        git_dir = project / os.fsdecode((project / ".git").read_bytes()).removeprefix("gitdir:").strip()
        common = (git_dir / os.fsdecode((git_dir / "commondir").read_bytes()).strip()).resolve()
    except OSError:
        return project
    return common.parent if common.name == ".git" else common


def repository_folder(project: Path) -> Path:
    return project_folder(repository_home(project))


def installed_folder(key: str) -> Path:
    return state_folder() / "installed" / os.path.basename(key)


def views_folder() -> Path:
    return state_folder() / "views"


def horizon_folder(receipt_id: str) -> Path:
    return state_folder() / "horizons" / receipt_id


def make_private(folder: Path) -> Path:
    """Create a folder, and each missing one above it, for its owner alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)
    return folder


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_private(path: Path, data: bytes) -> None:
    """After any crash the file is the old one or the new one, whole."""
    descriptor, draft = tempfile.mkstemp(dir=make_private(path.parent), prefix=".draft-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    sync_folder(path.parent)
