"""Databases and the like, on a network that has only loopback and that a pool's containers join."""

import contextlib
import threading
import time
from collections.abc import Sequence
from typing import Any

import docker.errors

from ...errors import Stop, not_ready
from ...receipts.plan import Service
from .container import Container
from .engine import Engine
from .monitor import LABEL

READY_SECONDS = 90
HEALTH_SECONDS = 30
LOG_BYTES = 64 << 10
# What an entry point needs to prepare its folders and give up root.
CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID", "KILL", "NET_BIND_SERVICE"]
LISTENING = "0A"


class ServiceSet:
    """One fresh set. An idle sandbox container holds the network, so no service's death can take it away."""

    def __init__(self, engine: Engine, services: Sequence[Service], sandbox: dict[str, Any]) -> None:
        self._engine = engine
        self._services = services
        self._holder = Container(engine, _holder_spec(sandbox))
        self.network = f"container:{self._holder.id}"
        self._ids: dict[str, str] = {}
        self._details: dict[str, dict[str, Any]] = {}
        with engine.answering():
            for service in services:
                self._details[service.name] = engine.api.inspect_image(service.image_id).get("Config") or {}
                self._ids[service.name] = engine.api.create_container_from_config(self._spec(service, sandbox))["Id"]
                engine.api.start(self._ids[service.name])

    def _spec(self, service: Service, sandbox: dict[str, Any]) -> dict[str, Any]:
        host = sandbox["HostConfig"]
        kept = ("SecurityOpt", "UsernsMode", "NanoCpus", "Memory", "MemorySwap", "PidsLimit", "Ulimits", "ShmSize")
        return {
            "Image": service.image_id,
            **({"Cmd": list(service.command)} if service.command else {}),
            "Env": [f"{name}={value}" for name, value in service.environment.items()],
            "Labels": {LABEL: self._engine.owner},
            "Healthcheck": {"Test": ["NONE"]},
            "StopSignal": "SIGKILL",
            "HostConfig": {
                **{name: host[name] for name in kept},
                "NetworkMode": self.network,
                "CapDrop": ["ALL"],
                "CapAdd": CAPABILITIES,
                "LogConfig": {"Type": "json-file", "Config": {"max-size": "4m"}},
                "Tmpfs": dict.fromkeys(
                    self._details[service.name].get("Volumes") or (), "rw,exec,nosuid,nodev,mode=1777"
                ),
                "Mounts": [mount for mount in host["Mounts"] if mount["Target"] == "/etc/hosts"],
            },
        }

    def _passes(self, container: str, argv: Sequence[str], unwanted: threading.Event) -> bool:
        api, deadline = self._engine.api, time.monotonic() + HEALTH_SECONDS
        with contextlib.suppress(docker.errors.APIError):  # it has ended, which the caller finds out
            api.exec_start(started := api.exec_create(container, list(argv))["Id"], detach=True)
            while not unwanted.wait(0.01) and time.monotonic() < deadline:
                if not (state := api.exec_inspect(started))["Running"] and state["ExitCode"] is not None:
                    return bool(state["ExitCode"] == 0)
        return False

    def _listening(self) -> set[int]:
        script = 'for table in /proc/net/tcp*; do while read -r line; do echo "$line"; done < "$table"; done'
        api = self._engine.api
        tables = api.exec_start(api.exec_create(self._holder.id, ["/bin/sh", "-c", script])["Id"])
        rows = (line.split() for line in tables.decode().splitlines())
        return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3:4] == [LISTENING]}

    def _is_ready(self, service: Service, unwanted: threading.Event) -> bool:
        """A port must be open too: PostgreSQL passes its health check while it is still being initialised."""
        config = self._details[service.name]
        exposed = {int(name.partition("/")[0]) for name in config.get("ExposedPorts") or () if not name.endswith("udp")}
        if service.ports or exposed:
            listening = self._listening()
            if not (listening.issuperset(service.ports) if service.ports else listening & exposed):
                return False
        health = service.health or health_command((config.get("Healthcheck") or {}).get("Test") or [])
        return not health or self._passes(self._ids[service.name], health, unwanted)

    def wait_until_ready(self, unwanted: threading.Event) -> None:
        deadline, pause = time.monotonic() + READY_SECONDS, 0.02
        for service in self._services:
            with self._engine.answering():
                while not self._is_ready(service, unwanted):
                    self.require_alive()
                    if time.monotonic() > deadline:
                        raise self._failure(service.name, f"was not ready after {READY_SECONDS} s")
                    if unwanted.wait(pause := min(pause * 1.5, 0.5)):
                        return

    def require_alive(self) -> None:
        with self._engine.answering():
            for name, container in self._ids.items():
                if not (state := self._engine.api.inspect_container(container)["State"])["Running"]:
                    raise self._failure(name, f"ended with exit {state['ExitCode']}")

    def log(self, name: str) -> bytes | None:
        with self._engine.answering():
            return bytes(self._engine.api.logs(self._ids[name], tail=500))[-LOG_BYTES:] if name in self._ids else None

    def _failure(self, name: str, what: str) -> Stop:
        tail = "\n".join((self.log(name) or b"").decode(errors="replace").strip().split("\n")[-20:])
        fix = "That is no test's fault. Try again, or correct the service with `tabilet setup --service`."
        return not_ready(f"The service {name} {what}. Its log ends:\n{tail or '(it is empty)'}", fix)

    def remove(self) -> None:
        for container in self._ids.values():
            with contextlib.suppress(docker.errors.DockerException, OSError):
                self._engine.api.remove_container(container, force=True, v=True)
        self._holder.remove()


def health_command(test: Sequence[str] | str) -> list[str]:
    """A health check as Docker and Compose write it, as an argv."""
    kind, *words = ["CMD-SHELL", test] if isinstance(test, str) else test or ["NONE"]
    return {"CMD": words, "CMD-SHELL": ["/bin/sh", "-c", " ".join(words)]}.get(kind, [])


def _holder_spec(sandbox: dict[str, Any]) -> dict[str, Any]:
    # With `NetworkDisabled`, those that join would get no loopback of its own to share.
    return sandbox | {"NetworkDisabled": False, "HostConfig": sandbox["HostConfig"] | {"Mounts": []}}


def joined(sandbox: dict[str, Any], network: str) -> dict[str, Any]:
    host = sandbox["HostConfig"] | {"NetworkMode": network}
    return sandbox | {"NetworkDisabled": False, "Hostname": "", "HostConfig": host}
