"""What a horizon needs of a sandbox and of a destination for its commits."""

import threading
from collections.abc import Sequence
from typing import Protocol

from .container import Result
from .git import Git
from .spec import Layout


class Containers(Protocol):
    """Fresh containers that all see one layout, and share its services and its view of what is installed."""

    layout: Layout

    def run(
        self,
        argv: Sequence[str],
        seconds: float,
        *,
        verified: bool = False,
        cancel: threading.Event | None = None,
        written: Sequence[str] = (),
    ) -> Result:
        """With `verified`, it runs alone and its status is the engine's. It sees the files just `written`."""

    def wait_for_stop(self) -> None:
        """Return once nothing of an earlier command runs, so that the host may touch the files."""

    def service_log(self, name: str) -> bytes | None: ...

    def close(self) -> None: ...


class Sandbox(Protocol):
    @property
    def image_id(self) -> str: ...

    @property
    def cpus(self) -> int: ...

    @property
    def terms(self) -> str:
        """All besides the image that a command's result may depend on."""

    def complete(self, layout: Layout) -> Layout:
        """The layout with what every container of this sandbox has."""

    def open(self, layout: Layout, spare: int = 0) -> Containers:
        """`spare` of them are kept started."""


class Destination(Protocol):
    """Where verified commits go."""

    def tip(self) -> str: ...

    def has_landed(self, commit: str) -> bool: ...

    def land(self, source: Git, old: str, new: str) -> None:
        """Move from `old` to `new`, or raise a `Stop` and change nothing."""

    def clear_interrupted(self, source: Git, old: str, new: str) -> None:
        """Undo what a killed landing left, so that `land` can complete it."""
