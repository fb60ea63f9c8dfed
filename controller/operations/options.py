"""What callers pass in. A value that is left out comes from its variable, then from the saved settings."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...receipts.events import Event
    from ...receipts.plan import Operation
    from ...sandbox.containers.engine import Engine

PROVIDERS = ("openai", "anthropic", "bedrock", "vertex", "fake")


@dataclass(frozen=True, kw_only=True)
class LaunchOptions:
    """The provider and the engine."""

    provider: str | None = None
    model: str | None = None
    plan_model: str | None = None
    review_model: str | None = None
    fallback_model: str | None = None
    effort: str | None = None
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
    # For the command line alone; from Python, listen for state events.
    notify: str | None = None
    # An arm's own provider settings, which win over all others.
    overrides: Mapping[str, str] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, object]:
        if {"provider", "api_base"} & self.overrides.keys():
            return vars(self) | {"api_key": None, "api_base": None, "elsewhere": True, **self.overrides}
        return vars(self) | dict(self.overrides)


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
    # A remote on which to claim the milestones, and whether to displace someone who holds them.
    claim: str | None = None
    take_over: bool = False
    # True where nobody will see the proposal, so that it may ask for nothing that needs a network.
    unattended: bool = False
    # Further documents, by name.
    notes: Mapping[str, str] = field(default_factory=dict)
    # An open horizon to abandon when this one is confirmed.
    replaces: str = ""


@dataclass(frozen=True, kw_only=True)
class Controls:
    """How a caller watches and ends the work. Listeners may be called from other threads, one event at a time."""

    listeners: Sequence[Callable[["Event"], None]] = ()
    cancel: threading.Event = field(default_factory=threading.Event)
    # The class of the engine that runs commands, where it is not Docker's. Tests hand in theirs here.
    engine: "type[Engine] | None" = None

    def notify(self, text: str) -> None:
        """Tell the listeners of something that belongs in no journal."""
        from ...receipts.events import Notice

        for listener in self.listeners:
            listener(Notice(text=text))
