"""All that an image and its install will be, worked out from one commit before anything is built."""

import hashlib
import json
import os
import re
import shlex
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import Stop, bad_usage
from ..receipts.plan import Check
from ..receipts.state import project_key, repository_home
from ..sandbox.containers.engine import Engine, Image
from .stacks import STACKS, find_parts
from .stacks.committed import Committed, Folder
from .stacks.part import Part

HELPERS = Path(__file__).parent
HELPERS_MOUNT = "/tabilet/install"
RECIPE_LABEL, MANIFESTS_LABEL = "tabilet.recipe", "tabilet.manifests"
OUTDATED = "The project's manifests have changed since its image was built."
OWN_RECIPES = (".devcontainer/Dockerfile", "Dockerfile.dev", "Dockerfile", "Containerfile")
# What a build tool that no stack knows may need.
OTHER_MANIFESTS = ("*.gradle", "*.gradle.kts", "*/*.gradle*", "gradle*", "gradle/**", "Gemfile*", "composer.*", "mix.*")


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """What is left out stays as it was for the last build."""

    base: str = ""
    network: str = ""
    ca_bundle: str | Path = ""
    dockerfile: str | Path = ""
    stack: str = ""
    packages: Sequence[str] = ()

    def over(self, saved: Mapping[str, str]) -> dict[str, str]:
        """The saved choices with these in their place, in the form in which they are saved."""
        given = {"base": self.base, "network": self.network, "stack": self.stack}
        given |= {name: os.path.abspath(path) for name in ("ca_bundle", "dockerfile") if (path := getattr(self, name))}
        given["packages"] = " ".join(dict.fromkeys([*saved.get("packages", "").split(), *self.packages]))
        return {**saved, **{name: value for name, value in given.items() if value}}


def tag_for(project: Path) -> str:
    home = repository_home(project)
    name = "-".join(re.findall("[a-z0-9]+", home.name.lower()[:40])) or "project"
    return f"tabilet-{name}:{project_key(home)[:8]}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _read(path: str | Path, flag: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise bad_usage(f"{path} cannot be read: {error.strerror}.", f"Check {flag}.") from error


def _certificates(bundle: bytes) -> bytes:
    """Some bundles also hold a private key, which must not reach an image."""
    return re.sub(rb"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----\s*", b"", bundle)


def _manifests_label(parts: list[Part], stack: str) -> str:
    return f"{stack}:{_digest([(part.base, part.manifests) for part in parts])}"


def is_outdated(image: Image, tree: Committed) -> bool:
    """Never true of an image that Tabilet did not build."""
    if not (label := image.labels.get(MANIFESTS_LABEL)):
        return False
    try:
        return label != _manifests_label(find_parts(tree, (stack := label.partition(":")[0]) or None), stack)
    except Stop:  # a manifest that no longer parses has certainly changed
        return True


def suggested_checks(parts: list[Part]) -> dict[str, list[Check]]:
    """For each check, the commands to try, best first."""
    found = {}
    for number, part in enumerate(parts):
        suffix = f"-{part.folder.replace('/', '-') or part.stack}" if number else ""
        for kind, candidates in part.checks.items():
            found[kind + suffix] = [Check(name=kind + suffix, argv=argv, cwd=part.folder) for argv in candidates]
    return found


class Recipe:
    def __init__(self, tree: Committed, build: Mapping[str, str], variables: dict[str, str] | None = None) -> None:
        """`build` are the saved choices. `variables` are for the step that has no network."""
        known: dict[str, Any] = {name: value for name, value in build.items() if name in vars(BuildOptions())}
        choices = self.choices = replace(BuildOptions(**known), packages=build.get("packages", "").split())
        self.variables = variables or {}
        if choices.stack and choices.stack not in STACKS:
            raise bad_usage(f"There is no stack {choices.stack}.", f"Choose one of {', '.join(STACKS)}.")
        if wrong := [name for name in choices.packages if not re.fullmatch(r"[a-z0-9][\w.+:~=-]*", name)]:
            raise bad_usage(f"{wrong[0]!r} is no package's name.", "Give `--package` a Debian package.")
        self.commit = tree.commit
        self._top = Folder(tree, "")
        self.parts = find_parts(tree, choices.stack or None)
        self.own_dockerfile = self._own_dockerfile()
        self.base = choices.base or ("" if self.own_dockerfile else self.parts[0].base)

    def _own_dockerfile(self) -> str:
        if self.choices.dockerfile:
            return _read(self.choices.dockerfile, "--dockerfile").decode("utf-8-sig", errors="replace")
        if self.parts:
            return ""
        dev_container = self._top.text(".devcontainer/devcontainer.json")
        if image := re.search(r'(?m)^\s*"image"\s*:\s*"([\w./:@-]+)"', dev_container):
            return f"FROM {image[1]}\n"
        if offered := self.offered_recipes():
            return self._top.text(offered[0])
        fix = "Pass `--dockerfile FILE`, or use an `--image` of your own."
        raise bad_usage(f"No committed file marks a stack that is known: {', '.join(STACKS)}.", fix)

    def offered_recipes(self) -> list[str]:
        return [name for name in OWN_RECIPES if self._top.has(name)]

    @property
    def installs(self) -> list[Part]:
        """The parts that Tabilet installs. With a Dockerfile of the user's, that is the Dockerfile's job."""
        return [] if self.own_dockerfile else self.parts

    @property
    def ca_bundle(self) -> str | Path:
        """By default this machine's own, since a proxy that it trusts stands in a container's way too."""
        return self.choices.ca_bundle or ("" if self.own_dockerfile else ssl.get_default_verify_paths().cafile or "")

    @cached_property
    def helpers(self) -> dict[str, bytes]:
        trusted = {"tabilet-ca.crt": _certificates(_read(self.ca_bundle, "--ca-bundle"))} if self.ca_bundle else {}
        return trusted | {name: (HELPERS / name).read_bytes() for name in ("prepare.sh", "TrustStore.java")}

    @cached_property
    def context(self) -> dict[str, bytes]:
        """What the engine's build is sent."""
        if not self.own_dockerfile:
            return self.helpers
        manifests = {path: data for part in self.parts for path, data in part.manifests.items()}
        trusted = {name: data for name, data in self.helpers.items() if name.endswith(".crt")}
        return self._top.files(*OTHER_MANIFESTS) | manifests | trusted

    @cached_property
    def dockerfile(self) -> str:
        if self.own_dockerfile:
            return self.own_dockerfile
        tools = ["provide 'git --version && make --version && ps --version && less -V' git make procps less"]
        tools += [f"provide false {' '.join(self.choices.packages)}"] if self.choices.packages else []
        tools += dict.fromkeys(step for part in self.parts for step in part.tools)
        variables = {name: value for part in reversed(self.parts) for name, value in part.environment.items()}
        variables["PATH"] = ":".join([*dict.fromkeys(name for part in self.parts for name in part.programs), "$PATH"])
        commands = [f"set -e; . {HELPERS_MOUNT}/prepare.sh", *tools, "rm -rf /var/lib/apt/lists/* /tmp/*"]
        steps = "; \\\n    ".join(commands)
        settings = " \\\n    ".join(f"{name}={json.dumps(value)}" for name, value in variables.items())
        return f"FROM {self.base}\nUSER root\nCOPY . {HELPERS_MOUNT}\nRUN {steps}\nENV {settings}\n"

    @cached_property
    def labels(self) -> dict[str, str]:
        manifests = _manifests_label(self.parts, self.choices.stack)
        steps = [(part.folder, part.settings, part.fetch, part.build) for part in self.installs]
        whole = _digest(self.dockerfile, self.base, self.context, manifests, steps)
        return {MANIFESTS_LABEL: manifests, RECIPE_LABEL: whole}

    def is_built(self, engine: Engine, tag: str) -> bool:
        built, base = engine.find_image(tag), self.base and engine.find_image(self.base)
        if not built or (base and built.layers[: len(base.layers)] != base.layers):
            return False
        return built.labels.get(RECIPE_LABEL) == self.labels[RECIPE_LABEL]


def script(part: Part, steps: list[str]) -> str:
    return "\n".join([f"cd {shlex.quote(f'/workspace/{part.folder}')}", *part.prelude, *steps])
