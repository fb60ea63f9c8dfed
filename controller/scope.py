"""Which paths a row may change, and which of them deserve a second look."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..errors import Refusal
from ..globs import covers, matching
from ..sandbox.files import too_long
from .text import some_of

# Files that a developer's machine or CI later runs, or that decide what a check means.
SENSITIVE = {
    "CI workflows": [
        ".github/workflows/*",
        ".github/actions/**",
        ".gitlab-ci.yml",
        ".circleci/*",
        ".ci/*",
        "Jenkinsfile",
    ],
    "Git hooks and attributes": [
        ".githooks/*",
        ".husky/*",
        ".pre-commit-config.yaml",
        "lefthook.yml",
        ".gitattributes",
    ],
    "shell and editor set-up": [
        ".envrc",
        ".vscode/*",
        ".idea/*",
        ".devcontainer/*",
        "mise.toml",
        ".claude/*",
        ".mcp.json",
    ],
    "build or test configuration": [
        *("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "noxfile.py", "pytest.ini", "conftest.py"),
        *("requirements*.txt", "package.json", ".npmrc", "*.config.js", "*.config.ts", "*.config.mjs", "tsconfig.json"),
        *("Makefile", "justfile", "CMakeLists.txt", "Cargo.toml", "build.rs", ".cargo/*", "go.mod", "Dockerfile"),
        *("pom.xml", "build.gradle*", "Gemfile", "Rakefile"),
    ],
}


@dataclass(frozen=True)
class Scope:
    globs: Sequence[str]
    belongs_to_host: Callable[[str], bool]

    def reaches(self, path: str) -> bool:
        """Whether it covers this file, or may cover one in this folder, whose name ends in a slash."""
        if not path.endswith("/"):
            return covers(self.globs, path)
        return any(glob.startswith(path) for glob in self.globs) or covers(self.globs, f"{path}*")

    def _allows(self, path: str) -> bool:
        # Attributes change how Git reads every other file, so no wildcard reaches them.
        if path.lower().rpartition("/")[2] in (".gitattributes", ".gitmodules"):
            return path in self.globs
        return covers(self.globs, path)

    def require(self, paths: Sequence[str], *, changed: bool = True) -> None:
        undo = "Undo that with restore_file." if changed else "Nothing was written."
        if hosts := [path for path in paths if self.belongs_to_host(path)]:
            text = f"Only the host changes {', '.join(hosts[:20])}: it sets markers itself. {undo}"
            raise Refusal(text, "scope", "changed a status file or another of the host's files")
        if outside := [path for path in paths if not self._allows(path)]:
            raise Refusal(
                f"Outside your scope: {some_of(outside, 20)}. You may change only: "
                f"{', '.join(self.globs) or 'nothing'}. {undo} If the task needs more than that, call block.",
                "scope",
                f"changed {outside[0][:80]} outside its paths",
            )


def path_fault(path: str) -> str:
    """Why this cannot be a path or glob below the project's root, if it cannot."""
    parts = path.removesuffix("/").split("/")
    if {"", ".", ".."} & set(parts) or "\\" in path or len(parts) > 64:
        return "must be relative to the root, with forward slashes and no `.` or `..`"
    if too_long(path):
        return "is too long"
    if ".git" in (part.lower() for part in parts):
        return "cannot reach into .git"
    return ""


def sensitive_reach(globs: Iterable[str], tracked: Iterable[str], check_words: Iterable[str]) -> list[str]:
    """The kinds of sensitive file that these globs reach, whether such a file exists yet or not."""
    globs = list(globs)
    patterns = [pattern for group in SENSITIVE.values() for pattern in group]
    candidates = matching((f"**/{pattern}" for pattern in patterns), tracked)
    candidates += [
        re.sub(r"\*+", "", pattern).rstrip("/") + ("/x.yml" if pattern.endswith("*") else "") for pattern in patterns
    ]
    candidates += [re.sub(r"\*+|/$", lambda match: "/x" if match[0] == "/" else "x", glob) for glob in globs]
    reached = [path for path in candidates if covers(globs, path)]
    kinds = [kind for kind, group in SENSITIVE.items() if any(covers((f"**/{p}" for p in group), r) for r in reached)]
    if any(covers(globs, word.removeprefix("./")) for word in check_words if "." in word or "/" in word):
        kinds.append("a file that a check runs")
    return kinds
