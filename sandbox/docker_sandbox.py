"""The sandbox that users get: one image on the local engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from .engine import Engine, Image
from .installed import Installed
from .pool import Pool
from .spec import Layout, ServiceSpec, Size


@dataclass(frozen=True)
class DockerSandbox:
    engine: Engine
    image: Image
    installed: Installed | None = None
    pinned: Mapping[str, Path] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    services: Sequence[ServiceSpec] = ()
    size: Size = field(default_factory=Size)

    @property
    def image_id(self) -> str:
        return self.image.id

    @property
    def cpus(self) -> int:
        return min(self.size.cpus, self.engine.cpus)

    @property
    def terms(self) -> str:
        return ascii((self.environment, self.services, self.size))

    def complete(self, layout: Layout) -> Layout:
        return replace(
            layout,
            installed=self.installed,
            pinned=self.pinned,
            environment=self.environment,
            services=self.services,
            size=self.size,
        )

    def open(self, layout: Layout, spare: int = 0) -> Pool:
        return Pool(self.engine, self.image, layout, spare)
