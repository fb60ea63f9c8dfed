"""Builds an image that holds a project's dependencies. The build sees the manifests and nothing else."""

import hashlib
import io
import re
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker.errors
from docker.credentials.errors import StoreError

from ..errors import Exit, Stop
from ..receipts.state import project_key
from ..sandbox.engine import Engine, Image
from .requirements import Requirements
from .stacks import STACKS, detect_stack, manifests

TEMPLATES = Path(__file__).parents[1] / "images"
RECIPE_LABEL, MANIFESTS_LABEL = "tabilet.recipe", "tabilet.manifests"


@dataclass(frozen=True)
class Recipe:
    tag: str
    dockerfile: str
    base: str | None
    arguments: dict[str, str]
    context: dict[str, bytes]
    labels: dict[str, str]
    installs: list[str]
    left_out: list[str]


def tag_for(project: Path) -> str:
    name = "-".join(re.findall("[a-z0-9]+", project.name.lower()[:40])) or "project"
    return f"tabilet-{name}:{project_key(project)[:8]}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _manifests_label(project: Path, stack: str) -> str:
    """What the project's dependencies are now. For Python, a change to a tool's settings does not count."""
    found = manifests(project, stack)
    return f"{stack}:{_digest(Requirements(project, found).context if stack == 'python' else found)}"


def is_outdated(image: Image, project: Path) -> bool:
    stack = (label := image.labels.get(MANIFESTS_LABEL, "")).partition(":")[0]
    try:
        return stack in STACKS and label != _manifests_label(project, stack)
    except Stop:  # a manifest that no longer parses has certainly changed
        return True


def _read(path: Path, flag: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise Stop(Exit.USAGE, f"{path} cannot be read: {error.strerror}.", f"Check {flag}.") from error


def make_recipe(
    project: Path, stack: str | None, dockerfile: Path | None, base: str | None, ca_bundle: Path | None
) -> Recipe:
    stack = stack or detect_stack(project)
    if stack not in STACKS and (stack or not dockerfile):
        cause = f"There is no template for {stack}." if stack else "The project's stack is not recognised."
        raise Stop(
            Exit.USAGE,
            cause,
            f"Pass `--stack` with one of {', '.join(STACKS)}, or `--dockerfile FILE`, or use an `--image` of your own.",
        )
    context, arguments = manifests(project, stack) if stack else {}, {}
    labels = {MANIFESTS_LABEL: _manifests_label(project, stack) if stack else ""}
    installs, left_out = list[str](), list[str]()
    if dockerfile:
        text = _read(dockerfile, "--dockerfile").decode("utf-8-sig", errors="replace")
    else:
        text, base = (TEMPLATES / f"{stack}.Dockerfile").read_text(), base or STACKS[stack or ""][0]
        if stack == "python":
            needs = Requirements(project, context)
            if needs.has_own_index:
                cause = "The project uses a package index of its own, and the template knows only the public one."
                raise Stop(Exit.USAGE, cause, "Pass `--dockerfile FILE`, or use an `--image` of your own.")
            arguments["PROJECT"], context, installs, left_out = needs.name, needs.context, needs.wanted, needs.left_out
        context["tabilet-prepare.sh"] = (TEMPLATES / "prepare.sh").read_bytes()
    if ca_bundle:
        context["tabilet-ca.crt"] = _read(ca_bundle, "--ca-bundle")
    arguments |= {"BASE": base} if base else {}
    labels[RECIPE_LABEL] = _digest(text, arguments, context, labels)
    return Recipe(tag_for(project), text, base, arguments, context, labels, installs, left_out)


def is_built(engine: Engine, recipe: Recipe) -> bool:
    built, base = engine.find_image(recipe.tag), recipe.base and engine.find_image(recipe.base)
    if not built or (base and built.layers[: len(base.layers)] != base.layers):
        return False
    return built.labels.get(RECIPE_LABEL) == recipe.labels[RECIPE_LABEL]


def _archive(files: Mapping[str, bytes]) -> io.BytesIO:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    buffer.seek(0)
    return buffer


@contextmanager
def _registry_credentials() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        fix = "Install that helper, or remove `credsStore` from ~/.docker/config.json."
        raise Stop(Exit.SETUP, f"Docker's credential helper failed: {error}.", fix) from error


def build(engine: Engine, recipe: Recipe, network: str | None, say: Callable[[str], None]) -> Image:
    with engine.answering(), _registry_credentials():
        steps = engine.api.build(
            fileobj=_archive(recipe.context | {"Dockerfile": recipe.dockerfile.encode()}),
            custom_context=True,
            tag=recipe.tag,
            buildargs=recipe.arguments,
            labels=recipe.labels,
            network_mode=network,
            rm=True,
            forcerm=True,
            decode=True,
        )
        for step in steps:
            if "error" in step:
                fix = "If a download failed, try `--network host`, `--ca-bundle FILE`, or a local image as `--base`."
                cause = re.sub(r"^The command '.*' returned", "a step above returned", step["error"])
                raise Stop(Exit.SETUP, f"The build failed: {cause}", fix)
            line = re.sub(r"\x1b\[\d*m", "", step.get("stream", "")).rstrip()
            if line and not line.startswith((" --->", "Removing intermediate")):
                say(line)
    return engine.image(recipe.tag)


def pull(engine: Engine, name: str) -> Image:
    try:
        with _registry_credentials():
            engine.api.pull(name)
    except (docker.errors.DockerException, OSError) as error:
        fix = (
            f"Name a local image with `--image`, or build the base image with `sh {(TEMPLATES / 'base.sh').resolve()}`."
        )
        raise Stop(
            Exit.SETUP, f"The image {name} cannot be pulled: {getattr(error, 'explanation', error)}", fix
        ) from error
    return engine.image(name)
