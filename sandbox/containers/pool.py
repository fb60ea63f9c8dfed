"""Gives every command a container that has run nothing before and runs nothing after."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

from ...errors import interrupted, not_ready
from .container import POLL_SECONDS, Container, DiskGuard, Result
from .engine import Engine, Image
from .layers import Layers
from .probe import await_writes
from .services import ServiceSet, joined
from .spec import Layout, container_spec

# After a command, the caller's next request gets the processor before the engine does.
HEAD_START_SECONDS = 0.02


@dataclass(frozen=True)
class _Surroundings:
    """What a pool's containers share: views of what is installed, and services."""

    mounts: list[dict[str, Any]]
    services: ServiceSet | None


@dataclass(frozen=True)
class _Used:
    container: Container
    stopped: Future[int]
    removed: Future[None]
    awaited: threading.Event


class Pool:
    """Starts containers ahead of need, and removes them after use.

    It has no lock. Only the caller's thread changes the pool, and each job in the background has one container.
    """

    def __init__(self, engine: Engine, image: Image, layout: Layout, spare: int = 0) -> None:
        """One container is started now. After each command, up to `spare` are kept started."""
        self.layout = layout
        self._engine = engine
        self._spare = spare
        self._spec = container_spec(engine, image, layout)
        self._disk = DiskGuard(layout.private)
        self._layers = Layers(engine, image, layout)
        self._closed = threading.Event()
        self._commands_run = 0
        self._used: list[_Used] = []
        self._surroundings = engine.jobs.submit(self._surround)
        self._fresh = deque([engine.jobs.submit(self._start)])

    def _surround(self) -> _Surroundings:
        mounts = self._layers.mounts()
        wanted = self.layout.terms.services
        services = ServiceSet(self._engine, wanted, self._spec) if wanted else None
        if services:
            services.wait_until_ready(self._closed)
        return _Surroundings(mounts, services)

    def _start(self, delay: float = 0) -> Container:
        around, host = self._surroundings.result(), self._spec["HostConfig"]
        if self._closed.wait(delay):
            raise interrupted()
        spec = self._spec | {"HostConfig": host | {"Mounts": host["Mounts"] + around.mounts}}
        return Container(self._engine, joined(spec, around.services.network) if around.services else spec)

    def run(
        self,
        argv: Sequence[str],
        seconds: float,
        *,
        verified: bool = False,
        cancel: threading.Event | None = None,
        written: Sequence[str] = (),
    ) -> Result:
        def is_cancelled() -> bool:
            return self._engine.cancel.is_set() or bool(cancel and cancel.is_set())

        if written and self._engine.is_virtual:
            await_writes(self, written)
        if verified:
            self.wait_for_stop()
        container = self._take(is_cancelled)
        try:
            result = container.run(argv, seconds, self._disk, is_cancelled, verified=verified)
        finally:
            self._retire(container)
        # A service's death is a fault of the set-up, and must never pass for a test's.
        if verified and (services := self._surroundings.result().services):
            services.require_alive()
        return result

    def _take(self, is_cancelled: Callable[[], bool]) -> Container:
        # Idle containers die with an engine restart, or fail to start during one, so try past all of them.
        for tries_left in reversed(range(len(self._fresh) + 2)):
            if not self._fresh:
                self._fresh.append(self._engine.jobs.submit(self._start))
            while not wait([self._fresh[0]], POLL_SECONDS).done:
                if is_cancelled():
                    raise interrupted()
            starting = self._fresh.popleft()
            if starting.exception() and tries_left:
                continue
            if (container := starting.result()).waiting:
                return container
            self._engine.jobs.submit(container.remove)
        raise not_ready(
            "Containers of this image end as soon as they start.",
            "Use an image for this machine's architecture that has /bin/sh and /usr/bin/env, with mkfifo and rm.",
        )

    def _retire(self, container: Container) -> None:
        jobs, awaited = self._engine.jobs, threading.Event()

        def stop() -> int:
            awaited.wait(HEAD_START_SECONDS)
            return container.stop()

        def remove() -> None:
            if not stopped.exception():
                container.remove()

        stopped = jobs.submit(stop)
        self._used = [used for used in self._used if not used.removed.done() or used.stopped.exception()]
        self._used.append(_Used(container, stopped, jobs.submit(remove), awaited))
        # The spares grow with use, since a launch needs the processor too.
        self._commands_run += 1
        while len(self._fresh) < min(self._spare, self._commands_run):
            self._fresh.append(jobs.submit(self._start, HEAD_START_SECONDS))

    def wait_for_stop(self) -> None:
        for used in self._used:
            used.awaited.set()
            if used.stopped.exception():
                used.container.stop()  # ask again: the engine may be back

    def service_log(self, name: str) -> bytes | None:
        services = self._surroundings.result().services if self.layout.terms.services else None
        return services.log(name) if services else None

    def close(self) -> None:
        """It waits for nothing. What the jobs cannot remove, the engine's monitor does."""
        if self._closed.is_set():
            return
        self._closed.set()
        self._disk.release_reserve()
        jobs = self._engine.jobs
        removals = [jobs.submit(self._remove_unused, starting) for starting in self._fresh]
        jobs.submit(self._remove_surroundings, removals + [used.removed for used in self._used])

    def _remove_unused(self, starting: Future[Container]) -> None:
        starting.result().remove()

    def _remove_surroundings(self, after: list[Future[None]]) -> None:
        wait(after)
        if services := self._surroundings.result().services:
            services.remove()
        self._layers.discard()
