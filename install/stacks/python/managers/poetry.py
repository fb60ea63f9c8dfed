"""Poetry."""

from ...committed import dig
from ..needs import Needs
from .manager import Manager


def _install(needs: Needs) -> str:
    chosen = needs.flags("--extras", needs.extras) + needs.flags("--with", needs.poetry_groups)
    return f"uvx -q poetry install -n --no-root --no-directory{chosen}"


MANAGER = Manager(
    name="Poetry",
    lock="poetry.lock",
    is_declared=lambda needs: bool(dig(needs.pyproject, "tool", "poetry", "dependencies")),
    install=_install,
    add="uvx -q poetry add -n --lock",
    for_development=lambda needs: needs.flags("--group", needs.poetry_groups[:1] or ["dev"]),
    project_files=("poetry.toml",),
    user_files=(".config/pypoetry/auth.toml",),
)
