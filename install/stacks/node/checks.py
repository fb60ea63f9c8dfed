"""The commands that may run a Node project's tests and linters."""

import shlex

from .. import ci
from ..committed import Folder, dig
from ..part import commands, shell
from .managers import MANAGERS
from .managers.manager import Manager

TEST_COMMANDS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha", "ava": "ava", "jasmine": "jasmine"}
TEST_SCRIPTS = ("test", "test:unit", "unit", "test-unit", "test:ci", "test-ci", "test:node", "tests")


def find_checks(
    folder: Folder, package: dict[str, object], manager: Manager, members: list[str]
) -> dict[str, list[list[str]]]:
    scripts, run = dig(package, "scripts"), f"{manager.program} {manager.run_script}"
    in_ci = [words[0] for words in ci.arguments_after(folder, rf"(?:{'|'.join(MANAGERS)})(?: run)?") if words]
    names = [name for name in (*TEST_SCRIPTS, *(name for name in in_ci if "test" in name)) if name in scripts]
    tests = [f"{run} {name}" for name in dict.fromkeys(names) if "no test specified" not in scripts[name]][:3]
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
