"""The version of Node that a project asks for."""

import re

from ..committed import Folder, dig

DEFAULT_VERSION = 22


def node_version(folder: Folder, package: dict[str, object]) -> int:
    if pinned := folder.pinned("node(?:js)?", ".nvmrc", ".node-version"):
        return int(pinned.split(".")[0])
    said = str(dig(package, "volta", "node") or dig(package, "engines", "node") or "")
    allowed = {major for choice in said.split("||") for major in _majors_within(choice)}
    return min(allowed, key=lambda major: (abs(major - DEFAULT_VERSION), major % 2), default=DEFAULT_VERSION)


def _majors_within(choice: str) -> range:
    """Those with long-term support, for one alternative of an `engines` range."""
    low, high = 0, 99
    for sign, major, rest in re.findall(r"([<>]?=?)\s*[~^v]?(\d+)([\d.x*]*)", choice):
        if sign.startswith("<"):
            high = int(major) - (sign == "<" and not rest.strip(".0"))
        elif sign.startswith(">"):
            low = int(major)
        else:
            low, high = low or int(major), int(major)
    return range(low + low % 2, high + 1, 2) or range(low, high + 1)
