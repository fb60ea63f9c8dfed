"""What a horizon needs of a sandbox and of a destination for its commits."""

import threading
from collections.abc import Sequence
from typing import Protocol

from .container import Result
from .git import Git
from .spec import Layout


class Containers(Protocol):
    """Fresh containers that all see one layout. `Pool` says what each method does."""

    layout: Layout

    def run(
        self, argv: Sequence[str], seconds: float, *, verified: bool = False, cancel: threading.Event | None = None
    ) -> Result: ...

    def tend(self) -> None: ...

    def settle(self) -> None: ...

    def drain(self) -> None: ...

    def renew(self) -> None: ...

    def require_services(self) -> None: ...

    def service_log(self, name: str) -> bytes | None: ...

    def free_reserve(self) -> None: ...

    def close(self) -> None: ...


class Sandbox(Protocol):
    @property
    def image_id(self) -> str: ...

    @property
    def cpus(self) -> int: ...

    @property
    def terms(self) -> str:
        """All besides the image that a command's result may depend on."""

    @property
    def sees_writes_late(self) -> bool: ...

    def complete(self, layout: Layout) -> Layout:
        """The layout with what every container of this sandbox has."""

    def containers(self, layout: Layout, ready: int) -> Containers:
        """`ready` of them are kept started."""


class Destination(Protocol):
    """Where verified commits go."""

    def tip(self) -> str: ...

    def has_landed(self, commit: str) -> bool: ...

    def land(self, source: Git, old: str, new: str) -> None:
        """Move from `old` to `new`, or raise a `Stop` and change nothing."""

    def clear_interrupted(self, old: str, new: str) -> None:
        """Undo what a killed landing left, so that `land` can complete it."""
