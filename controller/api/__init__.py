"""Tabilet from Python. Nothing here prints, exits or handles a signal, and any thread may call it.

Each name is imported on first use, so that `status` does not load an engine's or a provider's client.
"""

import importlib
from typing import TYPE_CHECKING

from ...errors import Exit, Stop
from .options import Controls, LaunchOptions, PlanOptions

if TYPE_CHECKING:
    from ..horizon.amendments import Changes
    from .overview import status
    from .planning import Planning, Proposed, plan
    from .results import Outcome
    from .running import load_plan, run
    from .stopped import StoppedHorizon, amend, extend_limit, recover, resume

__all__ = [
    "Changes",
    "Controls",
    "Exit",
    "LaunchOptions",
    "Outcome",
    "PlanOptions",
    "Planning",
    "Proposed",
    "Stop",
    "StoppedHorizon",
    "amend",
    "extend_limit",
    "load_plan",
    "plan",
    "recover",
    "resume",
    "run",
    "status",
]
_MODULES = {
    "overview": ("status",),
    "planning": ("Planning", "Proposed", "plan"),
    "results": ("Outcome",),
    "running": ("load_plan", "run"),
    "stopped": ("Changes", "StoppedHorizon", "amend", "extend_limit", "recover", "resume"),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
