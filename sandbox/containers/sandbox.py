"""How the controller runs a command. The pool and its housekeeping stay behind `Containers`."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from ...receipts.plan import SandboxTerms
from ..installed import Installed
from .container import Result
from .engine import Engine, Image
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


@dataclass(frozen=True)
class Sandbox:
    """All that every container of a run has in common."""

    engine: Engine
    image: Image
    terms: SandboxTerms = field(default_factory=SandboxTerms)
    installed: Installed | None = None
    pinned: Mapping[str, Path] = field(default_factory=dict)

    def complete(self, layout: Layout) -> Layout:
        return replace(layout, terms=self.terms, installed=self.installed, pinned=self.pinned)

    def open(self, layout: Layout, spare: int = 0) -> Containers:
        return self.engine.containers(self.image, layout, spare)
