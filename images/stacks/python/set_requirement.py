"""Runs in the image, on its Python: NAME VERSION LISTS... Sets the package's lines, or adds one to the first list."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path


def pinned(name: str, version: str) -> str:
    command = ["uv", "pip", "compile", "-q", "--no-deps", "--no-header", "--no-annotate", "-"]
    return "==" + subprocess.check_output(command, input=name + version, text=True).partition("==")[2].split()[0]


def main(name: str, version: str, *lists: str) -> None:
    spellings = "[-_.]+".join(re.split("[-_.]+", name.partition("[")[0]))
    bounds = r"(?:[ ,]*[<>=!~]+ *[\w.*+!-]+)*"
    line = re.compile(rf"(?im)^(?P<name>\ufeff?{spellings}(?:\[[^]]*\])?)(?P<version>{bounds})(?=[ \t\r]*(?:[;#\\]|$))")
    texts = {path: Path(path).read_bytes().decode(errors="surrogateescape") for path in lists}
    named = {path: text for path, text in texts.items() if line.search(text)}
    for path, text in named.items():
        # A pin stays a pin.
        text = line.sub(lambda old: old["name"] + (pinned(name, version) if "==" in old["version"] else version), text)
        Path(path).write_bytes(text.encode(errors="surrogateescape"))
    if not named:
        text = texts[lists[0]]
        end = "\r\n" if "\r\n" in text else "\n"
        added = (end if text and not text.endswith("\n") else "") + name + version + end
        Path(lists[0]).write_bytes((text + added).encode(errors="surrogateescape"))


if __name__ == "__main__":
    main(*sys.argv[1:])
