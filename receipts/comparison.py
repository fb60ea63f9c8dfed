"""One confirmed plan, and the arms that are to run it."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from ..errors import stale
from .plan import Check, PlanFile, digest_of
from .state import project_folder, write_private
from .stored import Stored, Versioned


class Arm(Stored):
    settings: dict[str, str]
    receipt: str = ""
    # Why it was ended short of completion, if it was.
    gave_up: str = ""


class Comparison(Versioned):
    format: Literal["tabilet.comparison/1"] = Field("tabilet.comparison/1", alias="schema")
    id: str
    approved: PlanFile
    arms: list[Arm]
    # No model ever sees these, since they are no part of the plan.
    judges: list[Check] = []

    @property
    def digest(self) -> str:
        judges = [judge.model_dump() for judge in self.judges]
        return digest_of({"plan": self.approved.digest, "arms": [arm.settings for arm in self.arms], "judges": judges})


def comparison_path(project: Path) -> Path:
    return project_folder(project) / "comparison.json"


def save_comparison(project: Path, comparison: Comparison) -> None:
    write_private(comparison_path(project), comparison.model_dump_json().encode())


def load_comparison(project: Path) -> Comparison:
    if found := Comparison.load(comparison_path(project), "Start another comparison."):
        return found
    raise stale("This project has no comparison.", "Start one with `tabilet compare --arm …`.")
