"""Checks a proposal's own terms: its paths, checks and caches. An amendment must pass these too."""

from collections import Counter
from collections.abc import Sequence

from ...receipts.plan import Proposal
from ..bank.status_file import item_key
from ..scope import path_fault


def is_projects_own(program: str) -> bool:
    """A program with a relative path comes from the working copy, not from the image."""
    return "/" in program and not program.startswith("/")


def term_faults(proposal: Proposal, shares: Sequence[str], tracked: Sequence[str]) -> list[str]:
    return _check_faults(proposal) + _path_faults(proposal, tracked) + _cache_faults(proposal, shares, tracked)


def _check_faults(proposal: Proposal) -> list[str]:
    rows = [(milestone.id, row) for milestone in proposal.milestones for row in milestone.rows]
    checks, items = {check.name: check for check in proposal.checks}, [row.item for _, row in rows]
    names = [f"check {check.name}" for check in proposal.checks] + [f"milestone {m.id}" for m in proposal.milestones]
    names += [f"row {milestone}/{item_key(row.item)}" for milestone, row in rows]
    faults = [f"The {name} is listed twice." for name, uses in Counter(names).items() if uses > 1]
    if proposal.milestones and not checks:
        faults.append("Give at least one check.")
    for check in proposal.checks:
        if not check.argv[0] or "=" in check.argv[0] or check.argv[0].startswith("-"):
            faults.append(f"The check {check.name} must start with a program. To set a variable, start with `env`.")
        if check.provided_by is not None and check.provided_by not in items:
            faults.append(f"`provided_by` of the check {check.name} must be the item of a row in this proposal.")
    for position, (_, row) in enumerate(rows):
        if not row.checks:
            faults.append(f"The row {row.item} needs at least one check.")
        if "\n" in row.item or "\r" in row.item:
            faults.append(f"The item {row.item!r} must be one line.")
        for name in row.checks:
            if name not in checks:
                faults.append(f"The row {row.item} names the check {name}, which is not in `checks`.")
            elif checks[name].provided_by in set(items) - set(items[: position + 1]):
                faults.append(f"The row {row.item} needs the check {name}, which only a later row provides.")
    return faults


def _path_faults(proposal: Proposal, tracked: Sequence[str]) -> list[str]:
    faults = []
    for glob in dict.fromkeys(glob for milestone in proposal.milestones for glob in milestone.fix_scope):
        if fault := path_fault(glob):
            faults.append(f"The path {glob!r} {fault}.")
        elif "*" not in glob and any(path.startswith(f"{glob}/") for path in tracked):
            faults.append(f"The path {glob!r} is a folder. Write {glob}/** for all that is in it.")
    return faults


def _cache_faults(proposal: Proposal, shares: Sequence[str], tracked: Sequence[str]) -> list[str]:
    faults = []
    for cache in proposal.caches:
        if fault := path_fault(cache):
            faults.append(f"The cache {cache!r} {fault}.")
        elif set(cache) & set("*?") or cache.endswith("/") or proposal.caches.count(cache) > 1:
            faults.append(f"The cache {cache!r} must be one plain folder name, given once, with no slash at its end.")
        elif any(f"{share}/".startswith(f"{cache}/") for share in shares):
            faults.append(f"The cache {cache!r} would cover a shared folder. Name a folder inside the share.")
        elif any(f"{path}/".startswith(f"{cache}/") or cache.startswith(f"{path}/") for path in tracked):
            faults.append(f"The cache {cache!r} would hide tracked files. A cache is an ignored folder.")
    return faults
