"""The sandbox that users get: one image on the local engine."""

from dataclasses import dataclass

from .engine import Engine, Image
from .pool import Pool
from .spec import CPUS, Layout


@dataclass(frozen=True)
class DockerSandbox:
    engine: Engine
    image: Image

    @property
    def image_id(self) -> str:
        return self.image.id

    @property
    def cpus(self) -> int:
        return min(CPUS, self.engine.cpus)

    def containers(self, layout: Layout, ready: int) -> Pool:
        return Pool(self.engine, self.image, layout, ready)
