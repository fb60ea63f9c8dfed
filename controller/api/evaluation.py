"""A model works on small tasks, and checks that it never sees judge its commits."""

import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...errors import Exit, Stop, interrupted
from ...install.sample_projects import create_project, load_sample
from ...receipts.lock import launcher_lock
from ...receipts.plan import Proposal, SandboxTerms
from ...receipts.plan_file import PlanFile
from ..bank.loading import read_commit
from ..limits import default_limits
from ..planning.validation import PlanningContext, validate
from ..providers.prices import require_prices
from . import arms
from .launch import Launch
from .options import Controls, LaunchOptions


def require_budget(limits: Mapping[str, float], options: LaunchOptions) -> None:
    arms.require_budget(limits)
    if os.environ.get("CI") and (options.provider or os.environ.get("LLM_PROVIDER")) != "fake":
        raise Stop(Exit.USAGE, "The evaluation never runs in CI with a real provider.", "Run it by hand.")


def evaluate(
    image: str, limits: Mapping[str, float], options: LaunchOptions, controls: Controls
) -> tuple[Path, list[dict[str, Any]]]:
    """The folder that holds the projects, and each task's result."""
    require_budget(limits, options)
    sample, left, results = load_sample("evaluation"), dict(limits), []
    folder = Path(tempfile.mkdtemp(prefix="tabilet-eval-")).resolve()
    for task in sample["tasks"]:
        if arms.is_used_up(left):
            break
        bank = {path: text.format(**task) for path, text in sample["bank"].items()}
        project = create_project(folder / task["name"], bank | task["files"])
        with launcher_lock(project), Launch(project, options, controls) as launch:
            results.append(_attempt(launch, task, sample["check"], image, left))
        left = arms.caps_left(left, results[-1]["spent"])
    return folder, results


def _attempt(
    launch: Launch, task: dict[str, Any], check: object, image: str, limits: Mapping[str, float]
) -> dict[str, Any]:
    began = time.monotonic()
    row = {
        "item": task["name"],
        "paths": ["*.py"],
        "tests": ["test_*.py"],
        "checks": ["unit"],
        "commit": task["commit"],
    }
    proposal = Proposal.model_validate(
        {"title": task["commit"], "checks": [check], "milestones": [{"id": "M01", "rows": [row]}]}
    )
    if "max_cost_usd" in limits:
        require_prices(launch.provider.settings)
    workspace = launch.planning_workspace(launch.engine.image(image), (), SandboxTerms())
    bank = read_commit(workspace.git, workspace.objects.head())
    draft = validate(PlanningContext(workspace, bank, "next", "", image, [], default_limits(), limits), proposal)
    outcome = launch.begin(launch.approve(PlanFile.of(draft.plan, {}), draft.bank, workspace), workspace)
    if outcome.exit == Exit.INTERRUPTED:
        raise interrupted()
    verdict = f"stopped with exit {outcome.exit}" if outcome.exit else "passed"
    if not outcome.exit and workspace.containers.run(["python3", "-c", task["hidden"]], 60, verified=True).status:
        verdict = "completed, but failed hidden checks"
    usage = outcome.receipt.usage
    return {
        "task": task["name"],
        "outcome": verdict,
        "turns": sum(usage.turns.values()),
        "tokens": usage.tokens.total,
        "seconds": round(time.monotonic() - began, 1),
        "spent": usage.against_caps(),
    }
