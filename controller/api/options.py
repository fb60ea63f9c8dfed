"""What callers pass in. A value that is left out comes from its variable, then from the saved settings."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...receipts.events import Event
    from ...receipts.plan import Operation


@dataclass(frozen=True, kw_only=True)
class LaunchOptions:
    """The provider and the engine."""

    provider: str | None = None
    model: str | None = None
    api_base: str | None = None
    api_key: str | None = field(default=None, repr=False)
    # The fake provider's script.
    script: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    max_turns: int | None = None
    max_retries: int | None = None
    api_timeout: float | None = None
    max_history_chars: int | None = None
    engine_socket: str | None = None


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    request: str = ""
    operation: "Operation | None" = None
    milestone: str | None = None
    image: str | None = None
    # Files and addresses.
    context: Sequence[str] = ()
    shares: Sequence[str] | None = None
    limits: Mapping[str, float] = field(default_factory=dict)
    allow_dirty: bool = False


@dataclass(frozen=True, kw_only=True)
class Controls:
    """How a caller watches and ends the work. Listeners may be called from other threads, one event at a time."""

    listeners: Sequence[Callable[["Event"], None]] = ()
    cancel: threading.Event = field(default_factory=threading.Event)
