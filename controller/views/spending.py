"""Tokens and money in words. What is not known is said to be, and never shown as 0."""

from collections.abc import Mapping


def spent(tokens: Mapping[str, int | str], cost: float | str) -> str:
    counts = (count if isinstance(count, str) else f"{count:,}" for count in tokens.values())
    money = f"cost {cost}" if isinstance(cost, str) else f"${cost:.4f}"
    return "tokens in {} (cached {}, cache-write {}), out {}; ".format(*counts) + money
