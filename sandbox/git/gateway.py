"""The Git gateway: the only place that starts Git, and it never lets Git start anything else."""

import contextlib
import logging
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Self

from ...errors import FREE_SPACE, Exit, Stop, not_ready

OLDEST_VERSION = (2, 32)
INERT = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "",
    "core.untrackedCache": "false",
    "core.quotePath": "false",
    "core.fsync": "committed",
    "commit.gpgSign": "false",
    "log.showSignature": "false",
    "merge.verifySignatures": "false",
    "merge.autoStash": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
    "diff.autoRefreshIndex": "false",
}
MOST_REMEMBERED = 1000
LARGEST_REMEMBERED_BYTES = 32 << 10
PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--ignore-submodules=all")
OUT_OF_ROOM = re.compile(r"(?i)no space left|out of diskspace|quota exceeded|unable to write (file|.*index file)")
PERSONAL_VARIABLES = (
    "HOME",
    "XDG_CONFIG_HOME",
    "SUDO_UID",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
)
log = logging.getLogger(__name__)


class GitFailed(Stop):
    def __init__(self, command: str, said: str) -> None:
        self.said = said
        self.is_out_of_room = bool(OUT_OF_ROOM.search(said))
        fix = FREE_SPACE if self.is_out_of_room else "Fix what Git reports."
        super().__init__(Exit.SETUP, f"git {command} failed: {said}", fix)


def nul_joined(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _are_ids(*names: str) -> bool:
    return all(re.fullmatch(r"[0-9a-f]{40}([0-9a-f]{24})?", name) for name in names)


@dataclass(frozen=True)
class Git:
    """Git for one work tree. Only a `personal` one reads the user's global and system settings."""

    tree: Path
    git_dir: Path | None
    personal: bool = False
    settings: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    _answers: dict[tuple[tuple[str, ...], bytes], bytes] = field(default_factory=dict, compare=False, repr=False)

    def using(self, **variables: str) -> Self:
        return replace(self, variables={**self.variables, **variables})

    def _environment(self) -> dict[str, str]:
        inherited = ("PATH", "TZ", *(PERSONAL_VARIABLES if self.personal else ()))
        settings = INERT | dict(self.settings)
        environment = {name: os.environ[name] for name in inherited if name in os.environ} | {
            "LC_ALL": "C.UTF-8",
            "GIT_LITERAL_PATHSPECS": "1",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_NO_LAZY_FETCH": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_ALLOW_PROTOCOL": "none",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_DEFAULT_REF_FORMAT": "files",
            "GIT_CONFIG_COUNT": str(len(settings)),
        }
        for number, (key, value) in enumerate(settings.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        if not self.personal:
            environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        return environment | dict(self.variables)

    def run(
        self,
        *args: str,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        accept: tuple[int, ...] = (0,),
        seconds: float = 600,
        most_bytes: int = -1,
    ) -> bytes:
        """Run Git in a session of its own, so that a signal to ours cannot cut a write short."""
        place = [f"--git-dir={self.git_dir}", f"--work-tree={self.tree}"] if self.git_dir else []
        with tempfile.TemporaryFile() as errors, _as_file(stdin) as source:
            try:
                process = subprocess.Popen(
                    ["git", "--no-pager", *place, *args],
                    stdin=source,
                    stdout=stdout or subprocess.PIPE,
                    stderr=errors,
                    cwd=self.tree,
                    env=self._environment(),
                    start_new_session=True,
                )
            except FileNotFoundError as error:
                raise not_ready(f"{error.filename} was not found.", "Install Git 2.32 or later.") from error
            timer = threading.Timer(seconds, _kill, (process,))
            timer.daemon = True
            timer.start()
            with process:
                output = process.stdout.read(most_bytes) if process.stdout else b""
                if cut := len(output) == most_bytes:
                    _kill(process)
            timer.cancel()
            log.debug("git %.300s: exit %d, in %s", " ".join(args), process.returncode, self.tree)
            if cut or process.returncode in accept:
                return output
            if process.returncode == -signal.SIGKILL:
                raise GitFailed(args[0], f"it was stopped; the time limit is {seconds:g} s")
            errors.seek(0)
            raise GitFailed(args[0], errors.read(4000).decode(errors="replace").strip())

    def line(self, *args: str, stdin: bytes = b"", accept: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self.run(*args, stdin=stdin, accept=accept)).removesuffix("\n")

    def fields(self, *args: str, stdin: bytes = b"", accept: tuple[int, ...] = (0,)) -> list[str]:
        """The output of a command run with `-z`."""
        return _fields(self.run(*args, stdin=stdin, accept=accept))

    def _about(self, objects: Sequence[str], *args: str, stdin: bytes = b"") -> bytes:
        """Ask about objects. What an ID stands for never changes, so Git is asked about it only once."""
        if (answer := self._answers.get((args, stdin))) is None:
            answer = self.run(*args, stdin=stdin)
            if len(self._answers) >= MOST_REMEMBERED:
                self.forget_objects()
            if _are_ids(*objects) and len(stdin) + len(answer) <= LARGEST_REMEMBERED_BYTES:
                self._answers[args, stdin] = answer
        return answer

    def forget_objects(self) -> None:
        self._answers.clear()

    def tree_id(self, commit: str) -> str:
        return self._about([commit], "rev-parse", "--verify", f"{self.tree_of(commit)}^{{tree}}").decode().strip()

    def children(self, tree: str, *paths: str) -> dict[str, str]:
        """The mode, type and ID of each entry of a tree, or of these paths in it."""
        listed = _fields(self._about([tree], "ls-tree", "-z", tree, "--", *paths)) if tree else []
        return {name: meta for meta, name in (entry.split("\t", 1) for entry in listed)}

    def make_tree(self, children: Mapping[str, str]) -> str:
        listed = nul_joined(f"{meta}\t{name}" for name, meta in children.items())
        return self._about([], "mktree", "-z", stdin=listed).decode().strip()

    def resolve(self, name: str) -> str:
        """The object that `name` stands for, or "" if there is none."""
        return self.line("rev-parse", "--quiet", "--verify", "--end-of-options", name, accept=(0, 1))

    def has(self, commit: str) -> bool:
        return bool(commit and self.resolve(f"{commit}^{{commit}}"))

    def is_ancestor(self, commit: str, tip: str) -> bool:
        if not tip or tip == commit:
            return tip == commit
        return self.has(commit) and self.line("merge-base", commit, tip, accept=(0, 1)) == commit

    def files(self, commit: str) -> list[str]:
        return _fields(self._about([commit], "ls-tree", "-r", "-z", "--name-only", commit)) if commit else []

    def entries(self, commit: str, *under: str) -> list["Entry"]:
        """What a commit holds at or below these paths, with sizes, so that a caller can choose what to load."""
        listed = _fields(self._about([commit], "ls-tree", "-r", "-l", "-z", commit, "--", *under)) if commit else []
        found = []
        for meta, path in (line.split("\t", 1) for line in listed):
            mode, _, blob, size = meta.split()
            found.append(Entry(path, mode, blob, int(size) if size.isdigit() else 0))
        return found

    def contents(self, entries: Sequence["Entry"]) -> dict[str, bytes]:
        if not entries:
            return {}
        blobs = [entry.blob for entry in entries]
        batch = self._about(blobs, "cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs).encode())
        contents, at = {}, 0
        for entry in entries:
            start = batch.index(b"\n", at) + 1
            contents[entry.path] = batch[start : start + entry.size]
            at = start + entry.size + 1
        return contents

    def read(self, commit: str, *paths: str, most_bytes: int = 8 << 20) -> dict[str, bytes]:
        """The committed regular files at or below these paths, less any that are too large."""
        entries = self.entries(commit, *paths) if paths else []
        return self.contents([entry for entry in entries if entry.is_file and entry.size <= most_bytes])

    def read_through_links(self, commit: str, path: str, most_bytes: int) -> bytes:
        """The start of a committed file, which may be a link to another one in the same commit."""
        asked = os.fsencode(f"{commit}:{path}\n")
        answer = self.run("cat-file", "--batch", "--follow-symlinks", stdin=asked, most_bytes=most_bytes + 100)
        header, _, rest = answer.partition(b"\n")
        return rest[: int(header.split()[2])] if header.split()[1:2] == [b"blob"] else b""

    def ignore_sources(self, paths: Iterable[str]) -> dict[str, str]:
        """For each of the paths that is ignored, the file whose rule ignores it."""
        if not (listed := nul_joined(f"./{path}" for path in paths)):
            return {}
        git = self.using(GIT_LITERAL_PATHSPECS="0")
        fields = git.fields("check-ignore", "-v", "-z", "--stdin", stdin=listed, accept=(0, 1, 128))
        rules = zip(fields[::4], fields[2::4], fields[3::4], strict=True)
        return {path.removeprefix("./"): source for source, pattern, path in rules if not pattern.startswith("!")}

    def tree_of(self, commit: str) -> str:
        """A tree-ish for a commit, where "" is the start of a repository that has none."""
        return commit or self.line("hash-object", "-w", "-t", "tree", "--stdin")

    @contextlib.contextmanager
    def _without_attributes(self) -> Iterator["Git"]:
        """So that `-diff` cannot hide a file from its reader."""
        with tempfile.TemporaryDirectory() as nowhere:
            yield replace(self, tree=Path(nowhere)).using(GIT_INDEX_FILE=f"{nowhere}/index")

    def mentions(self, commit: str, words: Iterable[str]) -> set[tuple[str, str]]:
        """Each committed text file that holds one of these words, with that word."""
        wanted = os.fsencode("".join(f"{word}\n" for word in words if "\n" not in word))
        with self._without_attributes() as bare:
            found = bare.run("grep", "-IFozw", "-f", "-", self.tree_id(commit), stdin=wanted, accept=(0, 1))
        return set(re.findall(r"(?s)\w+:(.*?)\0([^\n]*)\n", os.fsdecode(found)))

    def diff(self, old: str, new: str, *paths: str, most_bytes: int = 8 << 20, context: int = 3) -> str:
        with self._without_attributes() as bare:
            output = bare.run(
                "diff-tree",
                "-p",
                f"-U{context}",
                *PLAIN_DIFF,
                self.tree_of(old),
                new,
                "--",
                *paths,
                most_bytes=most_bytes,
            )
        return output.decode(errors="replace") + ("\n[the diff is cut here]\n" if len(output) == most_bytes else "")

    def changes(self, old: str, new: str) -> list["Change"]:
        fields = _fields(self._about([old, new], "diff-tree", "-r", "-z", "--no-renames", self.tree_of(old), new))
        return [Change(path, *meta[1:].split()[:4]) for meta, path in zip(fields[::2], fields[1::2], strict=True)]

    def filtered(self, paths: bytes, drivers: Iterable[str]) -> dict[str, str]:
        """Which of the NUL-joined paths select one of these filter drivers."""
        if not (wanted := set(drivers)):
            return {}
        fields = self.fields("check-attr", "-z", "--stdin", "filter", stdin=paths)
        return {path: driver for path, driver in zip(fields[::3], fields[2::3], strict=True) if driver in wanted}

    def receive(self, source: "Git", commit: str, *, known: str = "", tags: Iterable[str] = ()) -> None:
        """Copy a commit and its history from `source`, and no other object. No transport is involved."""
        wanted = "\n".join([commit, *tags, *([f"^{known}"] if known else []), ""]).encode()
        # In the private one of the two, so that the user's disk needs room for it only once.
        with tempfile.TemporaryFile(dir=(source if self.personal else self).git_dir) as pack:
            # Deltas that exist are reused; searching for new ones would take longer than it saves.
            options = ("--revs", "--stdout", "--quiet", "--delta-base-offset", "--missing=allow-any", "--window=0")
            source.run("pack-objects", *options, stdin=wanted, stdout=pack)
            small = pack.tell() < 1 << 18
            pack.seek(0)
            self.run(*(("unpack-objects", "-q") if small and known else ("index-pack", "--stdin")), stdin=pack)


@dataclass(frozen=True)
class Entry:
    path: str
    mode: str
    blob: str
    size: int

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


@dataclass(frozen=True)
class Change:
    path: str
    old_mode: str
    new_mode: str
    old_blob: str
    new_blob: str

    @property
    def added(self) -> bool:
        return self.old_mode == "000000"

    @property
    def deleted(self) -> bool:
        return self.new_mode == "000000"

    @property
    def undone(self) -> "Change":
        return Change(self.path, self.new_mode, self.old_mode, self.new_blob, self.old_blob)


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS says the latter of an ended group
        os.killpg(process.pid, signal.SIGKILL)


def _as_file(stdin: bytes | IO[bytes]) -> contextlib.AbstractContextManager[IO[bytes] | int]:
    if not isinstance(stdin, bytes):
        return contextlib.nullcontext(stdin)
    if not stdin:
        return contextlib.nullcontext(subprocess.DEVNULL)
    file = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
    file.write(stdin)
    file.seek(0)
    return file


def git_version() -> str:
    version = Git(Path("/"), None).line("version").split()[2]
    if tuple(map(int, version.split(".")[:2])) < OLDEST_VERSION:
        raise not_ready(f"Git {version} is too old.", "Install Git 2.32 or later.")
    return version
