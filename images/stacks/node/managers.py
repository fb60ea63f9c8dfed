"""Node's package managers and their private registries. To add a manager, describe it and name it in `MANAGERS`."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...credentials import Credentials, text_of, users_settings
from ..committed import Folder
from ..part import DOWNLOADS, INSTALLED, Part

REGISTRY_VARIABLES = r"(?i:npm_config_registry)|NPM_TOKEN|NODE_AUTH_TOKEN|YARN_NPM_\w+"
# Other lines name paths of this machine.
NPM_LINES = re.compile(r"(?m)^\s*(?:(?:@[\w.-]+:)?registry|//\S+:\w+|_auth\w*|always-auth)\s*=.*$")


@dataclass(frozen=True, kw_only=True)
class Manager:
    program: str
    # The npm package that holds it.
    package: str
    locks: tuple[str, ...]
    # Files that name it even beside npm's lock file.
    sure_signs: tuple[str, ...] = ()
    # The project's files that its install reads, and the user's that name private registries.
    project_files: tuple[str, ...] = ()
    user_files: tuple[str, ...] = ()

    # Installs, with a lock file and without.
    locked: str
    unlocked: str
    # The last try. It still follows a lock file as far as the manifest allows.
    lenient: str = ""
    add: str
    no_scripts: str = "--ignore-scripts"
    # Runs the tests of every member of a workspace.
    everywhere: str
    # The command that runs an installed package's program, and the word that runs a script of package.json.
    run_binary: str
    run_script: str = "run"

    # A shell line for the steps with a network, and variables for every command.
    settings: str = ""
    environment: dict[str, str] = field(default_factory=dict)

    def for_project(self, folder: Folder, version: str) -> "Manager":
        """`version` is the one that the project pins, if it does."""
        name = self.package.rpartition("@")[0] or self.program
        return replace(self, package=f"{name}@{version}") if version else self


NPM = Manager(
    program="npm",
    package="",
    locks=("package-lock.json", "npm-shrinkwrap.json"),
    project_files=(".npmrc",),
    locked="npm ci",
    unlocked="npm install --no-package-lock",
    lenient="npm install --no-save --legacy-peer-deps",
    add="npm install --package-lock-only",
    everywhere="npm test --workspaces --if-present",
    run_binary="npx --no --",
)


class Pnpm(Manager):
    def for_project(self, folder: Folder, version: str) -> Manager:
        # Lock files of versions 5 and 6 are read only by pnpm 7 and 8.
        old = re.match(r"lockfileVersion: '?([56])", folder.text("pnpm-lock.yaml"))
        return super().for_project(folder, version or (str(int(old[1]) + 2) if old else ""))


PNPM = Pnpm(
    program="pnpm",
    package="pnpm@10",
    locks=("pnpm-lock.yaml",),
    sure_signs=("pnpm-workspace.yaml",),
    project_files=("pnpm-workspace.yaml", ".pnpmfile.cjs"),
    locked="pnpm install --frozen-lockfile",
    unlocked="pnpm install",
    add="pnpm add --lockfile-only --ignore-workspace-root-check",
    everywhere="pnpm -r test",
    run_binary="pnpm exec",
    settings=f"export npm_config_store_dir={DOWNLOADS}/pnpm pnpm_config_store_dir={DOWNLOADS}/pnpm",
    # Each of these would send it to the network, for example on a commit that pins another version.
    environment={
        "pnpm_config_verify_deps_before_run": "false",
        "pnpm_config_update_notifier": "false",
        "npm_config_manage_package_manager_versions": "false",
        "npm_config_package_manager_strict": "false",
    },
)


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


YARN = Yarn(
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


BUN = Manager(
    program="bun",
    package="bun@1",
    locks=("bun.lock", "bun.lockb"),
    project_files=("bunfig.toml",),
    user_files=(".bunfig.toml",),
    locked="bun install --frozen-lockfile",
    unlocked="bun install",
    add="bun add --lockfile-only",
    everywhere="bun -F '*' test",
    run_binary="bun run",
    settings=f"export BUN_INSTALL_CACHE_DIR={DOWNLOADS}/bun",
)


MANAGERS = {manager.program: manager for manager in (NPM, PNPM, YARN, BUN)}
LOCKS = [lock for manager in MANAGERS.values() for lock in manager.locks]


def find_manager(folder: Folder, package: dict[str, object]) -> Manager:
    """The one that `packageManager` pins, or else the one whose files are there."""
    pinned = re.match(rf"({'|'.join(MANAGERS)})@(\d[\w.-]*)", str(package.get("packageManager", "")))
    if pinned:
        return MANAGERS[pinned[1]].for_project(folder, pinned[2])
    found = next((manager for manager in MANAGERS.values() if folder.matching(*manager.locks)), NPM)
    if found is NPM:
        found = next((manager for manager in MANAGERS.values() if any(map(folder.has, manager.sure_signs))), found)
    return found.for_project(folder, "")


def credentials(part: Part, project: Path) -> Credentials:
    found = users_settings([name for manager in MANAGERS.values() for name in manager.user_files], REGISTRY_VARIABLES)
    personal, own = text_of(Path.home() / ".npmrc"), project / part.folder / ".npmrc"
    if own.resolve() == own and own.relative_to(project).as_posix() not in part.manifests:  # ignored, for its token
        personal += f"\n{text_of(own)}"
    if lines := "\n".join(NPM_LINES.findall(personal)):
        found.files[".npmrc"] = lines
    # Only the user's own file may name further variables: a committed one could ask for any secret.
    found.variables |= {name: os.environ[name] for name in re.findall(r"\$\{(\w+)", lines) if name in os.environ}
    return found
