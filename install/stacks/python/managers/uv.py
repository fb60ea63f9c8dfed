"""uv."""

from ..needs import Needs
from .manager import Manager

USER_SETTINGS = ".config/uv/uv.toml"


def _install(needs: Needs) -> str:
    chosen = needs.flags("--extra", needs.extras) + needs.flags("--group", needs.groups)
    return f"uv sync -q --frozen --all-packages --no-install-local{chosen}"


MANAGER = Manager(
    name="uv",
    lock="uv.lock",
    install=_install,
    add="uv add -q --no-sync",
    project_files=("uv.toml",),
    user_files=(USER_SETTINGS,),
)
