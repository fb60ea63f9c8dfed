"""Source files by their grammar: outlines, definitions and references, and syntax errors."""

import ast
import json
import time
import tomllib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from ast_grep_py import SgNode, SgRoot
from pydantic import Field

from ....errors import Refusal
from ....receipts.plan import Word
from ....receipts.stored import Record
from ...text import one_line
from ...workspace import Workspace

SOURCE_BYTES = 2 << 20
PARSING_SECONDS = 3
_SCRIPT = "class_declaration function_declaration generator_function_declaration method_definition variable_declarator"
_TYPES = "interface_declaration enum_declaration"
_TYPED = f"{_SCRIPT} {_TYPES} abstract_class_declaration type_alias_declaration method_signature"
_C = "function_definition struct_specifier enum_specifier union_specifier type_definition preproc_def"
_JAVA = f"{_TYPES} class_declaration record_declaration method_declaration constructor_declaration"
# For each grammar: its file suffixes, and the kinds of node that define a name.
LANGUAGES = {
    "python": (".py .pyi", "class_definition function_definition assignment"),
    "javascript": (".js .jsx .mjs .cjs", _SCRIPT),
    "typescript": (".ts .mts .cts", _TYPED),
    "tsx": (".tsx", _TYPED),
    "go": (".go", "function_declaration method_declaration type_spec const_spec var_spec"),
    "rust": (
        ".rs",
        "function_item function_signature_item struct_item enum_item trait_item impl_item mod_item type_item "
        "const_item static_item macro_definition",
    ),
    "java": (".java", _JAVA),
    "csharp": (".cs", f"{_JAVA} struct_declaration property_declaration"),
    "c": (".c", _C),
    "cpp": (".cc .cpp .cxx .h .hh .hpp", f"{_C} class_specifier namespace_definition"),
    "ruby": (".rb", "class module method singleton_method"),
    "php": (".php", "class_declaration interface_declaration trait_declaration function_definition method_declaration"),
    "kotlin": (".kt .kts", "class_declaration object_declaration function_declaration"),
    "swift": (".swift", "class_declaration protocol_declaration function_declaration"),
    "bash": (".sh .bash", "function_definition"),
}
_BY_SUFFIX = {suffix: language for language, (suffixes, _) in LANGUAGES.items() for suffix in suffixes.split()}
_VARIABLES = ("assignment", "variable_declarator", "const_spec", "var_spec")


class Outline(Record):
    path: Word


class FindSymbol(Record):
    name: str = Field(pattern=r"^[\w$]{1,200}[?!]?$")
    path: Word = "."


@dataclass(frozen=True)
class Definition:
    name: str
    first_line: int
    last_line: int
    depth: int
    signature: str


def _name_of(definition: SgNode) -> SgNode | None:
    node = definition
    while inner := node.field("declarator") or node.field("name") or node.field("left"):
        node = inner
    if node is not definition:
        return node
    return definition.field("type") or next((c for c in definition.children() if "identifier" in c.kind()), None)


def _is_definition(node: SgNode, kinds: list[str]) -> bool:
    if node.kind() in _VARIABLES:  # not a function's locals
        return not any(word in up.kind() for up in node.ancestors() for word in ("func", "method", "lambda"))
    return node.kind() in kinds and (not node.kind().endswith("_specifier") or bool(node.field("body")))


def has_grammar(path: str) -> bool:
    return PurePosixPath(path).suffix in _BY_SUFFIX


class Source:
    def __init__(self, path: str, data: bytes) -> None:
        if not (language := _BY_SUFFIX.get(PurePosixPath(path).suffix)):
            raise Refusal(f"There is no grammar for {path}. Use search or read_file.")
        text = data.decode("utf-8-sig", errors="replace")
        self.lines = text.split("\n")
        self.root = SgRoot(text, language).root()
        self.kinds = LANGUAGES[language][1].split()

    def definitions(self) -> list[Definition]:
        found, enclosing = [], list[int]()
        for node in self.root.find_all(any=[{"kind": kind} for kind in self.kinds]):
            if node.is_named() and _is_definition(node, self.kinds):
                span, name = node.range(), _name_of(node) or node
                enclosing = [end for end in enclosing if end > span.start.index]
                lines = (span.start.line + 1, span.end.line + 1)
                found.append(Definition(one_line(name.text(), 80), *lines, len(enclosing), self.line_at(name)))
                enclosing.append(span.end.index)
        return found

    def error_lines(self) -> list[int]:
        # A token that the parser had to invent has no text.
        faults = self.root.find_all(any=[{"kind": "ERROR"}, {"regex": "^$"}])
        return [node.range().start.line + 1 for node in faults if node.kind() == "ERROR" or not node.is_named()]

    def uses(self, name: str) -> Iterator[SgNode]:
        exactly = "^" + name.replace("$", r"\$").replace("?", r"\?") + "$"
        for node in self.root.find_all({"rule": {"pattern": "$NAME", "regex": exactly}}):
            if node.is_leaf() and not any(word in node.kind() for word in ("string", "comment", "text")):
                yield node

    def defines(self, name: SgNode) -> bool:
        holder = next((up for up in name.ancestors() if up.kind() in self.kinds), None)
        named = holder and holder.kind() != "impl_item" and _is_definition(holder, self.kinds) and _name_of(holder)
        return bool(named and named.range().start.index == name.range().start.index)

    def line_at(self, node: SgNode) -> str:
        return one_line(self.lines[node.range().start.line][:400], 160)


def outline(workspace: Workspace, arguments: Outline) -> str:
    source = Source(arguments.path, workspace.read(arguments.path, SOURCE_BYTES))
    lines = (f"{'  ' * one.depth}{one.first_line}-{one.last_line} {one.signature}" for one in source.definitions())
    return workspace.preview("\n".join(lines)) or "No definitions."


@dataclass(frozen=True)
class Place:
    path: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.text}"


@dataclass(frozen=True)
class Symbol:
    definitions: list[Place]
    references: list[Place]
    unread: list[str]


def look_up(workspace: Workspace, name: str, under: str = ".", seconds: float = PARSING_SECONDS) -> Symbol:
    deadline, symbol = time.monotonic() + seconds, Symbol([], [], [])
    command = ("grep", "--no-textconv", "-l", "-z", "-I", "-F", "-w", "-e", name, "--", workspace.locate(under))
    for path in filter(has_grammar, workspace.listing().fields(*command, accept=(0, 1))):
        try:
            if time.monotonic() > deadline:
                raise Refusal("out of time")
            source = Source(path, workspace.read(path, SOURCE_BYTES))
        except Refusal:
            symbol.unread.append(path)
            continue
        for node in source.uses(name):
            place = Place(path, node.range().start.line + 1, source.line_at(node))
            (symbol.definitions if source.defines(node) else symbol.references).append(place)
    return symbol


def find_symbol(workspace: Workspace, arguments: FindSymbol) -> str:
    symbol = look_up(workspace, arguments.name, arguments.path)
    groups = {
        "Definitions": list(map(str, symbol.definitions)),
        "References": list(map(str, symbol.references)),
        "Not parsed (narrow `path`, or use search)": symbol.unread,
    }
    listed = [f"{title}:\n" + "\n".join(dict.fromkeys(places)) for title, places in groups.items() if places]
    return workspace.preview("\n\n".join(listed)) or f"No source file uses {arguments.name}."


def _python(data: bytes) -> object:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(data)


EXACT_PARSERS: dict[str, Callable[[bytes], object]] = {
    ".py": _python,
    ".json": json.loads,
    ".toml": lambda data: tomllib.loads(data.decode("utf-8-sig")),
}


def _exact_fault(path: str, data: bytes) -> str:
    try:
        if data and (parse := EXACT_PARSERS.get(PurePosixPath(path).suffix)):
            parse(data)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return ""


def new_syntax_error(path: str, before: bytes, after: bytes) -> str:
    """A parser that already stumbled over the old text knows too little of the dialect to be believed."""
    if len(after) > SOURCE_BYTES:
        return ""
    if (fault := _exact_fault(path, after)) and not _exact_fault(path, before):
        return fault
    if has_grammar(path) and (fault or PurePosixPath(path).suffix not in EXACT_PARSERS):
        lines = Source(path, after).error_lines()
        if lines and not Source(path, before).error_lines():
            return f"near line {lines[0]}"
    return ""
