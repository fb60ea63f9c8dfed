"""The conversation in which a model changes code: a row's, or a review fix's."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import Field

from ...receipts.plan import Name
from ...receipts.record import Record
from ..model.brief import joined
from ..model.loop import Task
from ..prompts import prompt
from ..tools.reading import reading_tools
from ..tools.toolbox import Tool, Toolbox
from ..tools.writing import FileWriter, run_tool
from . import briefs
from .commits import check_commit_cap
from .gates import Gate, Verified
from .horizon import Horizon


class RunCheck(Record):
    name: str


class Finish(Record):
    summary: str = Field(description="What changed and why, in a sentence or two. It becomes the commit's body.")
    external_actions: list[Name] = Field([], description="Steps outside the project that a person must still take.")


class Block(Record):
    reason: str = Field(min_length=1, description="What stands in the way, and what would remove it.")


@dataclass(frozen=True)
class Finished:
    report: Finish
    verified: Verified


def work(horizon: Horizon, key: str, gate: Gate, task: Callable[[], str]) -> Finished | Block:
    check_commit_cap(horizon)  # before any money is spent on work that could not be committed
    workspace = horizon.workspace
    tools = [
        *reading_tools(workspace),
        *FileWriter(workspace, gate.scope).tools(),
        run_tool(workspace, lambda: horizon.meter.command_seconds),
        Tool("run_check", RunCheck, lambda arguments: gate.run_check(arguments.name)),
    ]
    closers: list[Tool[Finished | Block]] = [
        Tool("finish", Finish, lambda report: Finished(report, gate.verify())),
        Tool("block", Block, lambda block: block),
    ]

    def brief() -> str:
        terms = briefs.terms(horizon, gate.globs, gate.checks, gate.tests)
        files = briefs.files_in_scope(horizon, gate.globs)
        return joined(task(), terms, briefs.lessons(horizon), files, briefs.work_so_far(horizon))

    return horizon.converse(
        Task(key, prompt("work"), Toolbox(tools, closers), brief, lambda: briefs.shared_brief(horizon))
    )
