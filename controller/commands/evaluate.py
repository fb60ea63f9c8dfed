"""`tabilet eval`: a model works on small tasks, and checks that it never sees judge the commits."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

from ...errors import Exit, Stop
from ...install.sample_projects import create_project, load_sample, sample_image
from ...receipts.lock import launcher_lock
from ...receipts.plan import Proposal
from ..bank.memory_bank import read_commit
from ..cli.options import LaunchFlags
from ..limits import USER_ONLY, chosen_limits, default_limits
from ..planning.validation import Ground, validate
from ..providers.prices import find_price
from ..views.screen import Screen
from ..views.words import duration
from .launch import Launch


def evaluate(image: str | None, limit_flags: list[str], flags: LaunchFlags, screen: Screen) -> None:
    limits, sample = chosen_limits(limit_flags), load_sample("evaluation")
    if not any(name in limits for name in USER_ONLY):
        mend = "Pass `--limit max_total_tokens=N` or `--limit max_cost_usd=X`."
        raise Stop(Exit.USAGE, "The evaluation spends money, so it needs a cap.", mend)
    if os.environ.get("CI") and (flags.provider or os.environ.get("LLM_PROVIDER")) != "fake":
        raise Stop(Exit.USAGE, "The evaluation never runs in CI with a real provider.", "Run it by hand.")
    image, results = sample_image(image, flags.engine_socket, screen.note, may_pull=False), list[dict[str, Any]]()
    folder = Path(tempfile.mkdtemp(prefix="tabilet-eval-")).resolve()
    for task in sample["tasks"]:
        if any(limits.get(name, 1) <= 0 for name in USER_ONLY):
            break
        results.append(_attempt(task, sample, folder, image, limits, flags, screen))
        for name in limits.keys() & USER_ONLY:  # one cap for the whole evaluation
            limits[name] -= results[-1]["spent"][name]
    screen.heading(f"{'Task':<14}{'Outcome':<34}{'Turns':>6}{'Tokens':>10}{'Time':>14}")
    for result in results:
        figures = f"{result['turns']:>6}{result['tokens']:>10,}{duration(result['seconds']):>14}"
        screen.show(f"{result['task']:<14}{result['outcome']:<34}{figures}", wrap=False)
    screen.show(f"\nThe projects are in {folder}; `tabilet log PROJECT` shows each.")
    if screen.as_json:
        screen.emit({"event": "evaluated", "results": results})


def _attempt(
    task: dict[str, Any],
    sample: dict[str, Any],
    folder: Path,
    image: str,
    limits: dict[str, float],
    flags: LaunchFlags,
    screen: Screen,
) -> dict[str, Any]:
    name, began = task["name"], time.monotonic()
    bank = {path: text.format(**task) for path, text in sample["bank"].items()}
    project = create_project(folder / name, bank | task["files"])
    row = {"item": name, "paths": ["*.py"], "tests": ["test_*.py"], "checks": ["unit"], "commit": task["commit"]}
    proposal = Proposal.model_validate(
        {"title": task["commit"], "checks": [sample["check"]], "milestones": [{"id": "M01", "rows": [row]}]}
    )
    with launcher_lock(project), Launch(project, flags, screen) as launch:
        if "max_cost_usd" in limits:
            find_price(launch.provider.settings)
        workspace = launch.new_workspace(launch.engine.image(image), ())
        ground = Ground(
            workspace,
            read_commit(workspace.copy, workspace.copy.head()),
            "next",
            "",
            image,
            [],
            default_limits(),
            limits,
        )
        receipt = launch.begin(validate(ground, proposal).plan, workspace)
        if receipt.stopped and receipt.stopped.exit == Exit.INTERRUPTED:
            raise KeyboardInterrupt
        outcome = f"stopped with exit {receipt.stopped.exit}" if receipt.stopped else "passed"
        if not receipt.stopped and workspace.run(["python3", "-c", task["hidden"]], 60, verified=True).status:
            outcome = "completed, but failed hidden checks"
    usage = receipt.usage
    spent = {
        "max_total_tokens": usage.tokens.total + usage.reserved_tokens,
        "max_cost_usd": usage.cost_usd + usage.reserved_usd,
    }
    figures = {
        "turns": sum(usage.turns.values()),
        "tokens": usage.tokens.total,
        "seconds": round(time.monotonic() - began, 1),
    }
    return {"task": name, "outcome": outcome, **figures, "spent": spent}
