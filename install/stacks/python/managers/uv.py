"""uv."""

from ..needs import Needs
from .manager import Manager

USER_SETTINGS = ".config/uv/uv.toml"


def _install(needs: Needs) -> str:
    chosen = needs.flags("--extra", needs.extras) + needs.flags("--group", needs.groups)
    return f"uv sync -q --frozen --all-packages --no-install-local{chosen}"


def for_development(needs: Needs) -> str:
    return needs.flags("--group", needs.groups[:1]) or needs.flags("--optional", needs.test_extras[:1]) or " --dev"


MANAGER = Manager(
    name="uv",
    lock="uv.lock",
    install=_install,
    add="uv add -q --no-sync",
    for_development=for_development,
    project_files=("uv.toml",),
    user_files=(USER_SETTINGS,),
)
