"""What `tabilet setup` saves for a project. Private: no file of the repository can set any of it."""

import json
from pathlib import Path
from typing import Literal

from pydantic import Field

from ..errors import Exit, Stop
from .formats import Document, Migration, NewerFormat, migrated
from .plan import Check, ReferenceServer, SandboxTerms
from .record import Stored, explain
from .state import repository_folder, write_private


class Saved(Stored):
    format: Literal["tabilet.settings/2"] = Field("tabilet.settings/2", alias="schema")
    image: str | None = None
    provider: str | None = None
    model: str | None = None
    api_base: str | None = None
    key_variable: str | None = None
    checks: list[Check] = []
    # The checks that the user gave or amended, which `setup` never replaces with a guess.
    chosen_checks: list[str] = []
    shares: list[str] = []
    build: dict[str, str] = {}
    sandbox: SandboxTerms = SandboxTerms()
    references: list[ReferenceServer] = []

    def remember(self, checks: list[Check]) -> None:
        by_name = {check.name: check for check in [*self.checks, *checks]}
        self.checks = list(by_name.values())
        self.chosen_checks = list(dict.fromkeys([*self.chosen_checks, *(check.name for check in checks)]))


def _settings_2(saved: Document) -> Document:
    return saved | {"checks": [{"name": name, "argv": argv} for name, argv in dict(saved.get("checks", {})).items()]}


MIGRATIONS: list[Migration] = [_settings_2]


def settings_path(project: Path) -> Path:
    return repository_folder(project) / "settings.json"


def load_settings(project: Path) -> Saved:
    path = settings_path(project)
    try:
        return Saved.model_validate(migrated(json.loads(path.read_bytes()), "settings", MIGRATIONS))
    except (FileNotFoundError, NotADirectoryError):
        return Saved()
    except NewerFormat as newer:
        raise Stop(Exit.USAGE, f"The saved settings in {path} were left alone: {newer}.", "Upgrade Tabilet.") from None
    except (ValueError, TypeError) as error:
        cause = f"The saved settings in {path} cannot be read: {explain(error)}."
        raise Stop(Exit.USAGE, cause, "Fix or delete that file, then run `tabilet setup`.") from error


def save_settings(project: Path, saved: Saved) -> None:
    write_private(settings_path(project), saved.model_dump_json(indent=1).encode())
