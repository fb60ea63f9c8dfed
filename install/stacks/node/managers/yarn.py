"""Yarn 1, and the later versions that are called Berry."""

from ...committed import Folder
from ...part import DOWNLOADS, INSTALLED
from .manager import Manager

BERRY = Manager(
    program="yarn",
    package="@yarnpkg/cli-dist@4",
    locks=("yarn.lock",),
    locked="yarn install",
    unlocked="yarn install",
    add="yarn add",
    no_scripts="--mode=skip-build",
    everywhere="yarn workspaces foreach -A --exclude . run test",
    run_binary="yarn run",
    settings="export YARN_ENABLE_IMMUTABLE_INSTALLS=false",
    environment={"YARN_GLOBAL_FOLDER": f"{INSTALLED}/yarn", "YARN_ENABLE_TELEMETRY": "0"},
)


class Yarn(Manager):
    def for_project(self, folder: Folder, version: str) -> Manager:
        is_berry = not version.startswith("1.") if version else "__metadata:" in folder.text("yarn.lock")
        if not is_berry:
            return super().for_project(folder, version)
        # Any Berry hands over to a release that the project has committed.
        return BERRY.for_project(folder, "" if folder.matching(".yarn/releases/*") else version)


MANAGER = Yarn(
    program="yarn",
    package="yarn@1",
    locks=("yarn.lock",),
    project_files=(
        ".yarnrc",
        ".yarnrc.yml",
        *(f".yarn/{name}/**" for name in ("releases", "plugins", "patches", "cache")),
    ),
    user_files=(".yarnrc.yml",),
    locked="yarn install --frozen-lockfile --ignore-engines",
    unlocked="yarn install",
    add="yarn add -W",
    everywhere="yarn workspaces run test",
    run_binary="yarn run",
    settings=f"export YARN_CACHE_FOLDER={DOWNLOADS}/yarn",
)
