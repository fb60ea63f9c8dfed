"""Tabilet from Python. Nothing here prints, exits or handles a signal, and any thread may call it.

Each name is imported on first use, so that `status` does not load an engine's or a provider's client.
"""

import importlib
from typing import TYPE_CHECKING

from ...errors import Exit, Stop
from .options import Controls, LaunchOptions, PlanOptions

if TYPE_CHECKING:
    from ..horizon.amendments import Changes
    from .comparing import compare, new_comparison
    from .delivering import DeliveryOptions, ci, deliver, lift_hold, merge, plan_delivery
    from .history import evaluate_history
    from .moving import export_horizon, open_export
    from .overview import status
    from .planning import Planning, Proposed, plan
    from .results import Outcome
    from .running import load_plan, run
    from .steering import plan_undo, tell, undo
    from .stopped import StoppedHorizon, amend, extend_limit, recover, resume

__all__ = [
    "Changes",
    "Controls",
    "DeliveryOptions",
    "Exit",
    "LaunchOptions",
    "Outcome",
    "PlanOptions",
    "Planning",
    "Proposed",
    "Stop",
    "StoppedHorizon",
    "amend",
    "ci",
    "compare",
    "deliver",
    "evaluate_history",
    "export_horizon",
    "extend_limit",
    "lift_hold",
    "load_plan",
    "merge",
    "new_comparison",
    "open_export",
    "plan",
    "plan_delivery",
    "plan_undo",
    "recover",
    "resume",
    "run",
    "status",
    "tell",
    "undo",
]
_MODULES = {
    "delivering": ("DeliveryOptions", "ci", "deliver", "lift_hold", "merge", "plan_delivery"),
    "comparing": ("compare", "new_comparison"),
    "history": ("evaluate_history",),
    "moving": ("export_horizon", "open_export"),
    "overview": ("status",),
    "planning": ("Planning", "Proposed", "plan"),
    "results": ("Outcome",),
    "running": ("load_plan", "run"),
    "steering": ("plan_undo", "tell", "undo"),
    "stopped": ("Changes", "StoppedHorizon", "amend", "extend_limit", "recover", "resume"),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
