"""What `tabilet setup` saves for a project. Private: no file of the repository can set any of it."""

import json
from pathlib import Path
from typing import Literal

from pydantic import Field

from ..errors import Exit, Stop
from .record import Record, explain
from .state import project_folder, write_private


class Saved(Record):
    format: Literal["tabilet.settings/1"] = Field("tabilet.settings/1", alias="schema")
    image: str | None = None
    provider: str | None = None
    model: str | None = None
    api_base: str | None = None
    key_variable: str | None = None
    checks: dict[str, list[str]] = {}
    shares: list[str] = []
    build: dict[str, str] = {}


def settings_path(project: Path) -> Path:
    return project_folder(project) / "settings.json"


def load_settings(project: Path) -> Saved:
    path = settings_path(project)
    try:
        return Saved.model_validate(json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return Saved()
    except ValueError as error:
        cause = f"The saved settings in {path} cannot be read: {explain(error)}."
        raise Stop(Exit.USAGE, cause, "Mend or delete that file, then run `tabilet setup`.") from error


def save_settings(project: Path, saved: Saved) -> None:
    write_private(settings_path(project), saved.model_dump_json(indent=1).encode())
