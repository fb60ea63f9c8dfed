"""A Python project's third-party requirements, without the project itself: that must come from /workspace."""

import configparser
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import Exit, Stop
from .stacks import parsed, suggested_checks, text_of

DEVELOPMENT = re.compile(r"(dev|develop|development|local|test|tests|testing|lint|typing|check)s?", re.IGNORECASE)
EVERYDAY = {"requirements", "txt", "base", "main", "common", "prod", "production"}
_LOCAL = re.compile(r"\s*(?:-e\s*|--editable[\s=]+)?(\.|/|file:)(.*)")
_NAME_AND_EXTRAS = re.compile(r"\s*([\w.-]+)\s*(?:\[(.*?)\])?")


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _pip_bounds(poetry: str) -> str:
    """Poetry's version syntax in pip's. Alternatives have no equivalent, and get no bound."""
    bounds = []
    for operator, version in [] if "|" in poetry else re.findall(r"([\^~<>=!]*)\s*(\d[\w.*+!-]*)", poetry):
        numbers = [int(number) for number in re.findall(r"\d+", re.split("[a-z*+-]", version)[0])]
        if operator in ("^", "~"):
            first_not_zero = next((at for at, number in enumerate(numbers) if number), len(numbers) - 1)
            fixed = numbers[: first_not_zero + 1] if operator == "^" else numbers[:2]
            bounds += [f">={version}", f"<{'.'.join(map(str, [*fixed[:-1], fixed[-1] + 1]))}"]
        else:
            bounds.append(f"{'==' if operator in ('', '=') else operator}{version}")
    return ",".join(bounds)


class Requirements:
    """What pip must install to run and test the project, and what had to be left out."""

    def __init__(self, project: Path, files: dict[str, bytes]) -> None:
        self._pyproject = parsed(files, "pyproject.toml")
        self._poetry, self._uv, self._setuptools = (
            self._pyproject.get("tool", {}).get(tool, {}) for tool in ("poetry", "uv", "setuptools")
        )
        self._setup = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            self._setup.read_string(text_of(files, "setup.cfg"), "setup.cfg")
        except configparser.Error as error:
            raise Stop(Exit.USAGE, f"setup.cfg cannot be read: {error}", "Fix it.") from error
        self._project = self._pyproject.get("project", {})
        named = self._project.get("name") or self._poetry.get("name")
        self.name = _canonical(named or self._setup.get("metadata", "name", fallback=""))
        self.left_out = ["whatever only setup.py declares"] * ("setup.py" in files)
        self._lists = {path: text_of(files, path).splitlines() for path in files if path.endswith((".txt", ".in"))}
        wanted = list(self._resolved([*self._declared(), *self._listed()]))
        said = " ".join([*wanted, *(line for entry in wanted for line in self._lists.get(entry[3:], []))])
        tools = {word for argv in suggested_checks(project, "python").values() for word in argv} & {"pytest", "ruff"}
        wanted += [tool for tool in sorted(tools) if not re.search(rf"\b{tool}(?![\w-])", said)]
        self.wanted = list(dict.fromkeys(wanted))

    @property
    def has_own_index(self) -> bool:
        """If so, its packages' names may belong to strangers on the public one."""
        indexes = [*self._uv.get("index", []), *self._poetry.get("source", [])]
        general = (i for i in indexes if "url" in i and not i.get("explicit") and i.get("priority") != "explicit")
        return any(general) or bool({"index-url", "extra-index-url"} & set(self._uv))

    @property
    def context(self) -> dict[str, bytes]:
        """The files for the build. pip takes hashed requirements only by themselves."""
        hashed = [entry for entry in self.wanted if "--hash" in "".join(self._lists.get(entry[3:], []))]
        lists = {path: [line for line in lines if not _LOCAL.match(line)] for path, lines in self._lists.items()}
        lists["tabilet-hashed.txt"] = hashed
        lists["tabilet-requirements.txt"] = [entry for entry in self.wanted if entry not in hashed]
        return {path: "\n".join([*lines, ""]).encode() for path, lines in lists.items()}

    def _declared(self) -> Iterator[Any]:
        yield from self._project.get("dependencies", [])
        yield from self._setup.get("options", "install_requires", fallback="").splitlines()
        yield from self._uv.get("dev-dependencies", [])
        if "dependencies" in self._project.get("dynamic", []) and not self._poetry:
            named = self._setuptools.get("dynamic", {}).get("dependencies", {}).get("file")
            yield f"file: {named if isinstance(named, str) else ','.join(named or ['dynamic dependencies'])}"
        groups = self._poetry.get("group", {})
        tables = [group.get("dependencies", {}) for key, group in groups.items() if DEVELOPMENT.fullmatch(key)]
        for table in (self._poetry.get("dependencies", {}), self._poetry.get("dev-dependencies", {}), *tables):
            yield from (self._from_poetry(name, terms) for name, terms in table.items() if name != "python")

    def _from_poetry(self, name: str, terms: Any) -> str:
        choices = [{"version": terms}] if isinstance(terms, str) else [terms] if isinstance(terms, dict) else terms
        if any({"path", "git", "url", "source"} & set(choice) for choice in choices):
            self.left_out.append(f"{name}, which is not from the public index")
            return ""
        extras = ",".join(choices[0].get("extras", []))
        return name + (extras and f"[{extras}]") + _pip_bounds("|".join(c.get("version", "") for c in choices))

    def _listed(self) -> Iterator[str]:
        for path, lines in self._lists.items():
            words = set(re.split(r"[-_./]", path)) - EVERYDAY
            if all(DEVELOPMENT.fullmatch(word) for word in words):
                yield f"-r {path}"
                for local in filter(None, map(_LOCAL.match, lines)):
                    if own := re.fullmatch(r"\./?(\[.*\])?\s*(#.*)?", local[1] + local[2]):
                        yield (self.name or ".") + (own[1] or "")
                    else:
                        self.left_out.append(f"{local[1]}{local[2].strip()}, a local path")
            elif path.endswith(".txt") and "constraints" not in words:
                self.left_out.append(f"{path}, unless another file includes it")

    def _resolved(self, queue: list[Any]) -> Iterator[str]:
        """Follow groups, files and the project's own extras."""
        section = "options.extras_require"
        in_setup = dict(self._setup.items(section)) if self._setup.has_section(section) else {}
        extras = {key: value.splitlines() for key, value in in_setup.items()}
        extras |= self._project.get("optional-dependencies", {})
        groups = dict(self._pyproject.get("dependency-groups", {}))
        queue += [e for table in (extras, groups) for key in table if DEVELOPMENT.fullmatch(key) for e in table[key]]
        elsewhere = set(map(_canonical, self._uv.get("sources", {})))
        for entry in queue:
            if isinstance(entry, dict):
                queue += groups.pop(entry.get("include-group"), [])
            elif entry.startswith("file:"):
                paths = [path.strip() for path in entry.removeprefix("file:").split(",")]
                yield from (f"-r {path}" for path in paths if path in self._lists)
                self.left_out += [path for path in paths if path not in self._lists]
            elif not (match := _NAME_AND_EXTRAS.match(entry)):
                continue
            elif match[1] == "." or _canonical(match[1]) == self.name:
                queue += [more for extra in (match[2] or "").split(",") for more in extras.pop(extra.strip(), [])]
            elif _canonical(match[1]) in elsewhere:
                self.left_out.append(f"{match[1]}, which is not from the public index")
            else:
                yield entry.strip()
