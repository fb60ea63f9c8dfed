"""What `tabilet setup` saves for a project. Private: no file of the repository can set any of it."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from .plan import Check, ReferenceServer, SandboxTerms
from .state import repository_folder, write_private
from .stored import Document, Versioned


def _settings_2(saved: Document) -> Document:
    return saved | {"checks": [{"name": name, "argv": argv} for name, argv in dict(saved.get("checks", {})).items()]}


class Saved(Versioned):
    MIGRATIONS = (_settings_2,)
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


def settings_path(project: Path) -> Path:
    return repository_folder(project) / "settings.json"


def load_settings(project: Path) -> Saved:
    fix = "Fix or delete that file, then run `tabilet setup`."
    return Saved.load(settings_path(project), fix) or Saved()


def save_settings(project: Path, saved: Saved) -> None:
    write_private(settings_path(project), saved.model_dump_json(indent=1).encode())
