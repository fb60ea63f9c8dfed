"""PDM."""

from ..needs import Needs
from .manager import Manager

# With the versions that it was released with: later ones of its libraries have broken it.
PDM = "uvx -q 'pdm[locked]'"


def _install(needs: Needs) -> str:
    # A lock file need not cover every group.
    return f"{PDM} sync --no-self{needs.flags('--group', needs.extras)} || {PDM} sync --no-self"


MANAGER = Manager(
    name="PDM",
    lock="pdm.lock",
    install=_install,
    add=f"{PDM} add --no-sync",
    project_files=("pdm.toml",),
    user_files=(".config/pdm/config.toml",),
)
