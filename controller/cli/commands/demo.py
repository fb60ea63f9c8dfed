"""`tabilet demo`: a real horizon in real containers, with a scripted model."""

import json
import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ....install.sample_projects import create_project, load_sample, sample_image
from ...api.options import LaunchOptions, PlanOptions
from ...views.screen import Screen
from ..console import conclude
from .chat import plan_and_run


class _Unattended(Screen):
    def choose(self, prompt: str, words: Sequence[str], fix: str = "") -> str:
        self.show("\nThere is no terminal, so the demo confirms its own throwaway project.")
        return "confirm"


def demo(image: str | None, engine_socket: str | None) -> None:
    screen = Screen() if sys.stdin.isatty() else _Unattended()
    image, sample = sample_image(image, engine_socket, screen.note, may_pull=True), load_sample("demo")
    folder = Path(tempfile.mkdtemp(prefix="tabilet-demo-")).resolve()
    project = create_project(folder / "word-count", sample["files"])
    (folder / "script.json").write_text(json.dumps(sample["script"], indent=1))
    screen.show("This is `tabilet do` with a scripted model. The containers, checks and commits are real.", "bold")
    screen.show("Watch the first row: the model skips a test that it broke, and says that all tests pass.")
    screen.show(f"Project: {project}\nRequest: {sample['request']}")
    options = PlanOptions(request=sample["request"], operation="do", image=image)
    launch = LaunchOptions(provider="fake", script=str(folder / "script.json"), engine_socket=engine_socket)
    if outcome := plan_and_run(project, options, launch, screen):
        conclude(screen, outcome, launch)
        where = shlex.quote(str(project))
        screen.show(f"Also: git -C {where} log --stat\n      tabilet log {where}", wrap=False)
