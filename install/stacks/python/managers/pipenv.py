"""Pipenv."""

from ..needs import Needs
from .manager import Manager


def _install(needs: Needs) -> str:
    return "uvx -q pipenv " + ("sync --dev" if needs.folder.has("Pipfile.lock") else "install --dev --skip-lock")


MANAGER = Manager(
    name="Pipenv", lock="Pipfile", install=_install, add="uvx -q pipenv upgrade", project_files=("Pipfile.lock",)
)
