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
LOCKS = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb")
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
    no_scripts: str = "--ignore-scripts"


NPM = Manager("npm", "", "npm ci", "npm install --no-package-lock", "npm install --package-lock-only")
PNPM = Manager("pnpm", "pnpm@10", "pnpm install --frozen-lockfile", "pnpm install", "pnpm add --lockfile-only")
YARN = Manager("yarn", "yarn@1", "yarn install --frozen-lockfile --ignore-engines", "yarn install", "yarn add -W")
BERRY = Manager("yarn", "@yarnpkg/cli-dist@4", "yarn install", "yarn install", "yarn add", "--mode=skip-build")
BUN = Manager("bun", "bun@1", "bun install --frozen-lockfile", "bun install", "bun add --lockfile-only")


def _manager(folder: Folder, package: dict[str, object]) -> Manager:
    pinned = re.match(r"(npm|pnpm|yarn|bun)@(\d[\w.-]*)", str(package.get("packageManager", "")))
    by_lock = zip(LOCKS, ("npm", "npm", "pnpm", "yarn", "bun", "bun"), strict=True)
    name = pinned[1] if pinned else next((name for lock, name in by_lock if folder.has(lock)), "npm")
    manager = {"npm": NPM, "pnpm": PNPM, "yarn": YARN, "bun": BUN}[name]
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
    majors = [int(major) for major in re.findall(r"(?<![\d.<])(\d+)[\d.x]*", said)]
    allows_default = not majors or DEFAULT_VERSION in majors or (">" in said and min(majors) < DEFAULT_VERSION)
    return DEFAULT_VERSION if allows_default else max(majors)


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
    start = {"npm": "npx --no --", "pnpm": "pnpm exec"}.get(manager.program, run)
    tests += [f"{start} {command}" for name, command in RUNNERS.items() if name in needed][:1]
    if _members(folder, package) and folder.mentions(rb'"test"\s*:', *_members(folder, package)):
        everywhere = {"npm": "npm test --workspaces --if-present", "pnpm": "pnpm -r test", "bun": "bun -F '*' test"}
        berry = "yarn workspaces foreach -A --exclude . run test"
        tests.append(
            everywhere.get(manager.program) or (berry if "dist" in manager.package else "yarn workspaces run test")
        )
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
        flags += ["--ignore-workspace-root-check"] if manager.program == "pnpm" else []
        return f"{manager.add} {' '.join(flags)} {shlex.quote(f'{dependency.name}@{dependency.version}'.rstrip('@'))}"

    # Optional downloads, of a browser for example, fail where only a registry is in reach.
    attempts = [install, f"{install} {manager.no_scripts}"]
    attempts += [f"{manager.unlocked} --legacy-peer-deps {manager.no_scripts}"] if manager.program == "npm" else []
    part = Part(
        "node",
        manager.package or "npm",
        folder.path,
        f"node:{version}-slim",
        "test" in checks,
        folder.files(*SETTINGS, *LOCKS, *members),
        _without_scripts(folder, folder.matching("package.json", *members)),
        needs_tree="it lists packages by their path"
        if re.search(r'"(file|link|portal):', folder.text("package.json"))
        else "",
        tools=[f"provide_node {version}", *([f"provide_from_npm {manager.package}"] if manager.package else [])],
        fetch=[
            f"export npm_config_cache={DOWNLOADS}/npm npm_config_offline=false npm_config_prefer_offline=true",
            f"export npm_config_audit=false npm_config_fund=false BUN_INSTALL_CACHE_DIR={DOWNLOADS}/bun",
            *(_DOWNLOADS_OF.get(manager.package.rpartition("@")[0], ())),
            " || ".join(attempts),
        ],
        environment={"npm_config_update_notifier": "false", "npm_config_offline": "true"},
        programs=["/opt/node/bin", f"/workspace/{folder.whole('node_modules/.bin')}"],
        checks=checks,
        add=add,
    )
    if manager.program == "pnpm":
        part.environment |= {"pnpm_config_verify_deps_before_run": "false", "pnpm_config_update_notifier": "false"}
    if manager.no_scripts == BERRY.no_scripts:
        part.environment |= {"YARN_GLOBAL_FOLDER": f"{INSTALLED}/yarn", "YARN_ENABLE_TELEMETRY": "0"}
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


_DOWNLOADS_OF = {
    "pnpm": (f"export npm_config_store_dir={DOWNLOADS}/pnpm pnpm_config_store_dir={DOWNLOADS}/pnpm",),
    "yarn": (f"export YARN_CACHE_FOLDER={DOWNLOADS}/yarn",),
    "@yarnpkg/cli-dist": ("export YARN_ENABLE_IMMUTABLE_INSTALLS=false",),
}
STACK = Stack("node", ("package.json",), read)
