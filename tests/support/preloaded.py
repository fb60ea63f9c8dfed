"""What the fork server imports and builds once, for every launch."""

import contextlib
import gc
import importlib
import pkgutil

import openai  # noqa: F401
from pydantic import PydanticUserError

import tabilet.controller
from tabilet.controller.agent.tools import toolbox
from tabilet.receipts import journal
from tabilet.receipts.stored import Record

from . import crashing, no_engine  # noqa: F401

for found in pkgutil.walk_packages(tabilet.controller.__path__, "tabilet.controller."):
    if "anthropic" not in found.name:
        importlib.import_module(found.name)


def build(model):
    with contextlib.suppress(PydanticUserError):
        model.model_rebuild()
    for kind in model.__subclasses__():
        build(kind)


build(Record)
toolbox.schemas()
journal._events()
gc.freeze()
