"""Flags that several commands share."""

import dataclasses
import functools
import inspect
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from ...errors import bad_usage, not_ready
from ..operations.options import PROVIDERS, LaunchOptions, PlanOptions

SHELL_OPERATORS = {"&&", "||", "|", ";", "&", "<", ">", ">>", "2>&1"}


def split_command(command: str) -> list[str]:
    try:
        argv = shlex.split(command)
    except ValueError as error:
        raise bad_usage(f"Cannot split {command!r} into words: {error}.", "Check its quotes.") from error
    if SHELL_OPERATORS.intersection(argv, command.split()):
        raise bad_usage("A check runs without a shell.", f"Write it as: sh -c {shlex.quote(command)}")
    return ["env", *argv] if argv and "=" in argv[0] else argv


def named_commands(flag_name: str, given: Sequence[str], *, may_be_empty: bool = False) -> dict[str, list[str]]:
    commands = {}
    for name, equals, command in (text.partition("=") for text in given):
        if not ((argv := split_command(command)) or (may_be_empty and equals)) or len(name.split()) != 1:
            raise bad_usage(f"{flag_name} takes NAME=COMMAND.", f"Write it as: {flag_name} 'test=python3 -m pytest'")
        commands[name.strip()] = argv
    return commands


def _has_bank(folder: Path) -> bool:
    older = (folder / "memory-bank").is_dir() and (folder / "AGENTS.md").exists()
    return older or (folder / "tabilet/memory-bank").is_dir()


def project_path(given: Path) -> Path:
    if not os.path.isdir(given):
        fix = "Name the project's root folder, or run the command in it. A request goes after `--request`."
        raise bad_usage(f"{given} is not a folder.", fix)
    folder = given.resolve()
    top = next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), folder)
    if top == folder or _has_bank(folder) or (given != HERE and not _has_bank(top)):
        return folder
    if given != HERE:
        raise not_ready(f"{folder} is not the top of its repository.", f"Name {top} instead.")
    return top


def flag(name: str, metavar: str, description: str, completions: Callable[[], list[str]] | None = None) -> Any:
    return Option(name, metavar=metavar, help=description, show_default=False, autocompletion=completions)


def limit_names() -> list[str]:
    from ...receipts.plan import Limits

    return list(Limits.model_fields)


HERE = Path()
# The values of a flag that may be repeated.
Many = list[str] | None
Project = Annotated[
    Path,
    Argument(metavar="PROJECT", help="The project's root [default: here]", show_default=False, callback=project_path),
]
ProjectFlag = Annotated[
    Path,
    Option(
        "--project", metavar="DIR", help="The project's root [default: here]", show_default=False, callback=project_path
    ),
]
ProviderName = Annotated[
    str | None,
    flag("--provider", "NAME", "openai (default), anthropic, bedrock, vertex or fake", lambda: list(PROVIDERS)),
]
AsJson = Annotated[bool, Option("--json", help="Write JSON to stdout")]
ReceiptId = Annotated[str | None, flag("--receipt", "UUID", "Which horizon; its first characters are enough")]
ImageName = Annotated[str | None, flag("--image", "IMAGE", "A local image that holds the project's tools")]
EngineSocket = Annotated[str | None, flag("--engine-socket", "PATH", "The local engine's Unix socket")]
AllowDirty = Annotated[bool, Option("--allow-dirty", help="Work from HEAD and leave your changes alone")]
Shares = Annotated[Many, flag("--share", "PATH", "Show an ignored folder to commands, read-only")]
LimitFlags = Annotated[Many, flag("--limit", "NAME=VALUE", "Set a limit, such as max_cost_usd=5", limit_names)]
Approve = Annotated[str | None, flag("--approve", "DIGEST", "Instead of `confirm`: the digest that this command shows")]
Arms = Annotated[Many, flag("--arm", "model=M[,effort=E]", "A contestant, by its provider settings")]
Yes = Annotated[bool, Option("--yes", help="Do not ask for approval")]


@dataclasses.dataclass(frozen=True)
class LaunchFlags:
    provider: ProviderName = None
    model: Annotated[str | None, flag("--model", "NAME", "The model")] = None
    plan_model: Annotated[str | None, flag("--plan-model", "NAME", "Another model for planning")] = None
    review_model: Annotated[str | None, flag("--review-model", "NAME", "Another model for reviews")] = None
    fallback_model: Annotated[str | None, flag("--fallback-model", "NAME", "Takes over a row that is stuck")] = None
    effort: Annotated[str | None, flag("--effort", "LEVEL", "Reasoning effort, such as low or high")] = None
    api_base: Annotated[str | None, flag("--api-base", "URL", "The API's address, ending in /v1")] = None
    api_key: Annotated[str | None, flag("--api-key", "KEY", "Better given as LLM_API_KEY")] = None
    max_tokens: Annotated[int | None, flag("--max-tokens", "N", "The longest reply")] = None
    temperature: Annotated[float | None, flag("--temperature", "X", "Not sent unless given")] = None
    max_turns: Annotated[int | None, flag("--max-turns", "N", "The most turns for planning")] = None
    max_retries: Annotated[int | None, flag("--max-retries", "N", "Retries of a failed request")] = None
    api_timeout: Annotated[float | None, flag("--api-timeout", "SECONDS", "The longest request")] = None
    max_history_chars: Annotated[int | None, flag("--max-history-chars", "N", "Start a conversation anew here")] = None
    engine_socket: EngineSocket = None
    notify: Annotated[str | None, flag("--notify", "COMMAND", "Run at each stop, with the state on stdin")] = None

    def options(self) -> LaunchOptions:
        return LaunchOptions(**vars(self))


@dataclasses.dataclass(frozen=True)
class WorkFlags:
    """What `do`, `chat` and `plan` have in common."""

    image: ImageName = None
    context: Annotated[Many, flag("--context", "FILE|URL", "A document for the model")] = None
    share: Shares = None
    limit: LimitFlags = None
    allow_dirty: AllowDirty = False

    def options(self) -> PlanOptions:
        from ..limits import chosen_limits

        return PlanOptions(
            image=self.image,
            context=self.context or (),
            shares=self.share or None,
            limits=chosen_limits(self.limit or ()),
            allow_dirty=self.allow_dirty,
        )


@dataclasses.dataclass(frozen=True)
class PlanFlags(WorkFlags):
    request: Annotated[str | None, flag("--request", "TEXT", "What you want; for reconcile, the review")] = None
    operation: Annotated[
        Literal["init", "propose", "reconcile", "next", "do"] | None,
        flag("--operation", "NAME", "init, propose, reconcile, next or do"),
    ] = None
    milestone: Annotated[str | None, flag("--milestone", "ID", "Work in this milestone only")] = None
    claim: Annotated[str | None, flag("--claim", "REMOTE", "Claim the milestones there before any work")] = None
    take_over: Annotated[bool, Option("--take-over", help="With --claim: displace whoever holds them")] = False

    def options(self) -> PlanOptions:
        return dataclasses.replace(
            super().options(),
            request=self.request or "",
            operation=self.operation,
            milestone=self.milestone,
            claim=self.claim,
            take_over=self.take_over,
        )


def given(flags: Any, **parsed: Any) -> dict[str, Any]:
    """Those of a group that were given, with the `parsed` ones in the place of their text."""
    return {name: value for name, value in (vars(flags) | parsed).items() if value is not None}


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show each dataclass parameter to Typer as its fields, and hand it to the command whole."""
    groups, shown = dict[str, Any](), list[inspect.Parameter]()
    for parameter in inspect.signature(command).parameters.values():
        if dataclasses.is_dataclass(group := parameter.annotation):
            groups[parameter.name] = group
            fields = dataclasses.fields(group)
            shown += [parameter.replace(name=f.name, annotation=f.type, default=f.default) for f in fields]
        else:
            shown.append(parameter)

    @functools.wraps(command)
    def regrouped(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
        command(**values)

    keyword_only = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in shown]
    vars(regrouped)["__signature__"] = inspect.Signature(keyword_only)
    regrouped.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return regrouped
