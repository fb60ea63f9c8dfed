"""Makes an environment: an image with the tools, and a private folder with what the project's manager installed."""

import os
import re
import shlex
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import docker.errors

from ..errors import Exit, Stop, not_ready
from ..receipts.plan import Dependency
from ..receipts.state import installed_folder, make_private, repository_folder
from ..sandbox.containers.engine import Engine, Image
from ..sandbox.containers.spec import Layout
from ..sandbox.files import read_bytes, remove, write_files
from ..sandbox.git.checkout import LARGEST_FILE_BYTES
from ..sandbox.git.pinned import export_submodules
from ..sandbox.git.repository import Repository
from ..sandbox.git.working_copy import WorkingCopy
from ..sandbox.installed import INSTALLED, keep_leftovers
from .build import DOWNLOAD_ADVICE, build, pack
from .credentials import Credentials
from .recipe import HELPERS_MOUNT, RECIPE_LABEL, Recipe, script
from .stacks import credentials_for
from .stacks.part import DOWNLOADS, Part

STEP_SECONDS = 3600
OWNER_FILE = "project"


class StepFailed(Stop):
    """A script of an install ended with an error."""


@dataclass(frozen=True)
class _Step:
    what: str
    script: str
    fix: str
    credentials: Credentials
    network: str = ""


def _online(recipe: Recipe, part: Part, project: Path, what: str, lines: list[str], fix: str) -> _Step:
    secrets = credentials_for(part, project)
    return _Step(what, script(part, part.settings + lines), fix, secrets, recipe.choices.network or "bridge")


def _move_new(source: Path, target: Path) -> None:
    """Move what `target` lacks. No link is followed."""
    for entry in list(os.scandir(source)):
        there = target / entry.name
        if not os.path.lexists(there):
            os.rename(entry.path, there)
        elif entry.name != ".git" and entry.is_dir(follow_symlinks=False) and there.is_dir() and not there.is_symlink():
            _move_new(Path(entry.path), there)


def _rebuild_script(parts: Sequence[Part]) -> str:
    """Runs each part's build unless its inputs are as they were. A compiled module's own source is one of them."""
    lines = []
    for number, part in enumerate(part for part in parts if part.build_inputs):
        stamp, compiled = f"{INSTALLED}/inputs-{number}", f"{INSTALLED}/compiled-{number}"
        listing = f"git ls-files -s -- {shlex.join(part.build_inputs)} $(cat {compiled} 2>/dev/null) | cksum"
        steps = [
            f'[ "$({listing})" != "$(cat {stamp} 2>/dev/null)" ] || exit 0',
            *part.build,
            rf"git ls-files -o -- '*.so' | sed 's/\.[^/]*$/.py/' > {compiled}",
            f"{listing} > {stamp}",
        ]
        lines.append(f"(\n{script(part, steps)}\n)")
    return "\n".join(["set -e", *lines, ""]) if lines else ""


@dataclass(frozen=True)
class Installer:
    """Needs an engine whose monitor is running."""

    engine: Engine
    repository: Repository
    say: Callable[[str], None]

    @contextmanager
    def _scratch(self, recipe: Recipe) -> Iterator[Path]:
        folder = make_private(installed_folder(uuid.uuid4().hex))
        try:
            (folder / OWNER_FILE).write_text(f"{self.engine.owner}\n{repository_folder(self.repository.root).name}")
            write_files(folder / "helpers", recipe.helpers)
            (folder / "opt").mkdir()
            yield folder
        except BaseException:
            with suppress(OSError):
                remove(folder)
            raise

    def _run(self, image: Image, folder: Path, tree: Path, step: _Step) -> None:
        """Only a step with a network sees the downloads."""
        (tree / ".git").mkdir(parents=True, exist_ok=True)
        writable = {INSTALLED: folder / "opt"}
        if step.network:
            writable[DOWNLOADS] = make_private(repository_folder(self.repository.root) / "downloads")
        helpers = {HELPERS_MOUNT: folder / "helpers"}
        layout = Layout(tree, tree / ".git", folder, tree, readable=helpers, writable=writable, network=step.network)
        with closing(self.engine.containers(image, layout)) as pool:
            argv = step.credentials.command(f". {HELPERS_MOUNT}/prepare.sh\n{step.script}")
            result = pool.run(argv, STEP_SECONDS, verified=True)
        output = step.credentials.redacted(f"{result.output.decode(errors='replace')}{result.cause}")
        if result.status:
            end = "\n".join(output.strip().split("\n")[-40:])[-6000:]
            raise StepFailed(Exit.SETUP, f"{step.what} failed:\n{end}", step.fix)
        for note in re.findall(r"(?m)^Note: the first try failed.*", output)[-1:]:
            self.say(note)

    def install(self, recipe: Recipe, make_copy: Callable[[Path], WorkingCopy]) -> Image:
        """`make_copy` checks out the recipe's commit in a folder. The image has no tag yet."""
        if not recipe.installs:
            return build(self.engine, recipe, recipe.labels, self.say)
        with self._scratch(recipe) as folder:
            self.say("Preparing the tools")
            image = build(self.engine, recipe, {}, self.say)
            copy, installed = make_copy(folder), []
            for path, source in export_submodules(self.repository, copy.git, copy.head(), folder / "modules").items():
                source.replace(copy.root / path)
            for part in recipe.installs:
                try:
                    self._install_part(recipe, image, copy, part)
                    installed.append(part)
                except StepFailed as failure:
                    if part is recipe.installs[0]:
                        raise
                    self.say(f"{failure.cause}\nGoing on without {part}.")
            if text := _rebuild_script(installed):
                remove(folder / "opt/rebuild")
                (folder / "opt/rebuild").write_text(text)
            keep_leftovers(copy.root, copy.strays())
            remove(copy.root)
            # An image that lacks a part must never pass for up to date.
            labels = recipe.labels | ({} if installed == recipe.installs else {RECIPE_LABEL: ""})
            return pack(self.engine, image, folder, labels)

    def _install_part(self, recipe: Recipe, image: Image, copy: WorkingCopy, part: Part) -> None:
        folder, before = copy.folder, set(copy.strays())
        if part.fetch or part.settings:
            self.say(f"Fetching the dependencies: {part}")
            stage = copy.root if part.needs_tree else folder / "stage"
            if not part.needs_tree:
                write_files(stage, part.manifests | part.stand_ins)
                (stage / part.folder).mkdir(parents=True, exist_ok=True)
            elif part.stand_ins:
                copy.git.run("read-tree", "--reset", "-u", copy.tree_with_files(copy.head(), part.stand_ins))
            fix = f"{DOWNLOAD_ADVICE} If a system library or compiler is missing, add it with `--package NAME`."
            fix += "".join(f" Or try the project's own `--dockerfile {name}`." for name in recipe.offered_recipes()[:1])
            fetch = _online(recipe, part, self.repository.root, f"The install of {part}", part.fetch, fix)
            self._run(image, folder, stage, fetch)
            if stage != copy.root:
                _move_new(stage, copy.root)
                remove(stage)
            copy.survey_by_force()
            copy.advance(copy.head())
        if part.build:
            self.say(f"Building with no network: {part}")
            earlier = [other for other in recipe.installs[: recipe.installs.index(part)] if other.build_inputs]
            text = _rebuild_script([*earlier, part]) if part.build_inputs else script(part, part.build)
            fix = "Add what it lacks with `--package NAME`, or pass `--dockerfile FILE`."
            step = _Step(f"The build of {part}", text, fix, Credentials(variables=recipe.variables))
            self._run(image, folder, copy.root, step)
        if not part.keeps_leftovers:
            copy.discard(set(copy.strays()) - before)

    def add_to_manifests(self, recipe: Recipe, image: Image, wanted: Sequence[Dependency]) -> dict[str, bytes]:
        """The manifests that the project's manager changes to add these."""
        changed: dict[str, bytes] = {}
        for part in recipe.installs:
            if own := [one for one in wanted if (one.into or recipe.installs[0].key) == part.key]:
                changed |= self._add_to_part(recipe, image, part, own, changed)
        return changed

    def _add_to_part(
        self, recipe: Recipe, image: Image, part: Part, wanted: Sequence[Dependency], changed: Mapping[str, bytes]
    ) -> dict[str, bytes]:
        assert part.add, "a proposal with dependencies is refused for such a project"
        before = {name: changed.get(name, data) for name, data in part.manifests.items()}
        with self._scratch(recipe) as folder:
            write_files(stage := folder / "stage", part.stand_ins | before)
            what, lines = f"Adding {', '.join(map(str, wanted))}", list(map(part.add, wanted))
            adding = _online(recipe, part, self.repository.root, what, lines, "Check the names and versions.")
            self._run(image, folder, stage, adding)
            files = {name: stage / name for name in (*before, *part.creates)}
            names = [name for name, path in files.items() if path.resolve() == path and path.is_file()]
            now = {name: read_bytes(stage, name, LARGEST_FILE_BYTES) for name in names}
            remove(folder)
        for secret in map(str.encode, adding.credentials.secrets):
            leaking = [name for name, data in now.items() if secret in data and secret not in before.get(name, b"")]
            if leaking:
                cause = f"{part.manager} would write your private index's token into {leaking[0]}."
                raise not_ready(cause, "Give the index its token as a password, and not in its path.")
        return {name: data for name, data in now.items() if data != before.get(name)}


def discard_image(engine: Engine, image_id: str) -> None:
    """For an image that Tabilet built. Its parents stay, as the next build's cache."""
    with suppress(docker.errors.DockerException, OSError):
        engine.api.remove_image(image_id, force=True, noprune=True)
