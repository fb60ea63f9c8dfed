"""Has the engine build or pull an image. One carries what was installed as an archive, so that it runs anywhere."""

import io
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import docker.errors
from docker.credentials.errors import StoreError

from ..errors import interrupted, not_ready
from ..receipts.state import installed_folder, make_private
from ..sandbox.containers.engine import CHORE_SECONDS, Engine, Image
from ..sandbox.containers.monitor import LABEL
from ..sandbox.containers.spec import Layout
from ..sandbox.installed import INSTALLED_LABEL, Installed
from .recipe import HELPERS, Recipe

DOWNLOAD_ADVICE = "If a download failed, try `--network host`, `--ca-bundle FILE`, or a local image as `--base`."
NEEDS_BUILDKIT = re.compile(r"(?mi)^#\s*syntax|^\s*(RUN|COPY|ADD)\s.*(--(mount|chmod|link|network)\b|<<)")
ARCHIVE = "/tabilet/installed.tar"


def _archive(files: Mapping[str, bytes]) -> io.BytesIO:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            entry.mode = 0o755 if data.startswith(b"#!") else 0o644
            archive.addfile(entry, io.BytesIO(data))
    buffer.seek(0)
    return buffer


@contextmanager
def _registry_credentials() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        fix = "Install that helper, or remove `credsStore` from ~/.docker/config.json."
        raise not_ready(f"Docker's credential helper failed: {error}.", fix) from error


def build(engine: Engine, recipe: Recipe, labels: Mapping[str, str], say: Callable[[str], None]) -> Image:
    """The image gets no tag, so a failure leaves the project's own as it was."""
    pairs = " ".join(f"{name}={value!r}" for name, value in labels.items())
    labelled = f"{recipe.dockerfile}\nLABEL {pairs}\n" if labels else recipe.dockerfile
    context = _archive(recipe.context | {"Dockerfile": labelled.encode()})
    arguments = {"BASE": recipe.base} if recipe.own_dockerfile and recipe.base else {}
    if NEEDS_BUILDKIT.search(recipe.own_dockerfile) and shutil.which("docker"):
        return _build_with_cli(engine, context, arguments, recipe.choices.network)
    built = ""
    with engine.answering(), _registry_credentials():
        steps = engine.api.build(
            fileobj=context,
            custom_context=True,
            buildargs=arguments,
            network_mode=recipe.choices.network or None,
            rm=True,
            forcerm=True,
            decode=True,
        )
        for step in steps:
            if engine.cancel.is_set():
                raise interrupted()
            if "error" in step:
                cause = re.sub(r"^The command '.*' returned", "a step above returned", step["error"])
                raise not_ready(f"The build failed: {cause}", DOWNLOAD_ADVICE)
            built = step.get("aux", {}).get("ID", built)
            line = re.sub(r"\x1b\[\d*m", "", step.get("stream", "")).rstrip()
            if line and not line.startswith((" --->", "Removing intermediate", "Step ", "Successfully built")):
                say(line)
    return engine.image(built)


def _build_with_cli(engine: Engine, context: io.BytesIO, arguments: Mapping[str, str], network: str) -> Image:
    """The engine's API has only the older builder."""
    flags = [f"--network={network or 'default'}", *(f"--build-arg={name}={value}" for name, value in arguments.items())]
    done = subprocess.run(
        ["docker", f"--host=unix://{engine.socket}", "build", "--quiet", *flags, "-"],
        input=context.getvalue(),
        capture_output=True,
        env=os.environ | {"DOCKER_BUILDKIT": "1"},
    )
    if done.returncode:
        raise not_ready(f"The build failed:\n{done.stderr[-3000:].decode(errors='replace')}", DOWNLOAD_ADVICE)
    return engine.image(done.stdout.decode().strip())


def pull(engine: Engine, name: str) -> Image:
    try:
        with _registry_credentials():
            engine.api.pull(name)
    except (docker.errors.DockerException, OSError) as error:
        fix = f"Name a local image with `--image`, or build the base image with `sh {(HELPERS / 'base.sh').resolve()}`."
        raise not_ready(f"The image {name} cannot be pulled: {getattr(error, 'explanation', error)}", fix) from error
    return engine.image(name)


def pack(engine: Engine, tools: Image, folder: Path, labels: dict[str, str]) -> Image:
    command = ["tar", "-cf", ARCHIVE, "-C", "/mnt", "opt", "tree", "leftovers.json"]
    (folder / "tree").mkdir(exist_ok=True)
    with engine.chore(tools, command, folder, {}) as (container, status), engine.answering():
        if status:
            said = engine.api.logs(container, tail=10).decode(errors="replace")
            raise not_ready(f"What was installed cannot be added to the image: {said}", "Free some disk space.")
        # Without its owner, or the monitor would remove every container that anyone starts from it.
        settings = {"Labels": labels | {INSTALLED_LABEL: folder.name, LABEL: ""}}
        patience, engine.api.timeout = engine.api.timeout, CHORE_SECONDS
        made = engine.api.commit(container, conf=settings, changes=['ENTRYPOINT [""]', 'CMD ["/bin/sh"]'], pause=False)
        engine.api.timeout = patience
    return engine.image(made["Id"])


def installed_of(engine: Engine, image: Image) -> Installed | None:
    """Unpacks it first, if this state folder has not seen the image. Needs an engine whose monitor is running."""
    if not (key := image.labels.get(INSTALLED_LABEL)):
        return None
    folder = installed_folder(key)
    if not (folder / "leftovers.json").exists():
        with tempfile.TemporaryDirectory(dir=make_private(folder.parent)) as name:
            (draft := Path(name, "draft", ".git")).mkdir(parents=True)
            with closing(engine.containers(image, Layout(draft.parent, draft, Path(name), Path(name)))) as pool:
                result = pool.run(["tar", "-xf", ARCHIVE, "--no-same-owner"], CHORE_SECONDS, verified=True)
            if result.status:
                cause = f"The image's dependencies cannot be unpacked: {result.output[-500:].decode(errors='replace')}"
                raise not_ready(cause, "Free some disk space, or run `tabilet image build`.")
            if not folder.exists():  # another launch may have been quicker
                draft.parent.rename(folder)
    folder.touch()  # so that `gc` sees that it is in use
    return Installed.load(folder)
