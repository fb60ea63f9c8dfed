"""Gives every command a container that has run nothing before and runs nothing after."""

import contextlib
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from ..errors import Exit, Stop
from .container import Container, Result
from .disk import DiskGuard
from .engine import Engine, Image
from .layers import Layers
from .services import ServiceSet, joined
from .spec import Layout, container_spec


@dataclass(frozen=True)
class _Surroundings:
    """What a pool's containers share until it is renewed."""

    mounts: list[dict[str, Any]]
    view: str
    services: ServiceSet | None


class Pool:
    """Started, unused containers. Starting and reaping happen in `tend`, while the caller has time to spare."""

    def __init__(self, engine: Engine, image: Image, layout: Layout, size: int = 3) -> None:
        self.layout = layout
        self._engine = engine
        self._size = size
        # Until its first `tend` a pool starts no more than it must, since a launch needs the processor too.
        self._kept_ready = min(1, size - 1)
        self._spec = container_spec(engine, image, layout)
        self._disk = DiskGuard(layout.private)
        self._starters = ThreadPoolExecutor(3)
        self._reapers = ThreadPoolExecutor(4)
        self._lock = threading.RLock()
        self._fresh: deque[Future[Container]] = deque()
        self._used: list[Container] = []
        self._stopping: dict[Container, Future[int]] = {}
        self._layers = Layers(engine, layout.layers, layout.private)
        self._surroundings: Future[_Surroundings] | None = None
        self._closed = threading.Event()

    def _surround(self) -> _Surroundings:
        mounts, view = self._layers.fresh()
        services = ServiceSet(self._engine, self.layout.services, self._spec) if self.layout.services else None
        if services:
            services.wait_until_ready(self._closed)
        return _Surroundings(mounts, view, services)

    def _start(self, surroundings: Future[_Surroundings]) -> Container:
        around, host = surroundings.result(), self._spec["HostConfig"]
        spec = self._spec | {"HostConfig": host | {"Mounts": host["Mounts"] + around.mounts}}
        return Container(self._engine, joined(spec, around.services.network) if around.services else spec)

    def _services(self) -> ServiceSet | None:
        return self._surroundings.result().services if self._surroundings and self.layout.services else None

    def service_log(self, name: str) -> bytes | None:
        return services.log(name) if (services := self._services()) else None

    def require_services(self) -> None:
        """A service's death is a fault of the set-up, and must never pass for a test's."""
        if services := self._services():
            services.require_alive()

    def renew(self) -> None:
        """Later commands get fresh services, and see nothing that earlier ones wrote to what was installed."""
        if not (self.layout.layers or self.layout.services):
            return
        with self._lock:
            self.settle()
            unused = list(self._fresh)
            self._fresh.clear()
            if self._surroundings:
                self._reapers.submit(self._retire, self._surroundings, unused)
            self._surroundings = None

    def _retire(self, surroundings: Future[_Surroundings], unused: list[Future[Container]]) -> None:
        for starting in unused:
            if not starting.exception():
                starting.result().remove()
        if services := surroundings.result().services:
            services.remove()
        self._layers.discard(surroundings.result().view)

    def run(
        self, argv: Sequence[str], seconds: float, *, verified: bool = False, cancel: threading.Event | None = None
    ) -> Result:
        """With `verified`, the command runs alone and its status comes from the engine."""
        if verified:
            self.settle()
        self._reap()
        container = self._take()
        try:
            return container.run(argv, seconds, self._disk, cancel or threading.Event(), verified=verified)
        finally:
            with self._lock:
                self._used.append(container)

    def _take(self) -> Container:
        # Idle containers die with an engine restart, or fail to start during one, so try past all of them.
        for tries_left in reversed(range(self._size + 2)):
            with self._lock:
                if not self._fresh:
                    self._fill(at_least=1)
                starting = self._fresh.popleft()
                if not starting.done():
                    self._fill()
                elif starting.exception() and tries_left:
                    continue
            if (container := starting.result()).waiting:
                return container
            self._reapers.submit(container.remove)
        raise Stop(
            Exit.SETUP,
            "Containers of this image end as soon as they start.",
            "Use an image for this machine's architecture that has /bin/sh and /usr/bin/env.",
        )

    def _fill(self, at_least: int = 0) -> None:
        self._surroundings = self._surroundings or self._starters.submit(self._surround)
        while len(self._fresh) < max(self._kept_ready, at_least):
            self._fresh.append(self._starters.submit(self._start, self._surroundings))

    def _reap(self) -> None:
        with self._lock:
            while self._used:
                container = self._used.pop()
                self._stopping[container] = self._reapers.submit(self._stop_and_remove, container)

    def _stop_and_remove(self, container: Container) -> int:
        status = container.stop()
        with contextlib.suppress(RuntimeError):  # the pool has closed, and the monitor removes it
            self._reapers.submit(container.remove)
        return status

    def tend(self) -> None:
        """Reap used containers and start fresh ones, in the background."""
        with self._lock:
            self._reap()
            self._kept_ready = self._size
            self._fill()

    def settle(self) -> None:
        """Return once the engine says that every earlier command's container has stopped."""
        with self._lock:
            self._reap()
            for container, stopping in list(self._stopping.items()):
                if stopping.exception():
                    container.stop()  # ask again: the engine may be back
                del self._stopping[container]

    def free_reserve(self) -> None:
        """Give back the disk space that was held so that a stop can always be recorded."""
        self._disk.release_reserve()

    def drain(self) -> None:
        """Discard the unused containers, whose mounts no longer match the tree."""
        with self._lock:
            while self._fresh:
                if not (starting := self._fresh.pop()).exception():
                    self._reapers.submit(starting.result().remove)

    def close(self) -> None:
        """Start nothing more and hang up. The engine's monitor removes what is left."""
        self._closed.set()
        self._starters.shutdown(cancel_futures=True)
        for starting in self._fresh:
            if not starting.cancelled() and not starting.exception():
                starting.result().hang_up()
        for container in self._used:
            container.hang_up()
        self._reapers.shutdown(wait=False, cancel_futures=True)
