"""From what the user chose to the sandbox that commands run in."""

from pathlib import Path

from ..errors import Exit, Stop
from ..receipts.plan import SandboxTerms
from ..sandbox.docker_sandbox import DockerSandbox
from ..sandbox.engine import Engine, Image
from ..sandbox.git import Git
from ..sandbox.large_files import stored_content
from ..sandbox.repository import Repository
from ..sandbox.spec import ServiceSpec, Size
from ..sandbox.submodules import export_submodules
from .packing import installed_of


def pinned_content(repository: Repository, git: Git, commit: str, folder: Path) -> dict[str, Path]:
    """What a commit only points to: its submodules, and its large files."""
    pinned = export_submodules(repository, git, commit, folder / "modules")
    if "lfs" in repository.filters:
        pinned |= stored_content(git, commit, repository.common_dir / repository.config.get("lfs.storage", "lfs"))
    return pinned


def as_granted(engine: Engine, terms: SandboxTerms, *, may_lack_images: bool = False) -> SandboxTerms:
    """The terms as this engine can meet them, with each service pinned to its image's ID."""
    granted = terms.model_copy(deep=True)
    granted.cpus = min(terms.cpus, engine.cpus)
    granted.memory_gib = min(terms.memory_gib, max(1, round(engine.memory_bytes / 2**30)))
    for service in granted.services:
        if image := engine.find_image(service.image):
            service.image_id = image.id
        elif not may_lack_images:
            cause = f"The image {service.image} of the service {service.name} is not on this machine."
            raise Stop(Exit.SETUP, cause, "Run `tabilet setup`, which pulls it.")
    return granted


def sandbox_for(engine: Engine, image: Image, terms: SandboxTerms, pinned: dict[str, Path]) -> DockerSandbox:
    services = [
        ServiceSpec(one.name, engine.image(one.image_id).id, one.command, one.environment, one.ports, one.health)
        for one in terms.services
    ]
    size = Size(terms.cpus, terms.memory_gib << 30, terms.processes)
    return DockerSandbox(engine, image, installed_of(engine, image), pinned, terms.env, services, size)
