"""Where a file defines its tests, by layout alone, so that one pass serves every language."""

import re
from collections import defaultdict

_DEFINES = re.compile(
    r"[\w\s<>@]*?\b(?:def|fn|func|fun|void)\s+(?:\([^)]*\)\s*)?(\w+)"
    r"|\s*(?:await )?(?:\w+\.)?(?:it|test|specify)(?:\.\w+)*\(\s*(['\"`])(.*?)(?<!\\)\2"
)
# What may stand at a file's top level and have no effect on the tests of other files.
_ONLY_DEFINES = re.compile(
    r"[\s)\]}#@*'\"]|/[/*]|\w+(: .*)? = |if __name__|func (?!init\(|TestMain\()|(vi|jest)\.|(before|after)All\("
    r"|(def|async|class|import|from|package|const|let|var|type|interface|function|export|describe|suite|it|test)\b"
)
SHARES_A_PROCESS = re.compile(r"\.(py|go|[cm]?[jt]sx?)$")


def definitions(text: str) -> dict[str, str]:
    """For each function or titled test, its text without its name and its layout."""
    found = defaultdict[str, list[str]](list)
    open_blocks: list[tuple[int, str]] = []
    for line in filter(str.strip, text.split("\n")):
        indent, words = len(line) - len(line.lstrip()), line.strip()
        while open_blocks and indent < open_blocks[-1][0] + (words[0] not in ")]}{"):
            open_blocks.pop()
        for _, name in open_blocks:
            found[name].append(words)
        if defined := _DEFINES.match(line[:500]):
            name = defined[1] or defined[3].replace("\\", "")
            open_blocks.append((indent, name))
            found[name].append(line[defined.end() :].strip())
    return {name: "\n".join(lines) for name, lines in found.items()}


def acts_on_loading(old: str, new: str) -> bool:
    """Whether the new lines do something as the file is loaded, which other tests in that process may come to need."""
    added = set(new.split("\n")) - set(old.split("\n")) - {""}
    return not all(map(_ONLY_DEFINES.match, added))
