"""What a commit only points to: submodules and Git LFS files, from objects that the user has. No filter runs."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...errors import not_ready
from ..files import remove
from .gateway import Git, GitFailed
from .repository import Repository, read_pointers


def _pins(git: Git, commit: str) -> dict[str, str]:
    if not (commit and git.resolve(f"{commit}:.gitmodules")):
        return {}
    listed = (entry.split("\t", 1) for entry in git.fields("ls-tree", "-r", "-z", commit))
    return {path: meta.split()[2] for meta, path in listed if meta.startswith("160000")}


def _stores(git: Git, commit: str, path: str, checkout: Path, parents: list[Path]) -> Iterator[Path]:
    """The Git folders that may hold a submodule's objects: its checkout's, and those kept under its name."""
    marker = checkout / path / ".git"
    linked = marker.is_file() and os.fsdecode(marker.read_bytes()).removeprefix("gitdir:").strip()
    yield marker.parent / linked if linked else marker
    for entry in git.fields("config", "-z", f"--blob={commit}:.gitmodules", "--list", accept=(0, 1, 128)):
        if (named := re.fullmatch(rf"submodule\.(.+)\.path\n{re.escape(path)}", entry)) and ".." not in named[1]:
            yield from (parent / "modules" / named[1].lstrip("/") for parent in parents)


def _export(git: Git, commit: str, path: str, pin: str, checkout: Path, parents: list[Path], target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for store in (store for store in _stores(git, commit, path, checkout, parents) if (store / "objects").is_dir()):
        # A Git folder of our own, so that the submodule's settings can launch nothing.
        with tempfile.TemporaryDirectory() as own:
            object_format = "sha1" if len(pin) == 40 else "sha256"
            Git(Path(own), None).run("init", "-q", "--bare", "--template=", f"--object-format={object_format}")
            inner = Git(target, Path(own)).using(GIT_OBJECT_DIRECTORY=str(store / "objects"))
            if inner.has(pin):
                inner.run("read-tree", "--reset", "-u", pin)
                for nested, nested_pin in _pins(inner, pin).items():
                    _export(inner, pin, nested, nested_pin, checkout / path, [store], target / nested)
                return
    cause = f"The submodule {checkout / path} is not initialised, or lacks its pinned commit {pin[:12]}."
    raise not_ready(cause, "Run `git submodule update --init --recursive`.")


def export_submodules(repository: Repository, git: Git, commit: str, under: Path) -> dict[str, Path]:
    """For each submodule of `commit`, a folder with its files. `git` must hold the commit."""
    exported: dict[str, Path] = {}
    for path, pin in _pins(git, commit).items():
        exported[path] = target = under / f"{len(exported)}-{pin}"
        if not target.exists():
            remove(draft := under / "draft")
            try:
                _export(git, commit, path, pin, repository.root, [repository.git_dir, repository.common_dir], draft)
            except GitFailed as failure:
                failure.fix = "Run `git submodule update --init --recursive`."
                raise
            draft.rename(target)
    return exported


def stored_content(git: Git, commit: str, store: Path) -> dict[str, Path]:
    pointers = read_pointers(git, commit, git.files(commit))
    found = {path: store / "objects" / name[:2] / name[2:4] / name for path, name in pointers.items()}
    if missing := [path for path, content in found.items() if not content.is_file()]:
        raise not_ready(f"The content of the Git LFS file {missing[0]} is not on this machine.", "Run `git lfs fetch`.")
    return found


def pinned_content(repository: Repository, git: Git, commit: str, folder: Path) -> dict[str, Path]:
    """Where on the host each one's content is, by its path in the tree."""
    pinned = export_submodules(repository, git, commit, folder / "modules")
    if "lfs" in repository.filters:
        pinned |= stored_content(git, commit, repository.common_dir / repository.config.get("lfs.storage", "lfs"))
    return pinned
