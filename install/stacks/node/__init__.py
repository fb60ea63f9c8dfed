"""Node, with the package manager and version that the project pins."""

import contextlib
import json
import re
import shlex

from ....errors import Stop
from ....receipts.plan import Dependency
from ..committed import Folder, dig
from ..part import DOWNLOADS, Part, Stack
from .checks import find_checks
from .local_packages import refresh_before_checks
from .managers import LOCKS, MANAGERS, find_manager
from .registries import credentials
from .versions import node_version

SETTINGS = ("package.json", "patches/**", *(name for manager in MANAGERS.values() for name in manager.project_files))


def _members(folder: Folder, package: dict[str, object]) -> list[str]:
    spaces = dig(package, "workspaces")
    globs = [*(dig(spaces, "packages") if isinstance(spaces, dict) else spaces)]
    globs += dig(folder.parsed("pnpm-workspace.yaml", "yaml"), "packages")
    return [f"{str(glob).removeprefix('./').rstrip('/')}/package.json" for glob in globs]


def _packages(folder: Folder, members: list[str]) -> dict[str, dict[str, object]]:
    parsed = {}
    for name in folder.matching("package.json", *members):
        with contextlib.suppress(Stop):  # a broken fixture that a workspace's glob happens to match
            parsed[name] = folder.parsed(name, "json")
    return parsed


def read(folder: Folder) -> Part:
    package = folder.parsed("package.json", "json")
    manager = find_manager(folder, package)
    version = node_version(folder, package)
    members = _members(folder, package)
    packages = _packages(folder, members)
    checks = find_checks(folder, package, manager, members)
    install = manager.locked if folder.matching(*manager.locks) else manager.unlocked

    def add(dependency: Dependency) -> str:
        flags = [manager.no_scripts, *(["-D"] if dependency.dev else [])]
        return f"{manager.add} {' '.join(flags)} {shlex.quote(f'{dependency.name}@{dependency.version}'.rstrip('@'))}"

    # Optional downloads, of a browser for example, fail where only a registry is in reach.
    retries = [f"{command} {manager.no_scripts}".strip() for command in (install, manager.lenient) if command]
    part = Part(
        "node",
        manager=manager.package or "npm",
        folder=folder.path,
        base=f"node:{version}-slim",
        has_tests="test" in checks,
        manifests=folder.files(*SETTINGS, *LOCKS, *members),
        # The project's own scripts need its sources, and must not run with a network.
        stand_ins={folder.whole(name): json.dumps(one | {"scripts": {}}).encode() for name, one in packages.items()},
        needs_tree="it lists packages by their path"
        if re.search(r'"(file|link|portal):', folder.text("package.json"))
        else "",
        tools=[f"provide_node {version}", *([f"provide_from_npm {manager.package}"] if manager.package else [])],
        settings=[
            f"export npm_config_cache={DOWNLOADS}/npm npm_config_offline=false npm_config_prefer_offline=true",
            "export npm_config_audit=false npm_config_fund=false",
            # By default it waits over a minute for each package before it says that it cannot connect.
            "export npm_config_fetch_retry_mintimeout=1000 npm_config_fetch_retry_maxtimeout=4000",
            manager.settings,
        ],
        fetch=[" \\\n    ".join(["first_that_works", *map(shlex.quote, dict.fromkeys([install, *retries]))])],
        covers=lambda path: f"{path}/package.json" in map(folder.whole, folder.matching(*members)),
        package_name=r"(@[\w.-]+/)?[\w.-]+",
        environment={"npm_config_update_notifier": "false", "npm_config_offline": "true"} | manager.environment,
        programs=["/opt/node/bin", f"/workspace/{folder.whole('node_modules/.bin')}"],
        checks=checks,
        add=add,
    )
    refresh_before_checks(part, folder, packages, manager)
    if "patch-package" in str(dig(package, "scripts", "postinstall")):
        part.build.append("patch-package")
        part.build_inputs.append("patches")
    if folder.has("binding.gyp"):
        part.tools.append("provide 'c++ --version && python3 --version' build-essential python3")
        part.build.append(
            "npm_config_nodedir=$(dirname $(dirname $(realpath $(command -v node)))) npm exec -c 'node-gyp rebuild'"
        )
        part.build_inputs += ["binding.gyp", "*.c", "*.cc", "*.cpp", "*.h"]
    return part


STACK = Stack("node", ("package.json",), read, credentials)
