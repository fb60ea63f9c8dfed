"""Tabilet from Python. Nothing here prints, exits or handles a signal, and any thread may call it.

The imports below are the list of its names. Each is carried out on first use, so that `status` does not load an
engine's or a provider's client.
"""

import ast
import importlib
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...errors import Exit, Stop
    from ...images.recipe import BuildOptions, Recipe
    from ..delivery.pushing import DeliveryOptions, Preview
    from ..horizon.amendments import Changes
    from ..horizon.recovery import StopReport
    from ..lab.compare import compare, new_comparison, planner_of, with_caps
    from ..lab.evaluate import evaluate_history, evaluate_samples
    from ..lab.harness import parse_arm
    from ..operations.amend import Revision, amend, extend_limit, take_saved_image
    from ..operations.deliver import CiResult, ci, deliver, lift_hold, merge, plan_delivery
    from ..operations.doctor import doctor
    from ..operations.gc import gc
    from ..operations.image import build_image, needs_rebuild
    from ..operations.move import export_horizon, open_export
    from ..operations.options import Controls, LaunchOptions, PlanOptions
    from ..operations.plan import Planning, Proposed, load_plan, plan, run
    from ..operations.projects import find_receipt
    from ..operations.recover import Seen, StoppedHorizon, Way, options_to_replan, recover, resume
    from ..operations.references import add_reference, remove_reference
    from ..operations.repair import can_repair, suggest_repair
    from ..operations.run import Outcome
    from ..operations.setup import CannotRun, SetupOptions, SetupPreview, chosen_provider, plan_setup, setup
    from ..operations.status import status, waiting_everywhere
    from ..operations.steer import plan_undo, tell, undo
else:
    _MODULES = {
        alias.name: "." * node.level + node.module
        for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.level
        for alias in node.names
    }
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name], __name__), name)
