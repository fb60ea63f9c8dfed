"""Python's package managers and their private indexes. To add a manager, describe it and name it in `MANAGERS`."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...credentials import Credentials, text_of, users_settings
from ..committed import dig
from ..part import Part
from .needs import Needs, read_ini

INDEX_VARIABLES = r"PIP_(EXTRA_)?INDEX_URL|UV_(DEFAULT_|EXTRA_)?INDEX\w*|POETRY_HTTP_BASIC_\w+|PDM_PYPI_\w+"


@dataclass(frozen=True, kw_only=True)
class Manager:
    name: str
    lock: str
    # Whether a project with no lock file uses it all the same.
    is_declared: Callable[[Needs], bool] = lambda _: False
    # The command that installs the dependencies, but not the project, into the active virtual environment.
    install: Callable[[Needs], str]
    add: str
    # What `add` takes for the newest version of a package, which the lock file may hold an older one of.
    newest: str = "{spec}"
    # The flags of `add` that put a package where the project keeps what its tests need.
    for_development: Callable[[Needs], str] = lambda _: " --dev"
    # The project's other files that its install reads, and the user's that name private indexes.
    project_files: tuple[str, ...] = ()
    user_files: tuple[str, ...] = ()


UV_SETTINGS = ".config/uv/uv.toml"


def _install_with_uv(needs: Needs) -> str:
    chosen = needs.flags("--extra", needs.extras) + needs.flags("--group", needs.groups)
    return f"uv sync -q --frozen --all-packages --no-install-local{chosen}"


def uv_group(needs: Needs) -> str:
    return needs.flags("--group", needs.groups[:1]) or needs.flags("--optional", needs.test_extras[:1]) or " --dev"


UV = Manager(
    name="uv",
    lock="uv.lock",
    install=_install_with_uv,
    add="uv add -q --no-sync",
    newest="--upgrade-package {name} {spec}",
    for_development=uv_group,
    project_files=("uv.toml",),
    user_files=(UV_SETTINGS,),
)


def _install_with_poetry(needs: Needs) -> str:
    chosen = needs.flags("--extras", needs.extras) + needs.flags("--with", needs.poetry_groups)
    return f"uvx -q poetry install -n --no-root --no-directory{chosen}"


POETRY = Manager(
    name="Poetry",
    lock="poetry.lock",
    is_declared=lambda needs: bool(dig(needs.pyproject, "tool", "poetry", "dependencies")),
    install=_install_with_poetry,
    add="uvx -q poetry add -n --lock",
    newest="{spec}@latest",
    for_development=lambda needs: needs.flags("--group", needs.poetry_groups[:1] or ["dev"]),
    project_files=("poetry.toml",),
    user_files=(".config/pypoetry/auth.toml",),
)


# With the versions that it was released with: later ones of its libraries have broken it.
RUN_PDM = "uvx -q 'pdm[locked]'"


def _install_with_pdm(needs: Needs) -> str:
    # A lock file need not cover every group.
    return f"{RUN_PDM} sync --no-self{needs.flags('--group', needs.extras)} || {RUN_PDM} sync --no-self"


PDM = Manager(
    name="PDM",
    lock="pdm.lock",
    install=_install_with_pdm,
    add=f"{RUN_PDM} add --no-sync",
    project_files=("pdm.toml",),
    user_files=(".config/pdm/config.toml",),
)


def _install_with_pipenv(needs: Needs) -> str:
    return "uvx -q pipenv " + ("sync --dev" if needs.folder.has("Pipfile.lock") else "install --dev --skip-lock")


PIPENV = Manager(
    name="Pipenv",
    lock="Pipfile",
    install=_install_with_pipenv,
    add="uvx -q pipenv upgrade",
    project_files=("Pipfile.lock",),
)


MANAGERS = [UV, POETRY, PDM, PIPENV]


def find_manager(needs: Needs) -> Manager | None:
    locked = (manager for manager in MANAGERS if needs.folder.has(manager.lock))
    return next(locked, None) or next((manager for manager in MANAGERS if manager.is_declared(needs)), None)


def _indexes_for_uv() -> str:
    """uv does not read pip's settings, and would look for a private name in the public index."""
    places = (Path.home() / ".config/pip/pip.conf", Path.home() / ".pip/pip.conf", Path("/etc/pip.conf"))
    sections = read_ini(next(filter(None, map(text_of, places)), "")).values()
    said = {key.replace("_", "-"): value for section in sections for key, value in section.items()}
    extra = (os.environ.get("PIP_EXTRA_INDEX_URL") or said.get("extra-index-url", "")).split()
    main = (os.environ.get("PIP_INDEX_URL") or said.get("index-url", "")).split()
    # As a settings file, since `uv add` would copy a variable's index into the project.
    return "".join(f"[[index]]\nurl = {json.dumps(url)}\ndefault = {json.dumps(url in main)}\n" for url in extra + main)


def credentials(part: Part, project: Path) -> Credentials:
    found = users_settings([name for manager in MANAGERS for name in manager.user_files], INDEX_VARIABLES)
    of_uv = found.files.get(UV_SETTINGS, "")
    if "index" not in of_uv and (indexes := _indexes_for_uv()):
        found.files[UV_SETTINGS] = f"{of_uv}\n{indexes}"
    found.add_logins(part.manifests.values())
    return found
