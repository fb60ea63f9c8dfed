"""The scripted provider, for demos and for users' CI."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, TypeAdapter, model_validator

from ....errors import Exit, bad_usage
from ....receipts.events import Call, CallEnded
from ....receipts.stored import Record, explain
from ....receipts.usage import Tokens
from ...named_files import read_json
from .settings import Settings
from .wire import ProviderError, Reply, Request, encode

SCRIPT_BYTES = 32 << 20


class ScriptedCall(Record):
    name: str
    arguments: dict[str, Any] = {}


class ScriptedReply(Record):
    model_config = ConfigDict(extra="allow")
    text: str | None = None
    calls: list[ScriptedCall] = []
    usage: Tokens = Tokens(input=0, cached=0, cache_write=0, output=0)

    @model_validator(mode="after")
    def _refuse_a_misspelling(self) -> Self:
        if self.model_extra and not (self.text or self.calls):
            raise ValueError(f"a reply has `text` or `calls`, not {', '.join(self.model_extra)}")
        return self


class Fake:
    def __init__(self, settings: Settings) -> None:
        self._path = Path(settings.script)
        try:
            script = read_json(self._path, "script", SCRIPT_BYTES)
            self._script = TypeAdapter(dict[str, list[ScriptedReply]]).validate_python(script)
        except ValueError as error:
            shape = '{"KEY": [{"calls": [{"name": "…", "arguments": {}}]}]}'
            raise bad_usage(
                f"The script {self._path} is malformed: {explain(error)}.", f"Write it as {shape}."
            ) from error

    def user(self, text: str, shared: Sequence[str] = ()) -> list[str]:
        return [*shared, text]

    def results(self, ended: Sequence[CallEnded]) -> list[str]:
        return [end.text for end in ended]

    def ask(self, request: Request, alive: Callable[[], None]) -> Reply:
        by_glob = (replies for glob, replies in self._script.items() if fnmatchcase(request.key, glob))
        replies = self._script[request.key] if request.key in self._script else next(by_glob, [])
        if request.turn >= len(replies):
            cause = f"{self._path} has no reply {request.turn} (counted from 0) for the conversation {request.key!r}"
            raise ProviderError(Exit.PROVIDER_UNUSABLE, cause, "permanent", may_have_cost=False, fix="Add that reply.")
        reply = replies[request.turn]
        calls = [
            Call(id=f"call_{request.turn}_{number}", name=call.name, arguments=encode(call.arguments))
            for number, call in enumerate(reply.calls)
        ]
        return Reply(reply.text or "", calls, [reply.model_dump_json()], reply.usage)
