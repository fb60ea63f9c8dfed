"""Finds the forge behind an address. Each forge is one module, listed here."""

import re
from collections.abc import Collection
from urllib.parse import urlsplit

from ....errors import Exit, Stop
from .forge import Forge, Place
from .gitea import Gitea
from .github import GitHub

FORGES: tuple[type[Forge], ...] = (GitHub, Gitea)
ITEM = re.compile(r"(https?://\S+?/[^/\s]+/[^/\s]+)/(issues|pulls?|actions/runs)/(\d+)(?:[/?#]\S*)?")


def place_of(address: str) -> Place | None:
    """From a web address, or any that Git takes."""
    if short := re.fullmatch(r"(?:[^@/]+@)?([^:/]+):(?!//)(.+)", address):
        address = f"ssh://{short[1]}/{short[2]}"
    parts = urlsplit(address)
    *prefix, owner, name = ["", "", *parts.path.strip("/").removesuffix(".git").split("/")]
    if not (parts.hostname and re.fullmatch(r"[\w.-]+/[\w.-]+", f"{owner}/{name}")):
        return None
    site = (
        f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" if "http" in parts.scheme else f"https://{parts.hostname}"
    )
    return Place("/".join([site, *filter(None, prefix)]), parts.hostname, f"{owner}/{name}")


def find_forge(address: str, remotes: Collection[str]) -> Forge | None:
    """A token whose variable names no host goes only to the site of one of the project's `remotes`."""
    if not (place := place_of(address)):
        return None
    is_own = place.site in {own.site for own in map(place_of, remotes) if own}
    return next((kind(place, is_own=is_own) for kind in FORGES if kind.serves(place)), None)


def require_forge(address: str) -> Forge:
    if forge := find_forge(address, [address]):
        return forge
    fix = "For another forge, push without `--pr`, and paste the text of `tabilet report --markdown`."
    raise Stop(Exit.SETUP, f"Neither GitHub nor Gitea nor Forgejo answers for {address}.", fix)
