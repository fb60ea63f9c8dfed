"""What every container is: its isolation, limits, mounts and environment."""

import hashlib
import os
import resource
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from ...errors import not_ready
from ...receipts.plan import SandboxTerms
from ..files import WORKSPACE
from ..installed import Installed
from .engine import Engine, Image
from .monitor import LABEL

FILE_BYTES = 2 << 30
PODMAN_ULIMIT = 32768
HOME = "/home/tabilet"
# Tests that make commits need someone to make them as. It is never the user.
PERSON, ADDRESS = "Tabilet Sandbox", "sandbox@tabilet.invalid"
PID_1 = Path(__file__).with_name("pid1.sh").read_text()


@dataclass(frozen=True)
class Layout:
    """Where a container's view of the project comes from on the host."""

    tree: Path
    git_dir: Path
    private: Path
    project: Path
    shares: Sequence[str] = ()
    caches: Sequence[str] = ()
    # Further folders of the host's, by their place in the container.
    readable: Mapping[str, Path] = field(default_factory=dict)
    writable: Mapping[str, Path] = field(default_factory=dict)

    installed: Installed | None = None
    # Submodules and large files, read-only, by their path in the tree.
    pinned: Mapping[str, Path] = field(default_factory=dict)
    terms: SandboxTerms = field(default_factory=SandboxTerms)
    # Only an install's step that fetches has one.
    network: str = ""

    @property
    def layers(self) -> dict[str, Path]:
        return self.installed.layers([*self.shares, *self.caches]) if self.installed else {}

    def cache_folder(self, cache: str) -> Path:
        return _private_folder(self, "caches", cache)

    @property
    def mount_points(self) -> list[str]:
        """The outermost folders of the tree that something is mounted on."""
        paths = {*self.shares, *self.caches, *(path for path, source in self.pinned.items() if source.is_dir())}
        paths |= {place.removeprefix(f"{WORKSPACE}/") for place in self.layers if place.startswith(f"{WORKSPACE}/")}
        return sorted(path for path in paths if not any(path.startswith(f"{other}/") for other in paths))


def _bind(source: Path, target: str, *, writable: bool = False) -> dict[str, Any]:
    return {
        "Type": "bind",
        "Source": str(source),
        "Target": target,
        "ReadOnly": not writable,
        "BindOptions": {"NonRecursive": True},
    }


def _private_folder(layout: Layout, kind: str, path: str) -> Path:
    folder = layout.private / kind / hashlib.sha256(path.encode()).hexdigest()[:16]
    for level in (folder.parent, folder):
        level.mkdir(mode=0o700, exist_ok=True)
    return folder


def _share(layout: Layout, path: str) -> Iterator[dict[str, Any]]:
    """Mount a shared folder read-only, with room for the caches inside it."""
    source = layout.project / path
    inner = [cache.removeprefix(f"{path}/") for cache in layout.caches if cache.startswith(f"{path}/")]
    if all((source / cache).is_dir() for cache in inner):
        yield _bind(source, f"{WORKSPACE}/{path}")
        return
    # A mount point is missing and the user's folder is not ours to write: rebuild this level in private.
    frame = _private_folder(layout, "frames", path)
    for cache in inner:
        (frame / cache).mkdir(parents=True, exist_ok=True)
    yield _bind(frame, f"{WORKSPACE}/{path}")
    for entry in sorted(source.iterdir()):
        stand_in = frame / entry.name
        if entry.is_symlink():
            if not os.path.lexists(stand_in):
                stand_in.symlink_to(entry.readlink())
        elif entry.name not in inner and (entry.is_dir() or entry.is_file()):
            stand_in.mkdir(exist_ok=True) if entry.is_dir() else stand_in.touch()
            yield from _share(layout, f"{path}/{entry.name}")


def _identity_files(engine: Engine, layout: Layout, uid: int, gid: int) -> Iterator[dict[str, Any]]:
    root_user, root_group = ("root:x:0:0::/root:/bin/sh\n" if uid else ""), ("root:x:0:\n" if gid else "")
    files = {
        "passwd": f"{root_user}{'tabilet' if uid else 'root'}:x:{uid}:{gid}:{PERSON}:{HOME}:/bin/sh\n",
        "group": f"{root_group}{'tabilet' if gid else 'root'}:x:{gid}:\n",
        "gitconfig": f"[user]\nname = {PERSON}\nemail = {ADDRESS}\n",
    }
    if not layout.network:
        names = " ".join(["localhost", "tabilet", *(service.name for service in layout.terms.services)])
        files["hosts"] = f"127.0.0.1 {names}\n::1 localhost\n"
    if engine.is_virtual:  # there, a mount's root may seem to be root's
        files["gitconfig"] += f"[safe]\ndirectory = {WORKSPACE}\n"
    folder = layout.private / "etc"
    folder.mkdir(mode=0o700, exist_ok=True)
    for name, text in files.items():
        (folder / name).touch(mode=0o600)
        if (folder / name).read_text() != text:
            (folder / name).write_text(text)
        if layout.terms.services:  # they read it as users of their own
            (folder / name).chmod(0o644)
        yield _bind(folder / name, f"/etc/{name}")


def _frozen_volumes(engine: Engine, image: Image) -> Iterator[dict[str, Any]]:
    """An image's VOLUME would be writable despite the read-only root: keep its files, read-only."""
    for path in map(os.path.normpath, image.volumes):
        if path in ("/tmp", HOME, WORKSPACE):
            continue
        if PurePosixPath(path).is_relative_to(WORKSPACE):
            raise not_ready(
                f"The image declares VOLUME {path}, which would hide part of the project.",
                "Build the image without that line.",
            )
        name = "tabilet-" + hashlib.sha256(f"{engine.owner} {image.id} {path}".encode()).hexdigest()[:24]
        with engine.answering():
            engine.api.create_volume(name, labels={LABEL: engine.owner})
        yield {"Type": "volume", "Source": name, "Target": path, "ReadOnly": True}


def _environment(image: Image, account: str, chosen: Mapping[str, str]) -> list[str]:
    values = {
        "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "SHELL": "/bin/sh",
        "EMAIL": ADDRESS,  # for a Git that does not read /etc/gitconfig
        "CI": "true",
        "GIT_OPTIONAL_LOCKS": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    for entry in image.environment:
        name, _, value = entry.partition("=")
        if not name.lower().endswith("_proxy"):
            values[name] = value
    own = {"HOME": HOME, "TMPDIR": "/tmp", "USER": account, "LOGNAME": account}
    return [f"{name}={value}" for name, value in {**values, **own, **chosen}.items()]


def _ulimits(engine: Engine) -> list[dict[str, Any]]:
    limits = {"fsize": FILE_BYTES, "core": 0}
    if engine.is_podman:  # given any limit, it drops its configured ones and asks for more than the host may allow
        for name, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
            own = resource.getrlimit(kind)[1]
            limits[name] = PODMAN_ULIMIT if own == resource.RLIM_INFINITY else min(own, PODMAN_ULIMIT)
    return [{"Name": name, "Soft": most, "Hard": most} for name, most in limits.items()]


def container_spec(engine: Engine, image: Image, layout: Layout) -> dict[str, Any]:
    """The engine's create request."""
    uid, gid = (0, 0) if engine.maps_root_to_caller else (os.getuid(), os.getgid())
    memory = layout.terms.memory_gib << 30
    environment = _environment(image, "tabilet" if uid else "root", layout.terms.env)
    scratch = "rw,exec,nosuid,nodev,mode=1777,size=2g"
    tmpfs = {"/tmp": scratch, HOME: scratch}
    mounts = [
        _bind(layout.tree, WORKSPACE, writable=True),
        _bind(layout.git_dir, f"{WORKSPACE}/.git"),
        *_identity_files(engine, layout, uid, gid),
        *(_bind(source, f"{WORKSPACE}/{path}") for path, source in layout.pinned.items()),
        *_frozen_volumes(engine, image),
        *(mount for share in layout.shares for mount in _share(layout, share)),
        *(_bind(layout.cache_folder(cache), f"{WORKSPACE}/{cache}", writable=True) for cache in layout.caches),
        *(_bind(source, target) for target, source in layout.readable.items()),
        *(_bind(source, target, writable=True) for target, source in layout.writable.items()),
    ]
    return {
        "Image": image.id,
        "Entrypoint": ["/usr/bin/env", "-i", *environment, "/bin/sh", "-c"],
        "Cmd": [PID_1],
        "User": f"{uid}:{gid}",
        "Hostname": "" if layout.network else "tabilet",
        "WorkingDir": WORKSPACE,
        "Labels": {LABEL: engine.owner},
        "Healthcheck": {"Test": ["NONE"]},
        "NetworkDisabled": not layout.network,
        "StopSignal": "SIGKILL",
        **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
        "HostConfig": {
            "NetworkMode": layout.network or "none",
            "ReadonlyRootfs": True,
            "Init": False,
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges", *(["label=disable"] if engine.uses("selinux") else [])],
            "UsernsMode": "host" if engine.uses("userns") else "",
            "NanoCpus": min(layout.terms.cpus, engine.cpus) * 10**9,
            "Memory": memory,
            "MemorySwap": memory,
            "PidsLimit": layout.terms.processes,
            "ShmSize": min(2 << 30, memory),
            "Ulimits": _ulimits(engine),
            "LogConfig": {"Type": "none"},
            "Tmpfs": tmpfs,
            "Mounts": mounts,
        },
    }
