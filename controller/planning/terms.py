"""Checks a proposal's own terms: its paths, checks and caches. An amendment must pass these too."""

from collections import Counter
from collections.abc import Sequence

from ...receipts.plan import Proposal
from ..bank.status_file import item_key
from ..scope import path_fault
from ..text import some_of


def is_projects_own(program: str) -> bool:
    """A program with a relative path comes from the working copy, not from the image."""
    return "/" in program and not program.startswith("/")


def term_faults(
    proposal: Proposal, shares: Sequence[str], tracked: Sequence[str], *, approved: bool = False
) -> list[str]:
    """In a plan that is `approved` already, a `provided_by` that fits two rows means the first."""
    return (
        _check_faults(proposal, approved) + _path_faults(proposal, tracked) + _cache_faults(proposal, shares, tracked)
    )


def _check_faults(proposal: Proposal, approved: bool) -> list[str]:
    rows, checks = list(proposal.rows()), {check.name: check for check in proposal.checks}
    names = [f"check {check.name}" for check in proposal.checks] + [f"milestone {m.id}" for m in proposal.milestones]
    names += [f"row {row_id.milestone}/{item_key(row_id.item)}" for row_id, _ in rows]
    faults = [f"The {name} is listed twice." for name, uses in Counter(names).items() if uses > 1]
    if proposal.milestones and not checks:
        faults.append("Give at least one check.")
    for check in proposal.checks:
        if not check.argv[0] or "=" in check.argv[0] or check.argv[0].startswith("-"):
            faults.append(f"The check {check.name} must start with a program. To set a variable, start with `env`.")
        if check.provided_by is not None and not (providers := proposal.providers_of(check)):
            faults.append(f"`provided_by` of the check {check.name} must be a row of this proposal, such as M01/T1.")
        elif check.provided_by is not None and len(providers) > 1 and not approved:
            faults.append(
                f"`provided_by` of the check {check.name} fits {some_of(list(map(str, providers)))}: choose one."
            )
        for field, path in (("cwd", check.cwd), ("report", check.report)):
            if path not in ("", ".") and (fault := path_fault(path)):
                faults.append(f"`{field}` of the check {check.name} {fault}.")
    reached = set()
    for row_id, row in rows:
        reached.add(row_id)
        if not row.checks:
            faults.append(f"The row {row.item} needs at least one check.")
        if "\n" in row.item or "\r" in row.item:
            faults.append(f"The item {row.item!r} must be one line.")
        for name in row.checks:
            if name not in checks:
                faults.append(f"The row {row.item} names the check {name}, which is not in `checks`.")
            elif not reached.issuperset(proposal.providers_of(checks[name])[:1]):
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
