"""Which of a Python project's extras, groups and lists its tests need. The managers resolve them."""

import configparser
import contextlib
import posixpath
import re
import shlex
from collections.abc import Iterable

from .. import ci
from ..committed import Folder, dig

FOR_TESTS = re.compile(r"(unit[-_]?)?test(s|ing)?")
FOR_DEVELOPMENT = re.compile(r"dev(el|elop|elopment)?|local|ci")
LISTS = ("*requirements*.txt", "*requirements*.in", "requirements/**", "test*/*requirements*.txt", "*constraints*.txt")
PROJECT_FILES = ("pyproject.toml", "setup.py")
ON_A_PATH = re.compile(r"(?m)^\s*(?:-e\s*|--editable[= ])?(\.[^\s\[#]*)")


def _for_tests(names: Iterable[str]) -> list[str]:
    """Development sets are often far larger, so they come second."""
    names = list(names)
    return list(filter(FOR_TESTS.fullmatch, names)) or list(filter(FOR_DEVELOPMENT.fullmatch, names))


def read_ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes="#")
    with contextlib.suppress(configparser.Error):  # its own tool will say what is wrong
        parser.read_string(text)
    return {section: dict(parser[section]) for section in parser}


class Needs:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.pyproject = folder.parsed("pyproject.toml", "toml")
        project, self._tool = dig(self.pyproject, "project"), dig(self.pyproject, "tool")
        tox = folder.text("tox.ini") or dig(self._tool, "tox", "legacy_tox_ini") or folder.text("setup.cfg")
        self._tox = read_ini(tox).get("testenv", {})
        self.is_package = self._is_package(folder)
        is_static = project and not {"dependencies", "optional-dependencies"} & set(dig(project, "dynamic"))
        self.is_dynamic = self.is_package and not is_static
        self.extras = self._extras()
        self.test_extras = _for_tests(self.extras)
        self.groups = _for_tests(dig(self.pyproject, "dependency-groups"))
        self.poetry_groups = _for_tests(dig(self._tool, "poetry", "group"))
        self.requirement_files = self._requirement_files()
        self.listed = self._listed()

    @staticmethod
    def flags(flag: str, values: Iterable[str]) -> str:
        return "".join(f" {flag} {shlex.quote(value)}".replace("  ", " ", 1) for value in values)

    @staticmethod
    def _is_package(folder: Folder) -> bool:
        pyproject = folder.parsed("pyproject.toml", "toml")
        switches = (("uv", "package"), ("poetry", "package-mode"), ("pdm", "distribution"))
        if any(dig(pyproject, "tool", *switch) is False for switch in switches):
            return False
        has_metadata = "metadata" in read_ini(folder.text("setup.cfg"))
        is_described = dig(pyproject, "project") or dig(pyproject, "tool", "poetry") or has_metadata
        has_a_layout = "build-system" in pyproject or dig(pyproject, "tool", "setuptools") or folder.has_folder("src")
        return folder.has("setup.py") or bool(is_described and has_a_layout)

    def _extras(self) -> list[str]:
        declared = [
            *dig(self.pyproject, "project", "optional-dependencies"),
            *dig(self._tool, "poetry", "extras"),
            *read_ini(self.folder.text("setup.cfg")).get("options.extras_require", {}),
            *re.findall(r"""["']([\w-]+)["']\s*:""", self.folder.text("setup.py").partition("extras_require")[2]),
        ]
        installs = re.compile(r"pip install|uv (sync|run)|poetry install")
        lines = list(filter(installs.search, ci.known_lines(self.folder)))
        named = re.findall(r"\.\[([^\]]+)\]|--extras?[ =](\S+)", "\n".join(lines))
        used = set(re.findall(r"[\w-]+", f"{named} {self._tox.get('extras', '')}"))
        if any("--all-extras" in line for line in lines):
            used = set(declared)
        wanted = [name for name in declared if name in used and not re.search("doc|lint|release|bench|gpu|cuda", name)]
        return list(dict.fromkeys(_for_tests(declared) + wanted))

    def _requirement_files(self) -> list[str]:
        """The main lists first."""
        by_purpose: dict[str, list[str]] = {}
        for name in self.folder.matching(*LISTS):
            if name.endswith(".txt") and "constraints" not in name:
                purpose = name.removesuffix(".txt").replace("requirements", "").strip("-_./")
                by_purpose.setdefault(purpose, []).append(name)
        purposes = ["", "base", "common", "main", *_for_tests(by_purpose)]
        return [name for purpose in purposes for name in by_purpose.get(purpose, [])]

    def _listed(self) -> list[str]:
        """What tox and Hatch install for a test run."""
        environments = dig(self._tool, "hatch", "envs")
        listed = [
            *self._tox.get("deps", "").splitlines(),
            *dig(self._tool, "tox", "env_run_base", "deps"),
            *dig(self._tool, "uv", "dev-dependencies"),
            *(
                spec
                for name in ("default", "test", "hatch-test")
                for key in ("dependencies", "extra-dependencies")
                for spec in dig(environments, name, key)
            ),
        ]
        return [spec.strip() for spec in map(str, listed) if re.fullmatch(r"\s*\w[^:{}@/]*", spec)]

    def _on_paths(self) -> list[str]:
        lists = "\n".join(self.folder.text(name) for name in self.requirement_files)
        locked = re.findall(r'(?m)^source = \{ (?:editable|directory) = "([^"]+)"', self.folder.text("uv.lock"))
        sources = [*dig(self._tool, "uv", "sources").values(), *dig(self._tool, "poetry", "dependencies").values()]
        declared = [source["path"] for source in sources if dig(source, "path")]
        return [posixpath.normpath(path) for path in (*ON_A_PATH.findall(lists), *locked, *declared)]

    def packages(self) -> list[str]:
        """The folders whose code is the repository's own, and so is imported from the working copy."""
        folders = dict.fromkeys([*(["."] if self.is_package else []), *self._on_paths()])
        return [name for name in folders if any(self.folder.has(f"{name}/{file}") for file in PROJECT_FILES)]

    def covers(self, path: str) -> bool:
        """A folder with a project file of its own is another project, unless this one installs it."""
        is_project = any(f"{path}/{name}" in self.folder.tree.entries for name in (*PROJECT_FILES, "Pipfile"))
        if not is_project or f"{path}/pyproject.toml" in self.manifests():
            return True
        return path in map(self.folder.whole, self.packages())

    def only_configures_tools(self) -> bool:
        """For the real projects in the folders below it."""
        declares = self.is_package or self.requirement_files or self.groups or dig(self.pyproject, "project")
        is_managed = self.folder.matching("*.lock", "Pipfile") or dig(self._tool, "poetry")
        projects_below = self.folder.matching(*(f"*/{name}" for name in (*PROJECT_FILES, "requirements.txt")))
        return bool(projects_below) and not (declares or is_managed)

    def why_tree(self) -> str:
        if self.is_dynamic:
            return "only its build can say what it depends on"
        return "it lists packages by their path" if self._on_paths() else ""

    def build_requirements(self, packages: Iterable[str]) -> list[str]:
        systems = (dig(self.folder.parsed(f"{name}/pyproject.toml", "toml"), "build-system") for name in packages)
        default = ["setuptools", *(["setuptools-scm"] if "scm" in self.folder.text("setup.py") else [])]
        listed = [str(spec) for system in systems for spec in dig(system, "requires") or default]
        return list(dict.fromkeys([*listed, "wheel", "editables"]))

    def manifests(self, *of_managers: str) -> dict[str, bytes]:
        members = [self.folder.whole(f"{name}/pyproject.toml") for name in self.packages()]
        spaces = [f"{glob}/pyproject.toml" for glob in dig(self._tool, "uv", "workspace", "members")]
        own = self.folder.files(*PROJECT_FILES, "setup.cfg", *LISTS, *of_managers, *spaces)
        return own | self.folder.tree.load(members)
