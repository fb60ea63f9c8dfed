"""Limits as users and planners give them."""

import os
from collections.abc import Sequence

from ..errors import bad_usage
from ..receipts.plan import Limits

USER_ONLY = ("max_total_tokens", "max_cost_usd")


def parse_limit(name: str, value: str, source: str = "") -> float:
    if name not in Limits.model_fields:
        raise bad_usage(f"There is no limit {name!r}.", f"The limits are: {', '.join(Limits.model_fields)}.")
    try:
        parsed: float = getattr(Limits.model_validate({name: value}), name)
    except ValueError as error:
        kind = "number" if name == "max_cost_usd" else "whole number, of at most 12 digits"
        raise bad_usage(f"{source or name} cannot be {value!r}.", f"Give a positive {kind}.") from error
    return parsed


def chosen_limits(flags: Sequence[str]) -> dict[str, float]:
    """From `--limit NAME=VALUE`. These win over the planner."""
    pairs = (flag.partition("=") for flag in flags)
    return {name.strip(): parse_limit(name.strip(), value) for name, _, value in pairs}


def default_limits() -> Limits:
    if seconds := os.environ.get("TOOL_TIMEOUT"):
        return Limits(max_command_seconds=int(parse_limit("max_command_seconds", seconds, "TOOL_TIMEOUT")))
    return Limits()
