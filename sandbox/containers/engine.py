"""Finds the local engine, checks that it can isolate commands, and keeps its cleanup monitor."""

import contextlib
import hashlib
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import docker
import docker.errors
from docker.utils import version_lt

from ...errors import Stop, not_ready
from ..files import Mirror, remove
from . import monitor
from .owner import is_dead, new_owner

if TYPE_CHECKING:
    from .sandbox import Containers
    from .spec import Layout

DEFAULT_SOCKET = Path("/var/run/docker.sock")
USE_SOCKET_FLAG = "name a local Unix socket with `--engine-socket PATH`"
MOST_JOBS = 32
CHORE_SECONDS = 1800
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Image:
    id: str
    environment: tuple[str, ...]
    volumes: tuple[str, ...]
    labels: dict[str, str]
    layers: tuple[str, ...]


def _context_socket() -> Path | None:
    # The SDK would fall back to the default engine in silence on a context that it cannot read.
    folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    fix = f"Run `docker context use default`, or {USE_SOCKET_FLAG}."
    if not (folder / "config.json").exists():
        return None
    try:
        name = json.loads((folder / "config.json").read_bytes()).get("currentContext") or "default"
        if name == "default":
            return None
        meta = folder / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest() / "meta.json"
        host: str = json.loads(meta.read_bytes())["Endpoints"]["docker"]["Host"]
    except (OSError, ValueError, KeyError, AttributeError) as error:
        raise not_ready(f"The current Docker context in {folder} cannot be read: {error}.", fix) from error
    if not host.startswith("unix://"):
        raise not_ready(f"The Docker context {name!r} is a remote engine.", fix)
    return Path(host.removeprefix("unix://"))


def find_socket(chosen: str | None) -> Path:
    if not chosen and os.environ.get("DOCKER_HOST", "").startswith("unix://"):
        chosen = os.environ["DOCKER_HOST"]
    if chosen:
        return Path(chosen.removeprefix("unix://")).absolute()
    for variable in ("DOCKER_HOST", "DOCKER_CONTEXT"):
        if os.environ.get(variable):
            raise not_ready(
                f"{variable} is set, and Tabilet uses only a local engine.",
                f"Run `unset {variable}`, or {USE_SOCKET_FLAG}.",
            )
    rootless = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}") / "docker.sock"
    usable = (path for path in (DEFAULT_SOCKET, rootless) if os.access(path, os.W_OK))
    return _context_socket() or next(usable, DEFAULT_SOCKET)


class Engine:
    """A checked connection. Inside `with`, a monitor removes its containers however this process ends."""

    def __init__(self, chosen_socket: str | None = None, cancel: threading.Event | None = None) -> None:
        """Setting `cancel` ends every command, and every wait for a container."""
        self.socket = find_socket(chosen_socket)
        self.cancel = cancel or threading.Event()
        self.owner = new_owner()
        # A job waits only for jobs that were submitted before it, so they cannot block each other.
        self.jobs = ThreadPoolExecutor(MOST_JOBS)
        # For what must wait until no container is left, such as the removal of folders that they mount.
        self.after_exit = contextlib.ExitStack()
        self.mirrors: dict[Path, Mirror] = {}
        self._connect()

    def _connect(self) -> None:
        with self.answering():
            self.api = docker.APIClient(f"unix://{self.socket}", version="auto", timeout=60)
            self.api.trust_env = False
            info = self.api.info()
        self.version = str(info.get("ServerVersion"))
        self.cpus = int(info["NCPU"])
        self.is_podman = "BuildahVersion" in info
        self._security = " ".join(info.get("SecurityOptions") or [])
        self.memory_bytes = int(info["MemTotal"])
        is_desktop = "Docker Desktop" in str(info.get("OperatingSystem"))
        # In a virtual machine, which sees the host's files through a file server.
        self.is_virtual = is_desktop or sys.platform != "linux"
        self.maps_root_to_caller = self.uses("rootless") or (is_desktop and sys.platform == "linux")
        self.mounts_overlays = not (self.is_virtual or self.is_podman or self.uses("rootless") or self.uses("userns"))
        log.debug("engine %s at %s, with %s", self.version, self.socket, self._security)
        if version_lt(self.api.api_version, "1.40"):
            raise not_ready(
                f"Engine {self.version} cannot make non-recursive bind mounts.",
                "Upgrade to Docker Engine 19.03 or later.",
            )

    def uses(self, feature: str) -> bool:
        """Whether the engine runs with `rootless`, `userns` or `selinux`."""
        return f"name={feature}" in self._security

    @contextlib.contextmanager
    def answering(self) -> Iterator[None]:
        """Turn the SDK's failures into a stop that says what to do."""
        try:
            yield
        except docker.errors.APIError as error:
            raise not_ready(f"The engine refused a request: {error.explanation}", "Run `tabilet doctor`.") from error
        except (docker.errors.DockerException, OSError) as error:
            if self.socket.exists() and not os.access(self.socket, os.W_OK):
                raise not_ready(
                    f"You may not use the engine's socket {self.socket}.",
                    "Run `sudo usermod -aG docker $USER` and log in again, or use rootless Docker.",
                ) from error
            raise not_ready(
                f"No Docker engine answers at {self.socket}.",
                f"Start one (`sudo systemctl start docker`), or {USE_SOCKET_FLAG}.",
            ) from error

    def find_image(self, name: str) -> Image | None:
        with self.answering():
            try:
                found = self.api.inspect_image(name)
            except docker.errors.NotFound:
                return None
        config = found.get("Config") or {}
        return Image(
            found["Id"],
            tuple(config.get("Env") or ()),
            tuple(config.get("Volumes") or ()),
            config.get("Labels") or {},
            tuple((found.get("RootFS") or {}).get("Layers") or ()),
        )

    def image(self, name: str) -> Image:
        if found := self.find_image(name):
            return found
        raise not_ready(
            f"The image {name} is not on this machine, and a horizon never pulls one.",
            f"Run `docker pull {name}`, or build one for the project with `tabilet image build`.",
        )

    def containers(self, image: Image, layout: "Layout", spare: int = 0) -> "Containers":
        """`spare` of them are kept started."""
        from .pool import Pool

        return Pool(self, image, layout, spare)

    def probe(self, containers: "Containers") -> None:
        """Raises a stop unless they are isolated, limited and mounted as they must be."""
        from .probe import probe_fresh_writes, probe_sandbox

        probe_sandbox(containers)
        if self.is_virtual:
            probe_fresh_writes(containers)

    def remove_folder(self, folder: Path, image: Image) -> None:
        """Also one with files of root's in it, which only a container can remove for an ordinary user."""
        with contextlib.suppress(OSError):
            return remove(folder)
        rights = {"ReadonlyRootfs": True, "CapDrop": ["ALL"], "CapAdd": ["DAC_OVERRIDE", "FOWNER"]}
        command = ["/usr/bin/env", "-i", "/bin/rm", "-rf", *(f"/mnt/{name}" for name in os.listdir(folder))]
        with self.chore(image, command, folder, rights):
            return remove(folder)

    @contextlib.contextmanager
    def chore(
        self, image: Image, command: list[str], folder: Path, rights: dict[str, Any]
    ) -> Iterator[tuple[str, int]]:
        """Run a command of Tabilet's own as root, with `folder` at /mnt. Gives the ended container and its status."""
        host = rights | {
            "NetworkMode": "none",
            "SecurityOpt": ["no-new-privileges", "label=disable"],
            "Mounts": [{"Type": "bind", "Source": str(folder), "Target": "/mnt"}],
        }
        spec = {"Image": image.id, "Entrypoint": command, "User": "0:0", "Labels": {monitor.LABEL: self.owner}}
        with self.answering():
            container = self.api.create_container_from_config(spec | {"HostConfig": host})["Id"]
            self.api.start(container)
            status = self.api.wait(container, timeout=CHORE_SECONDS)["StatusCode"]
        try:
            yield container, status
        finally:
            with self.answering():
                self.api.remove_container(container, force=True, v=True)

    def __enter__(self) -> Self:
        with self.answering():
            monitor.remove_owned(str(self.socket), is_dead)
        self._monitor = subprocess.Popen(
            [sys.executable, "-I", "-S", monitor.__file__, self.socket, self.owner],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
            start_new_session=True,
        )
        return self

    def __exit__(self, *_: object) -> None:
        self.jobs.shutdown()
        self._monitor.communicate(monitor.ALL_STARTED)
        if self._monitor.returncode:  # it was killed, so its job falls to us
            with contextlib.suppress(OSError):
                monitor.remove_owned(str(self.socket), self.owner.__eq__)
        with contextlib.suppress(Stop, OSError):  # the next launch, or `gc`, tries again
            self.after_exit.close()
        self.api.close()
