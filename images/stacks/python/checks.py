"""The commands that may run a Python project's tests and linter."""

import shlex

from .. import ci
from ..committed import Folder
from ..part import commands

TEST_FILES = ("**/test*.py", "**/*_test.py", "**/conftest.py", "tests/**/*.py", "test/**/*.py")
SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "Pipfile", "*requirements*.txt", "requirements/*.txt")
# Others only change what is printed or measured, or choose fewer tests.
KEPT_FLAGS = ("--doctest-modules", "--import-mode=", "--ds=", "--asyncio-mode=", "--ignore=")


# Settings that pytest refuses without a plugin.
PLUGINS = {
    "asyncio": rb"asyncio[-_]mode",
    "cov": rb"addopts[^\]]*--cov",
    "timeout": rb"^timeout\s*=",
    "xdist": rb"addopts.*-n ?auto",
}


def has_tests(folder: Folder) -> bool:
    return bool(folder.matching(*TEST_FILES))


def _uses_pytest(folder: Folder) -> bool:
    return bool(
        folder.matching("pytest.ini", "**/conftest.py")
        or folder.mentions(rb"\bpytest\b", *SETTINGS)
        or folder.mentions(rb"\bpytest\b|^(async )?def test", *TEST_FILES)
    )


def _uses_ruff(folder: Folder) -> bool:
    return folder.mentions(rb"\bruff\b", *SETTINGS, ".pre-commit-config.yaml") or bool(folder.matching("*ruff.toml"))


def tools(folder: Folder) -> dict[str, str]:
    """The packages that the checks need, and what to install where the project does not."""
    pin = ci.pre_commit_pin(folder, "ruff(-check)?")
    needed = {"pytest": "pytest"} if _uses_pytest(folder) else {}
    for name, sign in PLUGINS.items() if needed else ():
        if folder.mentions(sign, "pyproject.toml", "setup.cfg", "pytest.ini"):
            needed[f"pytest-{name}"] = f"pytest-{name}"
    return needed | ({"ruff": f"ruff=={pin}" if pin else "ruff"} if _uses_ruff(folder) else {})


def _pytest_arguments(folder: Folder) -> str:
    for words in ci.arguments_after(folder, "pytest"):
        if not any(word.endswith(".py") or word in ("-m", "-k") for word in words):
            kept = [word for word in words if word.startswith(KEPT_FLAGS) or folder.has_folder(word)]
            return shlex.join(kept)
    return ""


def checks(folder: Folder, programs: str) -> dict[str, list[list[str]]]:
    """`programs` is the folder that holds them, where it may not be first on PATH."""
    python, folders = f"{programs}python3", [name for name in ("tests", "test") if folder.has_folder(name)]
    tried = []
    if _uses_pytest(folder):
        tried += [f"{python} -m pytest -q {more}".strip() for more in (_pytest_arguments(folder), "", *folders)]
    tried += [f"{python} {name} test" for name in folder.matching("manage.py")]
    tried += [f"{python} {name}" for name in folder.matching("runtests.py", "tests/runtests.py")]
    if not _uses_pytest(folder):
        tried += [f"{python} -m unittest -q", *(f"{python} -m unittest discover -q -s {name}" for name in folders)]
    found = {"test": commands(*tried)}
    return found | ({"lint": commands(f"{programs}ruff check --no-fix --no-cache")} if _uses_ruff(folder) else {})
