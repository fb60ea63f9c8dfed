"""The private clone that commands see in place of the user's checkout."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from ..files import probe_marker, remove
from .checkout import Checkout
from .gateway import Change, Git, GitFailed
from .repository import Repository

CARRIED_SETTINGS = ("core.autocrlf", "core.eol")


class WorkingCopy(Checkout):
    def __init__(self, folder: Path, repository: Repository, branch: str) -> None:
        self.folder = folder
        self.repository = repository
        self.branch = branch
        self.git_dir = folder / "work/.git"
        super().__init__(folder / "work", self.git_dir, self.git_dir / "index")
        self._complete = self.git_dir / "tabilet-complete"

    @property
    def exists(self) -> bool:
        return self._complete.exists()

    def create(self, commit: str, also: str = "") -> None:
        self.clone(commit, also)
        try:
            self.advance(commit)
        except GitFailed as failure:
            if "object" in failure.said or "unable to read" in failure.said:
                failure.fix = "The repository lacks a file of its last commit. Run `git fetch --refetch --no-filter`."
            raise
        self._complete.touch()

    def clone(self, commit: str, also: str = "") -> None:
        """With no checkout, `commit` and its history alone: no remote, stash, other branch or once-staged file."""
        for name in ("work", "checks"):
            remove(self.folder / name)
        self.git.forget_objects()
        self.root.mkdir(mode=0o700)
        source = self.repository
        object_format = source.config.get("extensions.objectformat", "sha1")
        Git(self.root, None).run("init", "-q", "--template=", f"--object-format={object_format}", "-b", self.branch)
        self._carry_settings()
        if commit:
            listing = ("for-each-ref", f"--merged={commit}", "--format=%(objectname) %(refname)", "refs/tags")
            tags = source.git.line(*listing).splitlines()
            self.git.receive(source.git, commit, tags=[tag.split()[0] for tag in tags])
            (self.git_dir / "packed-refs").write_bytes(os.fsencode("".join(f"{tag}\n" for tag in tags)))
        if also:
            self.git.receive(source.git, also, known=commit)

    def _carry_settings(self) -> None:
        source = self.repository
        for key in CARRIED_SETTINGS:
            if key in source.config:
                self.git.run("config", key, source.config[key])
        if (source.common_dir / "shallow").exists():
            shutil.copyfile(source.common_dir / "shallow", self.git_dir / "shallow")
        defaults = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git"
        (self.git_dir / "info").mkdir(exist_ok=True)
        for name, key, default in (
            ("exclude", "excludesfile", "ignore"),
            ("attributes", "attributesfile", "attributes"),
        ):
            personal = source.root / os.path.expanduser(source.config.get(f"core.{key}") or defaults / default)
            if personal.is_file():
                shutil.copyfile(personal, self.git_dir / f"info/personal-{name}")
                # Relative, so that it holds in containers too.
                self.git.run("config", f"core.{key}", f".git/info/personal-{name}")
            if (source.common_dir / "info" / name).is_file():
                shutil.copyfile(source.common_dir / "info" / name, self.git_dir / "info" / name)

    def clear_leftovers(self) -> None:
        """Only the holder of the launcher lock works here, so any lock file or probe is a dead controller's."""
        remove(probe_marker(self.root))
        for lock in [*self.folder.glob("*.lock"), *self.git_dir.glob("*.lock"), *self.git_dir.glob("refs/**/*.lock")]:
            lock.unlink(missing_ok=True)

    def advance(self, commit: str) -> None:
        """Move to a commit whose changes are all that the files hold. Ignored files stay."""
        self.git.run("read-tree", "--reset", "-u", self.git.tree_of(commit))
        if commit:
            self.git.run("update-ref", "HEAD", commit)

    def reset(self, commit: str, holding: str = "") -> None:
        """Rebuild the copy at `commit`, with the tree `holding` as uncommitted work."""
        self.force_to(holding or self.git.tree_of(commit))
        if holding:
            self.git.run("read-tree", "--reset", self.git.tree_of(commit))
        if commit:
            self.git.run("update-ref", "HEAD", commit)

    def head(self) -> str:
        return self.git.resolve("HEAD")

    @cached_property
    def _empty_tree(self) -> str:
        return self.git.tree_of("")

    def _tree_with(self, base: str, entries: list[tuple[str, str, str]]) -> str:
        """Rewrite only the folders on the way to each (mode, blob, path), so that a repository's size costs nothing."""
        children = self.git.children(base)
        below: dict[str, list[tuple[str, str, str]]] = {}
        for mode, blob, path in entries:
            name, slash, rest = path.partition("/")
            if slash:
                below.setdefault(name, []).append((mode, blob, rest))
            elif int(mode):
                children[name] = f"{mode} blob {blob}"
            else:
                children.pop(name, None)
        for name, inner in below.items():
            old = children.get(name, "").partition(" tree ")[2]
            if (tree := self._tree_with(old, inner)) != self._empty_tree:
                children[name] = f"040000 tree {tree}"
            elif old:
                del children[name]
        return self.git.make_tree(children)

    def tree_with_changes(self, base: str, changes: list[Change]) -> str:
        return self._tree_with(base, [(change.new_mode, change.new_blob, change.path) for change in changes])

    def tree_with_files(self, base: str, files: Mapping[str, bytes | None]) -> str:
        """`base` with these files written, or deleted where None. The files on disk are not touched."""
        if not files:
            return self.git.tree_id(base)
        executable = {path for path, meta in self.git.children(base, *files).items() if meta.startswith("100755")}
        # A file committed with CRLF keeps it, as under `git add`; others are normalised by their attributes.
        with_cr = {path for path, data in self.git.read(base, *files).items() if b"\r\n" in data}
        entries = []
        for path, content in files.items():
            how = "--no-filters" if path in with_cr else f"--path={path}"
            blob = self.git.line("hash-object", "-w", "--stdin", how, stdin=content or b"")
            entries.append(("0" if content is None else "100755" if path in executable else "100644", blob, path))
        return self._tree_with(base, entries)

    def transplant(self, old: str, work: str, onto: str) -> str | None:
        """The tree of `onto` with the changes from `old` to `work`, or None if they conflict."""
        patch = self.git.run("diff-tree", "-p", "--binary", "--full-index", self.git.tree_of(old), work)
        with tempfile.TemporaryDirectory(dir=self.folder) as nowhere:
            git = Git(Path(nowhere), self.git_dir).using(GIT_INDEX_FILE=f"{nowhere}/index")
            git.run("read-tree", self.git.tree_of(onto))
            try:
                if patch:
                    git.run("apply", "--cached", "--3way", "--whitespace=nowarn", stdin=patch)
                return git.line("write-tree")
            except GitFailed:
                return None

    def commit(self, tree: str, parent: str, message: str, author: str = "") -> str:
        """Make a commit object as the user. No branch moves."""
        people = {
            "AUTHOR": author or self.repository.identity("author"),
            "COMMITTER": self.repository.identity("committer"),
        }
        variables: dict[str, str] = {}
        for role, person in people.items():
            name, _, address = person.removesuffix(">").partition(" <")
            variables |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": address}
        parents = ["-p", parent] if parent else []
        text = message.encode(errors="backslashreplace")
        return self.git.using(**variables).line("commit-tree", "--no-gpg-sign", *parents, tree, stdin=text)
