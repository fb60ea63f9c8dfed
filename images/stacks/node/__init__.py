"""Node, with the package manager and version that the project pins."""

import contextlib
import json
import posixpath
import re
import shlex
from pathlib import Path

from ....errors import Stop
from ....receipts.plan import Dependency
from ....sandbox.files import locate, read_bytes
from .. import ci
from ..committed import Folder, dig
from ..part import DOWNLOADS, Part, Stack, commands, shell
from .managers import LOCKS, MANAGERS, Manager, credentials, find_manager

BY_PATH = "it lists packages by their path"
# Yarn's Plug'n'Play keeps the copy in an archive, which only a new install replaces.
REFRESH = """\
installed=$(realpath -e {link} 2>/dev/null || :)
case $installed in
    */node_modules/*)
        (cd "$installed" && touch .copied && xargs -0r rm -f <.copied)
        (cd {source} && git ls-files -z | tee "$installed/.copied" |
            xargs -0r cp -d --remove-destination --parents -t "$installed") ;;
    '') [ ! -f .pnp.cjs ] || YARN_ENABLE_IMMUTABLE_INSTALLS=false {install} ;;
esac"""
TEST_COMMANDS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha", "ava": "ava", "jasmine": "jasmine"}
TEST_SCRIPTS = ("test", "test:unit", "unit", "test-unit", "test:ci", "test-ci", "test:node", "tests")
SETTINGS = ("package.json", "patches/**", *(name for manager in MANAGERS.values() for name in manager.project_files))
DEFAULT_VERSION = 22


def refresh_before_checks(
    part: Part, folder: Folder, manifests: dict[str, dict[str, object]], manager: Manager
) -> None:
    """All managers but npm install a copy of a package that is listed by its path, which an edit would leave stale."""
    if re.search(r'"(file|link|portal):', folder.text("package.json")):
        part.needs_tree = BY_PATH
    for name, package in manifests.items():
        owner = posixpath.dirname(name)
        for needed, spec in {**dig(package, "dependencies"), **dig(package, "devDependencies")}.items():
            source = posixpath.normpath(posixpath.join(owner, str(spec).removeprefix("file:")))
            if str(spec).startswith(("file:", "./", "../")) and folder.has(f"{source}/package.json"):
                link = posixpath.join(owner, "node_modules", needed)
                words = {"link": shlex.quote(link), "source": shlex.quote(f"./{source}")}
                part.build.append(REFRESH.format(install=manager.unlocked, **words))
                part.build_inputs.append(source)
                part.needs_tree = BY_PATH


def find_checks(
    folder: Folder, package: dict[str, object], manager: Manager, members: list[str]
) -> dict[str, list[list[str]]]:
    scripts, run = dig(package, "scripts"), f"{manager.program} {manager.run_script}"
    in_ci = [words[0] for words in ci.arguments_after(folder, rf"(?:{'|'.join(MANAGERS)})(?: run)?") if words]
    names = [name for name in (*TEST_SCRIPTS, *(name for name in in_ci if "test" in name)) if name in scripts]
    tests = [f"{run} {name}" for name in dict.fromkeys(names) if "no test specified" not in scripts[name]][:3]
    if "posttest" in scripts and manager.program == "npm":  # often an audit, which needs a network
        tests.append("npm test --ignore-scripts")
    needed = {**dig(package, "dependencies"), **dig(package, "devDependencies")}
    tests += [f"{manager.run_binary} {command}" for name, command in TEST_COMMANDS.items() if name in needed][:1]
    if members and folder.mentions(rb'"test"\s*:', *members):
        tests.append(manager.everywhere)
    builds = [f"{run} {name}" for name in ("build", "prepare", "postinstall") if name in scripts][:1]
    tried = [argv for test in tests for argv in (shlex.split(test), *(shell(build, test) for build in builds))]
    linters = {"lint": ("lint",), "types": ("typecheck", "type-check", "check-types")}
    found = {
        check: commands(*(f"{run} {name}" for name in wanted if name in scripts and "--fix" not in scripts[name]))
        for check, wanted in linters.items()
    }
    return {name: candidates for name, candidates in ({"test": tried} | found).items() if candidates}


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
        spec = f"{dependency.name}@{dependency.version or 'latest'}"
        flags = [manager.no_scripts, *(["-D"] if dependency.dev else [])]
        return f"{manager.add} {' '.join(flags)} {shlex.quote(spec)}"

    def version_of(installed: Path, name: str) -> str:
        path = locate(installed / "tree", folder.whole(f"node_modules/{name}/package.json"))
        return str(dig(json.loads(read_bytes(installed / "tree", path, 1 << 20)), "version"))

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
        version_of=version_of,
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


def node_version(folder: Folder, package: dict[str, object]) -> int:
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


STACK = Stack("node", ("package.json",), read, credentials)
