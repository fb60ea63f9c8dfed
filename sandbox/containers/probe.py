"""Questions that only a real container can answer. No text of a model's is run here."""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from ...errors import Stop, not_ready
from ..files import probe_marker
from .sandbox import Containers, Sandbox
from .spec import Layout

PROBE = """
: > "$1" && echo wrote
(: > .git/probe) 2>/dev/null && echo git-writable
for name in memory.max memory/memory.limit_in_bytes pids.max pids/pids.max; do
    [ -r "/sys/fs/cgroup/$name" ] && read -r value < "/sys/fs/cgroup/$name" && echo "limit ${name%%[./]*} $value"
done
"""
SUMS = (
    'for file do if [ -e "./$file" ]; then sum=$(sha256sum < "./$file"); echo "${sum%% *}"; else echo absent; fi; done'
)
LATE_WRITE_SECONDS = 10
FIND_PROGRAMS = """
for program do
    found=
    case $program in
        */*) [ -x "$program" ] && found=1 ;;
        *) IFS=:; for folder in $PATH; do [ -f "$folder/$program" ] && [ -x "$folder/$program" ] && found=1; done ;;
    esac
    echo "${found:-0}"
done
"""


@contextmanager
def without_a_project(sandbox: Sandbox, under: Path) -> Iterator[Containers]:
    with tempfile.TemporaryDirectory(dir=under, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        layout = sandbox.complete(Layout(folder / "work", folder / "work/.git", folder, folder))
        for point in (".git", *layout.mount_points):
            (layout.tree / point).mkdir(parents=True)
        with closing(sandbox.open(layout)) as containers:
            yield containers


def probe_fresh_writes(pool: Containers) -> None:
    """Rewrite a file that a container has just read, and see that the next one gets the new bytes."""
    marker = probe_marker(pool.layout.tree)
    try:
        for content in ("first", "later"):
            marker.write_text(content)
            await_writes(pool, [marker.name])
    finally:
        marker.unlink(missing_ok=True)


def probe_sandbox(pool: Containers) -> None:
    """Prove by one real write that the image runs, that its files are the caller's, and that limits hold."""
    marker, size = probe_marker(pool.layout.tree), pool.layout.terms
    try:
        lines = pool.run(["/bin/sh", "-c", PROBE, "probe", marker.name], 30).output.decode(errors="replace").split("\n")
        owner = marker.stat().st_uid if marker.exists() else None
    except Stop as stop:
        if "/usr/bin/env" not in stop.cause + stop.fix:
            raise
        lines, owner = [], None
    finally:
        marker.unlink(missing_ok=True)
    if not any(lines) or (owner is None and any("/bin/sh" in line and "env" in line for line in lines)):
        raise not_ready(
            "The image cannot run commands: it needs /bin/sh and /usr/bin/env, with mkfifo and rm.",
            "Pass another `--image`, or run `tabilet image build`.",
        )
    if owner != os.getuid() or "git-writable" in lines:
        seen = "could not write to it" if owner is None else f"wrote to it as user {owner}"
        raise not_ready(
            f"The working copy is not mounted as it must be: a container {seen}, and you are user {os.getuid()}.",
            f"Let the engine bind-mount {pool.layout.private} with your ownership (file sharing, user namespaces, "
            "SELinux), or set XDG_STATE_HOME to a folder where it can.",
        )
    # A limit that no file shows is not in force either.
    found = {kind: value for _, kind, value in (line.split() for line in lines if line.startswith("limit "))}
    for kind, most in (("memory", size.memory_gib << 30), ("pids", size.processes)):
        if not (value := found.get(kind, "not set")).isdigit() or int(value) > most:
            raise not_ready(
                f"The engine dropped a resource limit: the one on {kind} is {value} in a container.",
                "Enable the memory and pids cgroup controllers (for a rootless engine, delegate them under cgroup v2).",
            )


def await_writes(pool: Containers, paths: Sequence[str]) -> None:
    """Return once a container sees these files as the host does: their content, or their absence."""
    files = [pool.layout.tree / path for path in paths if path not in pool.layout.pinned]
    files = [file for file in files if not file.is_symlink() and not file.is_dir()]
    sums = [hashlib.sha256(file.read_bytes()).hexdigest() if file.exists() else "absent" for file in files]
    names = [str(file.relative_to(pool.layout.tree)) for file in files]
    deadline = time.monotonic() + LATE_WRITE_SECONDS
    while names and pool.run(["/bin/sh", "-c", SUMS, "sums", *names], 60).output.decode().split() != sums:
        if time.monotonic() > deadline:
            cause = "A container does not see the host's latest writes, so its checks would judge other bytes."
            raise not_ready(cause, "Restart the engine, or change how it shares files. The image needs sha256sum.")
        time.sleep(0.1)


def missing_programs(pool: Containers, programs: Sequence[str]) -> list[str]:
    if not programs:
        return []
    answers = pool.run(["/bin/sh", "-c", FIND_PROGRAMS, "find", *programs], 30).output.split()
    return [program for program, found in zip(programs, answers, strict=False) if found != b"1"]
