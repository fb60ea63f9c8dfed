"""Node, with npm, pnpm, Yarn or Bun at the version that the project pins."""

import contextlib
import json
import re
import shlex
from dataclasses import dataclass, replace

from ...errors import Stop
from ...receipts.plan import Dependency
from . import ci
from .committed import Folder, dig
from .part import DOWNLOADS, INSTALLED, Part, Stack, commands, shell

DEFAULT_VERSION = 22
LOCKS = {
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
}
SETTINGS = (
    *("package.json", "pnpm-workspace.yaml", ".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", ".pnpmfile.cjs"),
    *("patches/**", ".yarn/releases/**", ".yarn/plugins/**", ".yarn/patches/**", ".yarn/cache/**"),
)
RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha", "ava": "ava", "jasmine": "jasmine"}
TEST_SCRIPTS = ("test", "test:unit", "unit", "test-unit", "test:ci", "test-ci", "test:node", "tests")


@dataclass(frozen=True)
class Manager:
    program: str
    # The package that holds it.
    package: str
    locked: str
    unlocked: str
    add: str
    # Runs the tests of every member of a workspace.
    everywhere: str
    run_program: str
    no_scripts: str = "--ignore-scripts"
    # The last try. It still follows a lock file as far as the manifest allows.
    lenient: str = ""
    settings: str = ""
    environment: tuple[tuple[str, str], ...] = ()


NPM = Manager(
    "npm",
    "",
    locked="npm ci",
    unlocked="npm install --no-package-lock",
    add="npm install --package-lock-only",
    everywhere="npm test --workspaces --if-present",
    run_program="npx --no --",
    lenient="npm install --no-save --legacy-peer-deps",
)
PNPM = Manager(
    "pnpm",
    "pnpm@10",
    locked="pnpm install --frozen-lockfile",
    unlocked="pnpm install",
    add="pnpm add --lockfile-only --ignore-workspace-root-check",
    everywhere="pnpm -r test",
    run_program="pnpm exec",
    settings=f"export npm_config_store_dir={DOWNLOADS}/pnpm pnpm_config_store_dir={DOWNLOADS}/pnpm",
    # Each of these would send it to the network, for example on a commit that pins another version.
    environment=(
        ("pnpm_config_verify_deps_before_run", "false"),
        ("pnpm_config_update_notifier", "false"),
        ("npm_config_manage_package_manager_versions", "false"),
        ("npm_config_package_manager_strict", "false"),
    ),
)
YARN = Manager(
    "yarn",
    "yarn@1",
    locked="yarn install --frozen-lockfile --ignore-engines",
    unlocked="yarn install",
    add="yarn add -W",
    everywhere="yarn workspaces run test",
    run_program="yarn run",
    settings=f"export YARN_CACHE_FOLDER={DOWNLOADS}/yarn",
)
BERRY = Manager(
    "yarn",
    "@yarnpkg/cli-dist@4",
    locked="yarn install",
    unlocked="yarn install",
    add="yarn add",
    everywhere="yarn workspaces foreach -A --exclude . run test",
    run_program="yarn run",
    no_scripts="--mode=skip-build",
    settings="export YARN_ENABLE_IMMUTABLE_INSTALLS=false",
    environment=(("YARN_GLOBAL_FOLDER", f"{INSTALLED}/yarn"), ("YARN_ENABLE_TELEMETRY", "0")),
)
BUN = Manager(
    "bun",
    "bun@1",
    locked="bun install --frozen-lockfile",
    unlocked="bun install",
    add="bun add --lockfile-only",
    everywhere="bun -F '*' test",
    run_program="bun run",
    settings=f"export BUN_INSTALL_CACHE_DIR={DOWNLOADS}/bun",
)
BY_NAME = {manager.program: manager for manager in (NPM, PNPM, YARN, BUN)}


def _manager(folder: Folder, package: dict[str, object]) -> Manager:
    pinned = re.match(r"(npm|pnpm|yarn|bun)@(\d[\w.-]*)", str(package.get("packageManager", "")))
    name = pinned[1] if pinned else next((name for lock, name in LOCKS.items() if folder.has(lock)), "npm")
    manager = BY_NAME[name]
    if name == "yarn" and (not pinned[2].startswith("1.") if pinned else "__metadata:" in folder.text("yarn.lock")):
        manager = BERRY
    if name == "npm" and not pinned and folder.has("pnpm-workspace.yaml"):
        manager = PNPM
    if manager is PNPM and (old := re.match(r"lockfileVersion: '?([56])", folder.text("pnpm-lock.yaml"))):
        manager = replace(manager, package=f"pnpm@{int(old[1]) + 2}")
    if pinned and not (manager is BERRY and folder.matching(".yarn/releases/*")):
        manager = replace(manager, package=f"{manager.package.rpartition('@')[0] or name}@{pinned[2]}")
    return manager


def _version(folder: Folder, package: dict[str, object]) -> int:
    if pinned := folder.pinned("node(?:js)?", ".nvmrc", ".node-version"):
        return int(pinned.split(".")[0])
    said = str(dig(package, "volta", "node") or dig(package, "engines", "node") or "")
    allowed = {major for choice in said.split("||") for major in _majors_within(choice)}
    return min(allowed, key=lambda major: (abs(major - DEFAULT_VERSION), major % 2), default=DEFAULT_VERSION)


def _majors_within(choice: str) -> range:
    """Those with long-term support, for one alternative of an `engines` range."""
    low, high = 0, 99
    for sign, major, rest in re.findall(r"([<>]?=?)\s*[~^v]?(\d+)([\d.x*]*)", choice):
        if sign.startswith("<"):
            high = int(major) - (sign == "<" and not rest.strip(".0"))
        elif sign.startswith(">"):
            low = int(major)
        else:
            low, high = low or int(major), int(major)
    return range(low + low % 2, high + 1, 2) or range(low, high + 1)


def _members(folder: Folder, package: dict[str, object]) -> list[str]:
    spaces = dig(package, "workspaces")
    globs = [*(dig(spaces, "packages") if isinstance(spaces, dict) else spaces)]
    globs += dig(folder.parsed("pnpm-workspace.yaml", "yaml"), "packages")
    return [f"{str(glob).removeprefix('./').rstrip('/')}/package.json" for glob in globs]


def _without_scripts(folder: Folder, names: list[str]) -> dict[str, bytes]:
    """The project's own scripts need its sources, and must not run with a network."""
    stripped = {}
    for name in names:
        with contextlib.suppress(Stop):  # a broken fixture that a workspace's glob happens to match
            stripped[folder.whole(name)] = json.dumps(folder.parsed(name, "json") | {"scripts": {}}).encode()
    return stripped


def _checks(folder: Folder, package: dict[str, object], manager: Manager) -> dict[str, list[list[str]]]:
    scripts, run = dig(package, "scripts"), f"{manager.program} run"
    in_ci = [words[0] for words in ci.arguments_after(folder, r"(?:npm|pnpm|yarn|bun)(?: run)?") if words]
    names = [name for name in (*TEST_SCRIPTS, *(name for name in in_ci if "test" in name)) if name in scripts]
    tests = [f"{run} {name}" for name in dict.fromkeys(names) if "no test specified" not in scripts[name]][:3]
    needed = {**dig(package, "dependencies"), **dig(package, "devDependencies")}
    tests += [f"{manager.run_program} {command}" for name, command in RUNNERS.items() if name in needed][:1]
    if (members := _members(folder, package)) and folder.mentions(rb'"test"\s*:', *members):
        tests.append(manager.everywhere)
    builds = [f"{run} {name}" for name in ("build", "prepare", "postinstall") if name in scripts][:1]
    tried = [argv for test in tests for argv in (shlex.split(test), *(shell(build, test) for build in builds))]
    linters = {"lint": ("lint",), "types": ("typecheck", "type-check", "check-types")}
    found = {
        check: commands(*(f"{run} {name}" for name in wanted if name in scripts and "--fix" not in scripts[name]))
        for check, wanted in linters.items()
    }
    return {name: candidates for name, candidates in ({"test": tried} | found).items() if candidates}


def read(folder: Folder) -> Part:
    package = folder.parsed("package.json", "json")
    manager, version = _manager(folder, package), _version(folder, package)
    members, is_locked = _members(folder, package), bool(folder.matching(*LOCKS))
    checks, install = _checks(folder, package, manager), manager.locked if is_locked else manager.unlocked

    def add(dependency: Dependency) -> str:
        flags = [manager.no_scripts, *(["-D"] if dependency.dev else [])]
        return f"{manager.add} {' '.join(flags)} {shlex.quote(f'{dependency.name}@{dependency.version}'.rstrip('@'))}"

    # Optional downloads, of a browser for example, fail where only a registry is in reach.
    retries = [f"{command} {manager.no_scripts}" for command in (install, manager.lenient) if command]
    attempts = [install, *(f"{{ echo 'Note: that failed, so this ran: {retry}'; {retry}; }}" for retry in retries)]
    part = Part(
        "node",
        manager=manager.package or "npm",
        folder=folder.path,
        base=f"node:{version}-slim",
        has_tests="test" in checks,
        manifests=folder.files(*SETTINGS, *LOCKS, *members),
        stand_ins=_without_scripts(folder, folder.matching("package.json", *members)),
        needs_tree="it lists packages by their path"
        if re.search(r'"(file|link|portal):', folder.text("package.json"))
        else "",
        tools=[f"provide_node {version}", *([f"provide_from_npm {manager.package}"] if manager.package else [])],
        settings=[
            f"export npm_config_cache={DOWNLOADS}/npm npm_config_offline=false npm_config_prefer_offline=true",
            "export npm_config_audit=false npm_config_fund=false",
            manager.settings,
        ],
        fetch=[" || ".join(attempts)],
        covers=lambda path: f"{path}/package.json" in map(folder.whole, folder.matching(*members)),
        package_name=r"(@[\w.-]+/)?[\w.-]+",
        environment={"npm_config_update_notifier": "false", "npm_config_offline": "true"} | dict(manager.environment),
        programs=["/opt/node/bin", f"/workspace/{folder.whole('node_modules/.bin')}"],
        checks=checks,
        add=add,
    )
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


STACK = Stack("node", ("package.json",), read)
