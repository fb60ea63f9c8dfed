"""A real working copy with its containers, in this process."""

import json
from contextlib import closing, contextmanager

from tabilet.controller.evidence.check_copy import Terms
from tabilet.controller.workspace import Workspace
from tabilet.errors import Refusal
from tabilet.receipts.events import Call
from tabilet.sandbox.containers.engine import Engine
from tabilet.sandbox.containers.sandbox import Sandbox
from tabilet.sandbox.git.repository import Repository
from tabilet.sandbox.git.working_copy import WorkingCopy

from .project import BASE_IMAGE


def copy_of(project):
    folder = project.home / "horizon"
    folder.mkdir(exist_ok=True)
    copy = WorkingCopy(folder, Repository(project.root), "main")
    copy.create(project.git("rev-parse", "-q", "--verify", "main", check=False))
    return copy


@contextmanager
def workspace_of(project, output_chars=4000):
    with Engine() as engine:
        sandbox = Sandbox(engine, engine.image(BASE_IMAGE))
        with closing(Workspace(sandbox, copy_of(project), Terms(), 300, output_chars)) as workspace:
            yield workspace


def use(toolbox, tool, /, **arguments):
    try:
        return toolbox.call(Call(id="1", name=tool, arguments=json.dumps(arguments)))
    except Refusal as refusal:
        return f"Error: {refusal.text}"
