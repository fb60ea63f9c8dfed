"""`tabilet status` on a terminal."""

from collections.abc import Mapping
from typing import Any

from ..text import one_line
from .screen import Screen

RECEIPTS_SHOWN = 5


def show_status(screen: Screen, found: dict[str, Any]) -> None:
    screen.show(f"{found['project']} on {found['branch'] or 'no branch'} at {(found['head'] or 'no commit')[:10]}")
    if found["milestones"]:
        screen.heading("Milestones")
    for milestone in found["milestones"]:
        counts = [f"{count} {state.replace('_', ' ')}" for state, count in milestone["rows"].items() if count]
        review = milestone["review"]
        if review["gate"]:
            counts.append(f"review {review['gate']} ({review['iterations']})")
        screen.show(f"  {milestone['id']} {one_line(milestone['title'], 32):<32}  {', '.join(counts) or 'no rows'}")
    unreadable = [f"{e['file']}: {e['error']}. {e['fix']}" for e in found["receipt_errors"]]
    listed = {
        "In progress": [f"{place['milestone']}/{place['item']}" for place in found["in_progress"]],
        "Blocked": [f"{place['milestone']}/{place['item']}" for place in found["blocked"]],
        "Problems": found["state_problems"] + unreadable,
    }
    for title, lines in listed.items():
        if lines:
            screen.heading(title)
            screen.show("\n".join(f"  {one_line(line)}" for line in lines), "" if title == "In progress" else "yellow")
    if receipts := found["receipt"]:
        screen.heading("Horizons")
    for receipt in (r for n, r in enumerate(receipts) if r["next"] or n >= len(receipts) - RECEIPTS_SHOWN):
        _show_receipt(screen, receipt)


def _show_receipt(screen: Screen, receipt: dict[str, Any]) -> None:
    title, usage = one_line(receipt["title"], 44), receipt["usage"]
    screen.show(f"  {receipt['id'][:8]} {receipt['approved_at'][:10]} {receipt['state']:<12} {title}")
    screen.show(f"    {spent(usage['tokens'], usage['cost_usd'])}", "dim")
    if receipt.get("on_branch") is False:
        screen.show("    Its commits are no longer on the branch.", "yellow")
    if receipt["next"]:
        screen.show(f"    {one_line(receipt['reason'], 300)}", "yellow")
        screen.show(f"    Next: {receipt['next']}", "bold", wrap=False)


def show_waiting(screen: Screen, receipts: list[dict[str, Any]]) -> None:
    for receipt in receipts:
        screen.heading(receipt["project"])
        _show_receipt(screen, receipt)
    if not receipts:
        screen.show("No horizon is open.")


def spent(tokens: Mapping[str, int | str], cost: float | str) -> str:
    counts = (count if isinstance(count, str) else f"{count:,}" for count in tokens.values())
    money = f"cost {cost}" if isinstance(cost, str) else f"${cost:.4f}"
    return "tokens in {} (cached {}, cache-write {}), out {}; ".format(*counts) + money
