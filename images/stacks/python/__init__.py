"""Python. Each manager installs what its lock file says; uv does it for projects that have none."""

import posixpath
import re
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ....receipts.plan import Dependency
from ..committed import Folder, dig
from ..part import DOWNLOADS, INSTALLED, Part, Stack
from . import checks
from .managers import MANAGERS, Manager, credentials, find_manager, uv_group
from .needs import LISTS, Needs

VERSIONS = ("3.12", "3.13", "3.14", "3.11", "3.10", "3.9", "3.8")
DEFAULT_BASE = f"python:{VERSIONS[0]}-slim"
COMPILED = ("*.c", "*.cc", "*.cpp", "*.cxx", "*.h", "*.hpp", "*.pyx", "*.pxd", "*.pxi", "*.rs", "*.f90", "*.proto")
BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "*build.py", "*CMakeLists.txt", "*meson.build", "*Cargo.*")
PIP = "uv pip install -q"


def _version(folder: Folder, needs: Needs) -> str:
    if (pinned := folder.pinned("python", ".python-version")).count("."):
        return ".".join(pinned.split(".")[:2])
    from packaging.specifiers import InvalidSpecifier, SpecifierSet  # most launches read no manifest

    of_poetry = dig(needs.pyproject, "tool", "poetry", "dependencies", "python")
    said = str(dig(needs.pyproject, "project", "requires-python") or of_poetry or "")
    try:
        allowed = SpecifierSet(re.sub(r"~(\d+\.\d+)$", r"==\1.*", said.replace("^", ">=")))
    except InvalidSpecifier:
        allowed = SpecifierSet()
    return next((version for version in VERSIONS if f"{version}.99" in allowed or version in allowed), VERSIONS[0])


def _unlocked_install(needs: Needs) -> list[str]:
    sources = needs.flags("-r", needs.requirement_files) + needs.flags("--group", needs.groups)
    if needs.is_dynamic:
        sources += f" -e {shlex.quote('.[' + ','.join(needs.extras) + ']' if needs.extras else '.')}"
    elif dig(needs.pyproject, "project"):
        sources += f" -r pyproject.toml{needs.flags('--extra', needs.extras)}"
    sources += needs.flags("", needs.listed)
    if not sources:
        return []
    # Lists that were never meant to be installed together may conflict.
    apart = [f"{PIP} -r {shlex.quote(name)}" for name in needs.requirement_files]
    rest = sources.removeprefix(needs.flags("-r", needs.requirement_files))
    one_by_one = " && ".join(([f"{PIP}{rest}"] if rest else []) + apart)
    return [f"{PIP}{sources}" + (f" || {{ {one_by_one}; }}" if len(apart) + bool(rest) > 1 else "")]


def _adder(manager: Manager | None, needs: Needs) -> Callable[[Dependency], str] | None:
    def add(dependency: Dependency) -> str:
        version = f"=={dependency.version}" if dependency.version[:1].isdigit() else dependency.version
        spec = shlex.quote(dependency.name + version)
        if manager:
            newest = manager.newest.format(name=shlex.quote(dependency.name.partition("[")[0]), spec=spec)
            flags = manager.for_development(needs) if dependency.dev else ""
            return f"{manager.add}{flags} {spec if version else newest}"
        if not needs.is_dynamic and dig(needs.pyproject, "project"):
            return f"uv add -q --frozen{uv_group(needs) if dependency.dev else ''} {spec}"
        lists = [needs.requirement_files[-1 if dependency.dev else 0], *needs.folder.matching(*LISTS)]
        script = Path(__file__).with_name("set_requirement.py").read_text()
        return shlex.join(["python3", "-c", script, dependency.name, version, *dict.fromkeys(lists)])

    has_a_list = needs.requirement_files and not needs.is_package
    return add if manager or has_a_list or (dig(needs.pyproject, "project") and not needs.is_dynamic) else None


def _installed_version(venv: str, installed: Path, name: str) -> str:
    from packaging.utils import canonicalize_name

    found = (path.stem.partition("-") for path in installed.glob(f"opt/{venv}/lib/*/site-packages/*.dist-info"))
    wanted = canonicalize_name(name.partition("[")[0])
    return next((version for own, _, version in found if canonicalize_name(own) == wanted), "")


def read(folder: Folder) -> Part:
    needs = Needs(folder)
    manager = find_manager(needs)
    venv = f"{INSTALLED}/venv{re.sub(r'[^a-z0-9]+', '-', folder.path and f'/{folder.path}')}"
    part = Part(
        "python",
        manager=manager.name if manager else "pip",
        folder=folder.path,
        base=f"python:{_version(folder, needs)}-slim",
        has_tests=checks.has_tests(folder) and not needs.only_configures_tools(),
        manifests=needs.manifests(*(name for known in MANAGERS for name in (known.lock, *known.project_files))),
        needs_tree="" if manager else needs.why_tree(),
        tools=["provide_uv"],
        covers=needs.covers,
        settings=[
            f"export UV_CACHE_DIR={DOWNLOADS}/uv UV_LINK_MODE=copy UV_COMPILE_BYTECODE=0",
            f"export POETRY_CACHE_DIR={DOWNLOADS}/poetry PDM_CACHE_DIR={DOWNLOADS}/pdm PIP_CACHE_DIR={DOWNLOADS}/pip",
            f"uv venv -q --no-project --allow-existing --python python3 {venv}",
        ],
        prelude=[f"export VIRTUAL_ENV={venv} UV_PROJECT_ENVIRONMENT={venv} PATH={venv}/bin:$PATH"],
        environment={"VIRTUAL_ENV": venv, "UV_PROJECT_ENVIRONMENT": venv, "UV_PYTHON_DOWNLOADS": "never"},
        programs=[f"{venv}/bin"],
        checks=checks.checks(folder, f"{venv}/bin/" if folder.path else ""),
        add=_adder(manager, needs),
        version_of=partial(_installed_version, venv.removeprefix(f"{INSTALLED}/")),
    )
    part.fetch += [manager.install(needs)] if manager else _unlocked_install(needs)
    for name, spec in checks.tools(folder).items():
        part.fetch.append(f"uv pip show -q {name} >/dev/null || {PIP} {shlex.quote(spec)}")
    if packages := needs.packages():
        _install_packages(part, folder, needs, packages, venv)
    return part


def _install_packages(part: Part, folder: Folder, needs: Needs, packages: list[str], venv: str) -> None:
    """The project itself is installed with no network, so its build's own requirements are fetched beforehand."""
    builders, requires = f"{venv}-build", needs.build_requirements(packages)
    part.fetch.append(f"(cd /; {PIP} --target {builders}{needs.flags('', requires)})")
    part.build.append(
        f"PYTHONPATH={builders} PATH={builders}/bin:$PATH {PIP} --offline --no-cache --no-config --no-deps "
        f"--no-build-isolation --no-sources --reinstall{needs.flags('-e', [f'./{name}' for name in packages])}"
    )
    part.build_inputs = [*COMPILED, *(posixpath.join(name, file) for name in packages for file in BUILD_FILES)]
    if folder.matching("**/*.c", "**/*.cc", "**/*.cpp", "**/*.pyx") or "mypyc" in folder.text("setup.py"):
        part.tools += ["provide 'c++ --version' build-essential", "provide_python_headers"]
    if any(re.match("scikit.build|meson", name) for name in requires):
        part.tools.append("provide 'cmake --version && ninja --version' cmake ninja-build pkg-config")


STACK = Stack(
    "python",
    ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements*.txt", "*-requirements.txt"),
    read,
    credentials,
)
