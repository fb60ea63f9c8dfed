"""Tools that read: files, listings, searches, saved output and history."""

import functools
import os
from collections.abc import Sequence

from pydantic import Field

from ....errors import Refusal
from ....receipts.plan import Word
from ....receipts.stored import Record
from ....sandbox.git.gateway import PLAIN_DIFF, Git, GitFailed
from ...text import is_binary, is_utf8, plural
from ...workspace import Workspace
from . import structure
from .tool import Tool

SEARCH_SECONDS = 10
SEARCH_BYTES = 4 << 20
MATCH_CHARS = 400
NOT_UTF8 = "[This file is not UTF-8: other bytes are shown as \ufffd. Only edit_file, in plain ASCII, can change it.]"


class _Paged(Record):
    offset: int = Field(1, ge=0, description="First line, from 1.")
    limit: int = Field(2000, gt=0)
    column: int = Field(1, gt=0)


class ReadFile(_Paged):
    path: Word


class ReadOutput(_Paged):
    id: Word
    pattern: Word = ""


class ListFiles(Record):
    path: Word = "."


class Search(Record):
    pattern: Word
    path: Word = "."


class GitLog(Record):
    path: Word = "."
    limit: int = Field(20, gt=0, le=500)


class GitShow(Record):
    revision: Word = "HEAD"
    path: Word = "."


def _page(name: str, text: str, paging: _Paged, most: int) -> str:
    lines = text.removeprefix("\ufeff").removesuffix("\n").split("\n")
    first = max(1, paging.offset)
    if not text or first > len(lines):
        return f"{name} has {plural(len(lines) if text else 0, 'line')}."
    shown, column = list[str](), paging.column
    for number, whole in enumerate(lines[first - 1 : first - 1 + paging.limit], first):
        line = whole.removesuffix("\r")[column - 1 :]
        if len(line) > most:
            if shown:
                break
            advice = f"[line {number} is cut; go on with offset={number}, column={column + most}]"
            return f"{number}\t{line[:most]}\n{advice}"
        shown.append(f"{number}\t{line}")
        most, column = most - len(shown[-1]) - 1, 1
    last = first + len(shown) - 1
    more = [f"[lines {first}-{last} of {len(lines):,}; go on with offset={last + 1}]"] if last < len(lines) else []
    return "\n".join(shown + more)


def _describe_binary(name: str, data: bytes) -> str:
    return f"{name} is a binary file of {len(data):,} bytes."


def _read_file(workspace: Workspace, arguments: ReadFile) -> str:
    data = workspace.read(arguments.path)
    if is_binary(data):
        return _describe_binary(arguments.path, data)
    page = _page(arguments.path, data.decode(errors="replace"), arguments, workspace.output_chars)
    return page if is_utf8(data) else f"{NOT_UTF8}\n{page}"


def _grep(git: Git, pattern: str, *options: str) -> list[str]:
    """Git matches in a process of its own, so no pattern can hang the controller."""
    try:
        command = ("grep", "--no-textconv", "--no-color", "-n", "-P", "-e", f"(*ANYCRLF){pattern}", *options)
        found = git.run(*command, accept=(0, 1), seconds=SEARCH_SECONDS, most_bytes=SEARCH_BYTES)
    except GitFailed as failure:
        said = failure.said.replace("(*ANYCRLF)", "")
        raise Refusal(
            f"The pattern cannot be used: {said}. Simplify it.", "call", "gave an unusable pattern"
        ) from failure
    lines = [line.removesuffix("\r") for line in found.decode(errors="replace").split("\n")[:-1]]
    lines = [line if len(line) <= MATCH_CHARS else f"{line[:MATCH_CHARS]} [… line cut]" for line in lines]
    return [*lines, "[more matches were not collected; narrow the search]"] if len(found) == SEARCH_BYTES else lines


def _search(workspace: Workspace, arguments: Search) -> str:
    path = workspace.locate(arguments.path)
    if not os.path.exists(workspace.objects.root / path):
        raise Refusal(f"There is no {arguments.path}. `path` takes a file or folder, not a glob.")
    options = ["-I"]
    if not (workspace.objects.root / path).is_dir():  # a file that is named is searched, even if ignored or `-diff`
        if is_binary(data := workspace.read(path)):
            return _describe_binary(arguments.path, data)
        options = ["--no-index", "-a"]
    found = _grep(workspace.listing(), arguments.pattern, *options, "--", path)
    return workspace.preview("\n".join(found)) or "No match."


def _read_output(workspace: Workspace, arguments: ReadOutput) -> str:
    if (log := workspace.containers.service_log(arguments.id)) is not None:
        arguments = arguments.model_copy(update={"id": workspace.outputs.keep(log)})
    if not arguments.pattern:
        return _page("The output", workspace.outputs.text(arguments.id), arguments, workspace.output_chars)
    saved = workspace.outputs.path(arguments.id)
    git = Git(saved.parent, None).using(GIT_CEILING_DIRECTORIES=str(saved.parents[1]))
    found = _grep(git, arguments.pattern, "--no-index", "-a", "-h", "--", saved.name)
    found = [line for line in found if line[0] == "[" or int(line.partition(":")[0]) >= arguments.offset]
    more = [f"[{len(found) - arguments.limit:,} more matches cut]"] if len(found) > arguments.limit else []
    return workspace.preview("\n".join(found[: arguments.limit] + more)) or "No match."


def file_map(paths: Sequence[str], most: int) -> str:
    """The paths, with folders folded into counts, deepest and largest first, until they fit in `most` characters."""
    if sum(len(path) + 1 for path in paths) <= most:
        return "\n".join(paths)
    shown, folded = list[str](), [("", list(paths))]
    while folded:
        folder, inside = folded.pop(0)
        groups: dict[str, list[str]] = {}
        for path in inside:
            groups.setdefault(path[: path.find("/", len(folder)) + 1] or path, []).append(path)
        groups = {members[0] if len(members) == 1 else name: members for name, members in groups.items()}
        cost = sum(len(name) + (15 if name.endswith("/") else 1) for name in groups)
        if cost > most and folder:
            shown.append(f"{folder} ({len(inside):,} files)")
            continue
        most -= cost
        shown += [name for name in groups if not name.endswith("/")]
        inner = [(name, members) for name, members in groups.items() if name.endswith("/")]
        folded += sorted(inner, key=lambda group: len(group[1]))
    return "\n".join(sorted(shown))


def _list_files(workspace: Workspace, arguments: ListFiles) -> str:
    path = workspace.locate(arguments.path)
    prefix = "" if path == "." else f"{path}/"
    paths = workspace.listing().fields("ls-files", "-z", "--", path)
    if not paths:
        return f"No files at {arguments.path}, ignored ones aside."
    folded = file_map([name.removeprefix(prefix) for name in paths], workspace.output_chars // 2)
    return workspace.preview("\n".join(name if name == path else prefix + name for name in folded.split("\n")))


def _history(workspace: Workspace, *command: str) -> str:
    try:
        return workspace.preview(workspace.git.run(*command, seconds=30, most_bytes=SEARCH_BYTES))
    except GitFailed as failure:
        raise Refusal(failure.said) from failure


def _git_log(workspace: Workspace, arguments: GitLog) -> str:
    style = ("--format=%h %ad %s", "--date=short", f"--max-count={arguments.limit}")
    return _history(workspace, "log", *style, "--", workspace.locate(arguments.path))


def _git_show(workspace: Workspace, arguments: GitShow) -> str:
    path = workspace.locate(arguments.path)
    return _history(workspace, "show", *PLAIN_DIFF, "--end-of-options", arguments.revision, "--", path)


def reading_tools(workspace: Workspace) -> list[Tool[str]]:
    return [
        Tool("read_file", ReadFile, functools.partial(_read_file, workspace)),
        Tool("list_files", ListFiles, functools.partial(_list_files, workspace)),
        Tool("search", Search, functools.partial(_search, workspace)),
        Tool("outline", structure.Outline, functools.partial(structure.outline, workspace)),
        Tool("find_symbol", structure.FindSymbol, functools.partial(structure.find_symbol, workspace)),
        Tool("read_output", ReadOutput, functools.partial(_read_output, workspace)),
        Tool("git_log", GitLog, functools.partial(_git_log, workspace)),
        Tool("git_show", GitShow, functools.partial(_git_show, workspace)),
    ]
