"""An arm: the provider settings in which one contestant differs from the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import Exit, Stop
from ...receipts.settings import load_settings
from ..limits import USER_ONLY
from ..providers.prices import require_prices
from ..providers.settings import VARIABLES, Settings, read_settings
from .options import LaunchOptions

# These may hold a key, and an arm is stored and shown.
SECRET = ("api_key", "extra_headers")
ArmSettings = Mapping[str, str]


def parse_arm(text: str) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(",")]
    settings = {name.strip().replace("-", "_"): value for name, _, value in pairs}
    known = [name for name in VARIABLES if name not in SECRET] + ["key_variable"]
    if not all(
        name in known and value and "@" not in (value if name == "api_base" else "") for name, value in settings.items()
    ):
        raise Stop(
            Exit.USAGE,
            "--arm takes NAME=VALUE pairs with no key in them, such as model=M,effort=low.",
            f"The names are: {', '.join(known)}.",
        )
    return settings


def options_of(arm: ArmSettings, launch: LaunchOptions) -> LaunchOptions:
    return replace(launch, overrides=arm)


def settings_of(arm: ArmSettings, launch: LaunchOptions, project: Path) -> Settings:
    return read_settings(options_of(arm, launch).settings, load_settings(project))


def planner_of(arms: Sequence[ArmSettings], launch: LaunchOptions, project: Path) -> LaunchOptions:
    """The usual model plans, or the first arm's where none is set."""
    try:
        settings_of({}, launch, project)
    except Stop:
        return options_of(arms[0], launch)
    return launch


def require_budget(limits: Mapping[str, float]) -> None:
    if not any(name in limits for name in USER_ONLY):
        fix = "Pass `--limit max_total_tokens=N` or `--limit max_cost_usd=X`."
        raise Stop(Exit.USAGE, "This spends money several times over, so it needs a cap.", fix)


def caps_left(limits: Mapping[str, float], spent: Mapping[str, float]) -> dict[str, float]:
    """One cap covers all of a command's horizons."""
    return {name: value - spent.get(name, 0) for name, value in limits.items()}


def is_used_up(left: Mapping[str, float]) -> bool:
    return any(left.get(name, 1) <= 0 for name in USER_ONLY)


def check_arms(arms: Sequence[ArmSettings], limits: Mapping[str, float], launch: LaunchOptions, project: Path) -> None:
    """Before anything is spent."""
    require_budget(limits)
    for settings in (settings_of(arm, launch, project) for arm in arms):
        if "max_cost_usd" in limits:
            require_prices(settings)
