"""Tools that change the working copy: file edits within a scope, and commands."""

import hashlib
import os
from collections.abc import Callable

from pydantic import Field

from ....errors import Refusal
from ....receipts.plan import Word
from ....receipts.stored import Record
from ....sandbox import files
from ....sandbox.containers.container import Result
from ...editing import edited, rewritten
from ...scope import Scope
from ...workspace import Workspace
from .structure import new_syntax_error
from .tool import Tool

COMMAND_BYTES = 100_000


class WriteFile(Record):
    path: Word
    content: str


class EditFile(Record):
    path: Word
    old: str
    new: str


class RestoreFile(Record):
    path: Word


class Run(Record):
    command: str = Field(pattern=r"^[^\x00]*$")


class FileWriter:
    def __init__(self, workspace: Workspace, scope: Scope) -> None:
        self._workspace = workspace
        self._scope = scope
        self.edits = 0

    def tools(self) -> list[Tool[str]]:
        return [
            Tool("write_file", WriteFile, self._write),
            Tool("edit_file", EditFile, self._edit, state_digest=self._content_digest),
            Tool("restore_file", RestoreFile, self._restore),
        ]

    def _writable(self, path: str) -> str:
        name = self._workspace.locate(path)
        self._scope.require([name], changed=False)
        if any(f"{name}/".startswith(f"{point}/") for point in self._workspace.objects.mount_points):
            raise Refusal(f"{name} is in a shared or cache folder, which is never committed.")
        return name

    def _write(self, arguments: WriteFile) -> str:
        name = self._writable(arguments.path)
        existing = self._workspace.read(name) if os.path.lexists(self._workspace.objects.root / name) else b""
        return f"Wrote {name}." + self._save(name, existing, rewritten(existing, arguments.content, name))

    def _edit(self, arguments: EditFile) -> str:
        name = self._writable(arguments.path)
        existing = self._workspace.read(name)
        return f"Edited {name}." + self._save(name, existing, edited(existing, arguments.old, arguments.new, name))

    def _save(self, name: str, before: bytes, after: bytes) -> str:
        """Write the file, and return what the model should know of it."""
        self._workspace.write(name, after)
        self.edits += 1
        remarks = ""
        if fault := new_syntax_error(name, before, after):
            remarks += f" It now has a syntax error: {fault}."
        if not before and (rules := self._workspace.ignored_by(name)):
            remarks += f" But {rules} makes Git ignore it, so no check will see it and no commit will hold it."
        return remarks

    def _content_digest(self, arguments: EditFile) -> str:
        return hashlib.sha256(self._workspace.read(self._writable(arguments.path))).hexdigest()

    def _restore(self, arguments: RestoreFile) -> str:
        # The last part is not resolved: to restore a link is to undo the link.
        folder, last = os.path.split(arguments.path.rstrip("/"))
        if last.lower() in ("", ".", "..", ".git") or arguments.path.rstrip("/") == files.WORKSPACE:
            raise Refusal("Name one file or folder to restore.")
        name = os.path.normpath(f"{self._workspace.locate(folder or '.')}/{last}")
        files.require_possible(name)
        self._workspace.restore(name)
        self.edits += 1
        return f"{name} is as it was before your work."


def describe_result(workspace: Workspace, result: Result) -> str:
    ending = f"exit {result.status}" + (f": {result.cause}" if result.cause else "")
    return f"{workspace.preview(result.output).rstrip()}\n[{ending}]".lstrip("\n")


def run_tool(workspace: Workspace, seconds: Callable[[], float]) -> Tool[str]:
    def run(arguments: Run) -> str:
        if len(arguments.command.encode()) > COMMAND_BYTES:
            raise Refusal(f"A command can have at most {COMMAND_BYTES:,} bytes. Use write_file for long text.")
        return describe_result(workspace, workspace.run(["/bin/sh", "-c", "--", arguments.command], seconds()))

    return Tool("run", Run, run, repeatable=False)
