"""The top of the command line, and how `--help` groups the commands."""

import importlib
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperGroup

SECTIONS = {
    "Every day": ("setup", "do", "tell", "status", "deliver", "ci", "undo"),
    "Longer plans, and CI": ("chat", "plan", "run"),
    "After a stop": ("resume", "recover", "extend-limit", "amend", "export", "import"),
    "What happened": ("log", "report"),
    "Models": ("compare", "eval", "reference"),
    "Upkeep": ("demo", "doctor", "image", "gc", "skills", "audit"),
}


class _InSections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<12}", self.commands[name].get_short_help_str(64)) for name in names])


def _group(description: str, *, is_root: bool = False) -> Typer:
    return Typer(
        help=description,
        no_args_is_help=True,
        add_completion=is_root,
        cls=_InSections if is_root else TyperGroup,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


app = _group("Unattended coding work: approve a plan once, come back to verified commits.", is_root=True)


def group(name: str, description: str) -> Typer:
    app.add_typer(commands := _group(description), name=name)
    return commands


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tabilet {version('tabilet')}")
        raise Exit


@app.callback(
    epilog=examples(
        "tabilet demo                              see a whole run, with no API key",
        "tabilet setup                             prepare the project in this folder",
        'tabilet do "Add CSV export"               plan, confirm, walk away',
    )
)
def _root(
    _: Annotated[bool, Option("--version", help="Show the version", callback=_show_version, is_eager=True)] = False,
) -> None:
    pass


def command_line() -> Typer:
    """Each of these modules adds its commands as it is imported."""
    for module in ("setup", "work", "stops", "results", "delivery", "models", "upkeep"):
        importlib.import_module(f".{module}", __package__)
    return app
