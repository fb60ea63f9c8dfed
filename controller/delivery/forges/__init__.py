"""Finds the forge behind an address. To add one, write a `Forge` in a module of its own and name it here."""

import functools
import re
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from ....errors import not_ready
from ....receipts.debug_log import without_credentials
from ....sandbox.git.repository import Repository
from ..users_git import UsersGit
from .forge import Forge, ItemKind, Place
from .gitea import Gitea
from .github import GitHub

FORGES: tuple[type[Forge], ...] = (GitHub, Gitea)


@dataclass(frozen=True)
class Item:
    """An issue, a pull request or a CI run."""

    address: str
    # The web address of its repository.
    repository: str
    kind: ItemKind
    number: int


def item_at(address: str) -> Item | None:
    kinds = {path: kind for forge in FORGES for path, kind in forge.ITEM_PATHS.items()}
    shape = rf"((https?://\S+?/[^/\s]+/[^/\s]+?)/({'|'.join(map(re.escape, kinds))})/(\d{{1,18}}))(?:[/?#]\S*)?"
    found = re.fullmatch(shape, address.strip())
    return Item(without_credentials(found[1]), found[2], kinds[found[3]], int(found[4])) if found else None


def place_of(address: str) -> Place | None:
    """From a web address, or any that Git takes."""
    if short := re.fullmatch(r"(?:[^@/]+@)?([^:/]+):(?!//)(.+)", address):
        address = f"ssh://{short[1]}/{short[2]}"
    try:
        parts = urlsplit(address)
    except ValueError:
        return None
    *prefix, owner, name = ["", "", *parts.path.strip("/").removesuffix(".git").split("/")]
    if not (parts.hostname and re.fullmatch(r"[\w.-]+/[\w.-]+", f"{owner}/{name}")):
        return None
    server = parts.netloc.rpartition("@")[2]
    site = f"{parts.scheme}://{server}" if "http" in parts.scheme else f"https://{parts.hostname}"
    return Place("/".join([site, *filter(None, prefix)]), parts.hostname, f"{owner}/{name}")


class _NoForge(Exception):
    pass


@functools.cache
def _kind_at(place: Place) -> type[Forge]:
    """Raises where none answers, so that only an answer is remembered."""
    possible = []
    for kind in FORGES:
        if (answer := kind.serves(place)) == "yes":
            return kind
        if answer == "perhaps":
            possible.append(kind)
    if not possible:
        raise _NoForge
    return possible[0]


def find_forge(address: str, remotes: Collection[str]) -> Forge | None:
    """A token whose variable names no host goes only to the site of one of the project's `remotes`."""
    if not (place := place_of(address)):
        return None
    is_own = place.site in {own.site for own in map(place_of, remotes) if own}
    try:
        return _kind_at(place)(place, is_own=is_own)
    except _NoForge:
        return None


def require_forge(address: str) -> Forge:
    if forge := find_forge(address, [address]):
        return forge
    fix = "For another forge, push without `--pr`, and paste the text of `tabilet report --markdown`."
    raise not_ready(f"No known forge answers for {address}: {', '.join(kind.NAME for kind in FORGES)}.", fix)


def forge_document(source: str, repository: Repository) -> tuple[str, str] | None:
    """Its name and text, or None if no forge that Tabilet knows is behind the address."""
    if not (item := item_at(source)):
        return None
    users = UsersGit(repository)
    remotes = [users.run("remote", "get-url", "--", name) for name in users.remotes()]
    if not (forge := find_forge(item.repository, remotes)):
        return None
    if item.kind == "run":
        return item.address, forge.failed_jobs(item.number)
    return item.address, forge.discussion(item.number, is_pull=item.kind == "pull")
