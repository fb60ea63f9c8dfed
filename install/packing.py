"""An image carries what was installed as one archive, so that it can be saved, pushed and run anywhere."""

import tempfile
from contextlib import closing
from pathlib import Path

from ..errors import Exit, Stop
from ..receipts.state import installed_folder, make_private, views_folder
from ..sandbox.engine import Engine, Image
from ..sandbox.installed import INSTALLED_LABEL, Installed
from ..sandbox.monitor import LABEL
from ..sandbox.pool import Pool
from ..sandbox.spec import Layout

ARCHIVE = "/tabilet/installed.tar"
SECONDS = 1800


def pack(engine: Engine, tools: Image, folder: Path, labels: dict[str, str]) -> Image:
    command = ["tar", "-cf", ARCHIVE, "-C", "/mnt", "opt", "tree", "leftovers.json"]
    (folder / "tree").mkdir(exist_ok=True)
    host = {
        "NetworkMode": "none",
        "Binds": [f"{folder}:/mnt:ro"],
        "SecurityOpt": ["label=disable"] if engine.uses("selinux") else [],
    }
    spec = {"Image": tools.id, "Entrypoint": command, "Labels": {LABEL: engine.owner}, "HostConfig": host}
    with engine.answering():
        container = engine.api.create_container_from_config(spec)["Id"]
        engine.api.start(container)
        if engine.api.wait(container, timeout=SECONDS)["StatusCode"]:
            said = engine.api.logs(container, tail=10).decode(errors="replace")
            raise Stop(Exit.SETUP, f"What was installed cannot be added to the image: {said}", "Free some disk space.")
        # Without its owner, or the monitor would remove every container that anyone starts from it.
        settings = {"Labels": labels | {INSTALLED_LABEL: folder.name, LABEL: ""}}
        patience, engine.api.timeout = engine.api.timeout, SECONDS
        made = engine.api.commit(container, conf=settings, changes=['ENTRYPOINT [""]', 'CMD ["/bin/sh"]'], pause=False)
        engine.api.timeout = patience
        engine.api.remove_container(container)
    return engine.image(made["Id"])


def installed_of(engine: Engine, image: Image) -> Installed | None:
    """Unpacks it first, if this state folder has not seen the image. Needs an engine whose monitor is running."""
    if not (key := image.labels.get(INSTALLED_LABEL)):
        return None
    folder = installed_folder(key)
    if not (folder / "leftovers.json").exists():
        with tempfile.TemporaryDirectory(dir=make_private(folder.parent)) as name:
            (draft := Path(name, "draft", ".git")).mkdir(parents=True)
            with closing(Pool(engine, image, Layout(draft.parent, draft, Path(name), Path(name)))) as pool:
                result = pool.run(["tar", "-xf", ARCHIVE, "--no-same-owner"], SECONDS, verified=True)
            if result.status:
                cause = f"The image's dependencies cannot be unpacked: {result.output[-500:].decode(errors='replace')}"
                raise Stop(Exit.SETUP, cause, "Free some disk space, or run `tabilet image build`.")
            if not folder.exists():  # another launch may have been quicker
                draft.parent.rename(folder)
    folder.touch()  # so that `gc` sees that it is in use
    return Installed.load(folder, make_private(views_folder()))
