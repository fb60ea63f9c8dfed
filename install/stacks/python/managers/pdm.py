"""PDM."""

from ..needs import Needs
from .manager import Manager


def _install(needs: Needs) -> str:
    # A lock file need not cover every group.
    return f"uvx -q pdm sync --no-self{needs.flags('--group', needs.extras)} || uvx -q pdm sync --no-self"


MANAGER = Manager(
    name="PDM",
    lock="pdm.lock",
    install=_install,
    add="uvx -q pdm add --no-sync",
    project_files=("pdm.toml",),
    user_files=(".config/pdm/config.toml",),
)
