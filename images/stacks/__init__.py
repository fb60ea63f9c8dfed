"""What a project is built with. Each stack has a `STACK`, listed here in order of precedence."""

from collections.abc import Iterator
from pathlib import Path

from ...errors import bad_usage
from ..credentials import Credentials
from . import c, go, java, node, python, rust
from .committed import Committed, Folder
from .part import Part, Stack

STACKS: dict[str, Stack] = {module.STACK.name: module.STACK for module in (python, go, rust, java, node, c)}
DEEPEST = 2
MOST_PARTS = 8
# Projects in these are not the repository's own product.
ASIDE = {
    *("bench", "benches", "benchmark", "benchmarks", "contrib", "demo", "demos", "doc", "docs", "e2e", "example"),
    *("examples", "fixtures", "fuzz", "node_modules", "playground", "samples", "scripts", "site", "templates", "test"),
    *("testdata", "tests", "third_party", "tools", "vendor", "website"),
}


def _read(stack: Stack, folder: Folder) -> Part | None:
    try:
        return stack.read(folder)
    except (TypeError, AttributeError) as error:
        cause = f"A {stack.name} manifest in {folder.path or 'the top folder'} has a value of the wrong type: {error}."
        raise bad_usage(cause, "Run your package manager to find it, then fix it and commit.") from error


def _parts(tree: Committed, stack: Stack) -> Iterator[Part]:
    marks = (f"{'*/' * depth}{mark}" for depth in range(DEEPEST + 1) for mark in stack.marks)
    tested: list[Part] = []
    for path in sorted(
        {path.rpartition("/")[0] for path in Folder(tree, "").matching(*marks)}, key=lambda p: (len(p), p)
    ):
        is_aside = any(name.lower() in ASIDE or name.startswith((".", "_")) for name in path.split("/"))
        is_covered = any(path.startswith(part.folder and f"{part.folder}/") and part.covers(path) for part in tested)
        if not (is_aside or is_covered) and (part := _read(stack, Folder(tree, path))):
            tested += [part] if part.has_tests else []
            yield part


def credentials_for(part: Part, project: Path) -> Credentials:
    return STACKS[part.stack].credentials(part, project)


def find_parts(tree: Committed, only: str | None = None) -> list[Part]:
    """The main part first. Any other counts only if it has tests: many a package.json serves a formatter alone."""
    parts = [part for stack in STACKS.values() if only in (None, stack.name) for part in _parts(tree, stack)]
    if not parts and only in (None, "python") and Folder(tree, "").matching("*.py"):
        parts = [python.read(Folder(tree, ""))]
    if any(part.stack != "c" and part.has_tests and not part.folder for part in parts):
        parts = [part for part in parts if part.stack != "c"]  # an extension's sources, or a task runner
    parts.sort(key=lambda part: (not part.has_tests, bool(part.folder), part.stack != "c"))
    return (parts[:1] + [part for part in parts[1:] if part.has_tests])[:MOST_PARTS]
