"""A conversation through the model loop and a real SDK, with a loopback server."""

import threading
import time
from dataclasses import replace

from tabilet.controller.agent.loop import Brief, Loop, Task
from tabilet.controller.agent.meter import Meter
from tabilet.controller.agent.providers.provider import Provider
from tabilet.controller.agent.providers.settings import read_settings
from tabilet.controller.agent.tools.tool import Tool
from tabilet.controller.agent.tools.toolbox import Toolbox
from tabilet.controller.agent.tools.writing import Run
from tabilet.receipts.journal import Journal
from tabilet.receipts.plan import ConversationId, Limits
from tabilet.receipts.settings import Saved
from tabilet.receipts.usage import Usage

from .server import chunk
from .story import call, turn

RUN, DONE = turn(call("run", command="a")), turn(call("finish", command="end"))


class Talk:
    def __init__(self, project, monkeypatch):
        self.project, self.monkeypatch, self.ran, self.journal = project, monkeypatch, [], None
        self.cancel = threading.Event()

    @property
    def usage(self):
        return self.journal.usage if self.journal else Usage()

    def __call__(self, replies, wire="chat", **variables):
        self.model = self.project.serve({"plan": replies}, wire)
        for name, value in (self.project.env | variables).items():
            self.monkeypatch.setenv(name, str(value))
        settings = read_settings({}, Saved())
        self.journal = Journal(self.project.home / "journal.jsonl", self.usage)
        meter = Meter(Limits(), self.journal, time.time())
        loop = Loop(Provider(settings), self.journal, meter, self.cancel, lambda: None)
        run = Tool("run", Run, lambda arguments: self.ran.append(arguments.command) or arguments.command * 2)
        toolbox = Toolbox([run], [replace(run, name="finish", handler=lambda arguments: arguments.command)])
        return loop.converse(
            Task(ConversationId(role="plan"), toolbox, lambda: Brief("Shared.", "Common.", "The task."))
        )

    def replayed(self):
        """The model's first reply, as it was sent back."""
        return [item for item in self.model.seen[-1].history if item.get("role") not in ("system", "user", "tool")]


def use(index, arguments):
    return [
        {
            "type": "content_block_start",
            "index": index,
            "content_block": {"type": "tool_use", "id": "u", "name": "run", "input": {}},
        },
        {"type": "content_block_delta", "index": index, "delta": {"partial_json": arguments}},
    ]


WHOLE_CALL = {"id": "u", "function": {"name": "run", "arguments": '{"command": "cut"}'}}
CUT_OFF = {
    "anthropic": [*use(0, '{"command": "cut"}'), {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}],
    "chat": [chunk({"tool_calls": [WHOLE_CALL]}, "length")],
    "responses": [
        {"type": "response.output_item.done", "item": {"type": "function_call", **WHOLE_CALL["function"]}},
        {"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}},
    ],
}
