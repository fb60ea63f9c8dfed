"""Where the suite is started as root, it runs as a user whose only privilege is the engine's socket."""

import ctypes
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

USER = "nobody"
SOCKET = os.environ.get("TABILET_TEST_SOCKET") or "/var/run/docker.sock"
CLONE_NEWNS = 0x20000
ENGINES_VIEW = "TABILET_TEST_MOUNTS"


def open_the_way(*needed):
    """Python or the checkout may lie in root's home. For this process and its children alone, they can be reached."""
    closed = {}
    for path in (Path(path).resolve() for path in needed):
        if above := [folder for folder in reversed((path, *path.parents)) if not folder.stat().st_mode & 0o001]:
            closed.setdefault(above[0], []).append(path)
    if not closed:
        return
    os.environ[ENGINES_VIEW] = f"/proc/{os.getpid()}/fd/{os.open('/proc/self/ns/mnt', os.O_RDONLY)}"
    if ctypes.CDLL(None).unshare(CLONE_NEWNS):
        sys.exit(f"Only root can enter {', '.join(map(str, closed))}. Run the tests as another user.")
    subprocess.run(["mount", "--make-rslave", "/"], check=True)
    for folder, paths in closed.items():
        view = Path(tempfile.mkdtemp())
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", view], check=True)
        for path in sorted(paths):
            for kept in path.iterdir() if path == folder else [path]:
                place = view / kept.relative_to(folder)
                place.mkdir(parents=True, exist_ok=True) if kept.is_dir() else place.touch()
                subprocess.run(["mount", "--bind", kept, place], check=True)
        subprocess.run(["mount", "--move", view, folder], check=True)
        view.rmdir()
    os.chdir(os.getcwd())


def become(home):
    """This process can still be root for a moment. No program that it starts can."""
    user = pwd.getpwnam(USER)
    os.chown(home, user.pw_uid, user.pw_gid)
    os.environ.update(HOME=str(home), USER=USER, LOGNAME=USER)
    os.environ["PATH"] = ":".join(
        folder for folder in os.environ["PATH"].split(":") if not folder.startswith(pwd.getpwuid(0).pw_dir)
    )
    os.setgroups([os.stat(SOCKET).st_gid] if os.path.exists(SOCKET) else [])
    os.setresgid(user.pw_gid, user.pw_gid, 0)
    os.setresuid(user.pw_uid, user.pw_uid, 0)


def can_be_root():
    return sys.platform == "linux" and os.getresuid()[2] == 0


@contextmanager
def as_root():
    uid, gid = os.getuid(), os.getgid()
    os.setresuid(0, 0, 0)
    os.setresgid(0, 0, 0)
    try:
        yield
    finally:
        os.setresgid(gid, gid, 0)
        os.setresuid(uid, uid, 0)


@contextmanager
def small_disk(folder, size):
    # A file system in a file, since the engine has another view of the mounts, and both must see the same one.
    if not (can_be_root() and shutil.which("mkfs.ext4") and os.path.exists("/dev/loop-control")):
        pytest.skip("needs root and a loop device, to mount a file system")
    folder.mkdir(parents=True, exist_ok=True)
    views = [[], *([["nsenter", f"--mount={os.environ[ENGINES_VIEW]}"]] if ENGINES_VIEW in os.environ else [])]
    with tempfile.NamedTemporaryFile() as file:
        owner = f"root_owner={os.getuid()}:{os.getgid()}"
        subprocess.run(["mkfs.ext4", "-q", "-m0", "-O", "^has_journal", "-E", owner, file.name, size], check=True)
        with as_root():
            for view in views:
                subprocess.run([*view, "mount", "-o", "loop", file.name, folder], check=True)
            (folder / "lost+found").rmdir()
        try:
            yield folder
        finally:
            with as_root():
                for view in views:
                    subprocess.run([*view, "umount", "--lazy", folder], check=True)
