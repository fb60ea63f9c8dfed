"""Files that hold both product and tests. Each function here gives `code`'s product with the tests of `tests`."""

import difflib
import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from ast_grep_py import SgNode, SgRoot

Splice = Callable[[str, str], str]
RUNNER_KEYS = ("scripts", "jest", "mocha", "ava", "tap", "c8", "nyc")
_RUNNER_SECTION = re.compile(
    r"(?ms)^\[\[?(?:tool[.:](?:pytest|coverage|tox)|pytest\]|coverage:|test\]\]|bench\]\]).*?(?=^\[|\Z)"
)
_RUST_TEST = re.compile(r"#\[\s*(cfg\((all\()?test\b|[\w:]*test\w*\s*[\](])")


class _Span(NamedTuple):
    start: int
    end: int
    text: str


def _parsed(text: str, language: str) -> SgNode:
    """Each byte that is not UTF-8 becomes one question mark, so that places in the text stay as they are."""
    return SgRoot(text.encode(errors="replace").decode(), language).root()


def _span(text: str, first: SgNode, last: SgNode) -> _Span:
    start, end = first.range().start.index, last.range().end.index
    return _Span(start, end, text[start:end])


def _replaced(text: str, spans: list[_Span]) -> str:
    pieces, at = [], 0
    for span in sorted(spans):
        pieces += [text[at : span.start], span.text]
        at = span.end
    return "".join([*pieces, text[at:]])


def _owner(node: SgNode) -> tuple[str, ...]:
    """The names of a definition and of those around it."""
    names = (one.field("name") or one.field("type") for one in (node, *node.ancestors()))
    return tuple(name.text() for name in names if name)


def _with_examples(code: str, tests: str, docs_in: Callable[[str], dict[tuple[str, ...], _Span]], mark: str) -> str:
    """Only documentation with examples changes sides, and only for what both sides document."""
    if mark not in code and mark not in tests:
        return code
    theirs = docs_in(tests)
    pairs = ((span, theirs[owner].text) for owner, span in docs_in(code).items() if owner in theirs)
    return _replaced(code, [span._replace(text=text) for span, text in pairs if mark in span.text + text])


def _docstrings(text: str) -> dict[tuple[str, ...], _Span]:
    root, found = _parsed(text, "python"), {}
    for owner in (root, *root.find_all(any=[{"kind": "function_definition"}, {"kind": "class_definition"}])):
        statements = (node for node in (owner.field("body") or owner).children() if node.kind() != "comment")
        if (first := next(statements, None)) and [node.kind() for node in first.children()] == ["string"]:
            name = _owner(owner)
            while name in found:  # as a property's getter and setter share one
                name = (*name, "again")
            found[name] = _span(text, first, first)
    return found


def python(code: str, tests: str) -> str:
    return _with_examples(code, tests, _docstrings, ">>>")


def _doc_comments(text: str) -> dict[tuple[str, ...], _Span]:
    found: dict[tuple[str, ...], _Span] = {}
    for comment in _parsed(text, "rust").find_all(kind="line_comment", regex="^//[/!]"):
        item: SgNode | None = comment
        while item and item.kind() in ("attribute_item", "line_comment"):
            item = item.next()
        owner = (item.kind(), *_owner(item)) if item and comment.text().startswith("///") else _owner(comment)
        line = _span(text, comment, comment)
        start = found[owner].start if owner in found and not text[found[owner].end : line.start].strip() else line.start
        found[owner] = _Span(start, line.end, text[start : line.end])
    return found


def _test_items(text: str) -> Iterator[_Span]:
    heading: list[SgNode] = []
    for node in _parsed(text, "rust").children():
        if node.kind() == "attribute_item" or node.text().startswith("///"):
            heading.append(node)
        elif node.kind() != "line_comment":
            if any(_RUST_TEST.match(one.text()) for one in heading):
                yield _span(text, heading[0], node)
            heading = []


def rust_examples(code: str, tests: str) -> str:
    return _with_examples(code, tests, _doc_comments, "```")


def _modules(text: str) -> dict[tuple[str, ...], _Span]:
    """What stands between the braces of each module at the top."""
    modules = (node for node in _parsed(text, "rust").children() if node.kind() == "mod_item")
    bodies = {_owner(node): _span(text, body, body) for node in modules if (body := node.field("body"))}
    return {name: _Span(span.start + 1, span.end - 1, span.text[1:-1]) for name, span in bodies.items()}


def _with_test_items(code: str, tests: str) -> str:
    product, theirs = _replaced(code, [span._replace(text="") for span in _test_items(code)]).rstrip(), _modules(tests)
    inner = [
        span._replace(text=_with_test_items(span.text, theirs[name].text if name in theirs else ""))
        for name, span in _modules(product).items()
    ]
    return "\n\n".join([_replaced(product, inner), *(span.text for span in _test_items(tests))]) + "\n"


def rust(code: str, tests: str) -> str:
    return _with_test_items(rust_examples(code, tests), tests)


def sections(code: str, tests: str) -> str:
    """For TOML and INI."""
    parts = [_RUNNER_SECTION.sub("", code), *_RUNNER_SECTION.findall(tests)]
    return "\n\n".join(part.strip() for part in parts) + "\n"


def package_json(code: str, tests: str) -> str:
    try:
        package, judging = (dict(json.loads(text.removeprefix("\ufeff"))) for text in (code, tests))
    except (ValueError, TypeError):  # the check will say what is wrong with it
        return code
    product = {key: value for key, value in package.items() if key not in RUNNER_KEYS}
    return json.dumps(product | {key: judging[key] for key in RUNNER_KEYS if key in judging}, indent=2) + "\n"


def steps(code: str, tests: str, product_names: Collection[str]) -> str:
    """For a script or a build file. Its product is the lines that name a source file which came or went."""
    ours, theirs, lines = code.splitlines(keepends=True), tests.splitlines(keepends=True), []
    for _, start, end, their_start, their_end in difflib.SequenceMatcher(None, ours, theirs).get_opcodes():
        hunks = ours[start:end], theirs[their_start:their_end]
        is_line_for_line = len(hunks[0]) == len(hunks[1])
        for own, other in zip(*hunks, strict=True) if is_line_for_line else [tuple(map("".join, hunks))]:
            differing = set(re.findall(r"[\w-]+", own)) ^ set(re.findall(r"[\w-]+", other))
            lines.append(own if differing.intersection(product_names) else other)
    return "".join(lines)


def splice_for(name: str) -> Splice | None:
    if name in ("pyproject.toml", "setup.cfg", "tox.ini", "Cargo.toml"):
        return sections
    by_suffix: dict[str, Splice] = {"py": python, "rs": rust}
    return package_json if name == "package.json" else by_suffix.get(name.rpartition(".")[2])
