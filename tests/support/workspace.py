"""A real working copy with its containers, in this process."""

import json
import threading
from contextlib import closing, contextmanager

from tabilet.controller.workspace.workspace import Workspace
from tabilet.errors import Refusal
from tabilet.receipts.events import Call
from tabilet.sandbox.docker_sandbox import DockerSandbox
from tabilet.sandbox.engine import Engine
from tabilet.sandbox.repository import Repository
from tabilet.sandbox.working_copy import WorkingCopy

from .project import BASE_IMAGE


def copy_of(project):
    folder = project.home / "horizon"
    folder.mkdir(exist_ok=True)
    copy = WorkingCopy(folder, Repository(project.root), "main")
    copy.create(project.git("rev-parse", "-q", "--verify", "main", check=False))
    return copy


@contextmanager
def workspace_of(project, output_chars=4000):
    with (
        Engine() as engine,
        closing(
            Workspace(
                DockerSandbox(engine, engine.image(BASE_IMAGE)), copy_of(project), output_chars, threading.Event()
            )
        ) as workspace,
    ):
        yield workspace


def use(toolbox, tool, /, **arguments):
    try:
        return toolbox.call(Call(id="1", name=tool, arguments=json.dumps(arguments)))
    except Refusal as refusal:
        return f"Error: {refusal.text}"
