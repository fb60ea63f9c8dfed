"""`tabilet demo`: a real horizon in real containers, with a scripted model."""

import json
import os
import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ...install.sample_projects import create_project, load_sample, sample_image
from ..cli.options import LaunchFlags, PlanFlags
from ..views.screen import Screen
from .chat import plan_and_run
from .launch import conclude


class _Unattended(Screen):
    def choose(self, prompt: str, words: Sequence[str], mend: str = "") -> str:
        self.show("\nThere is no terminal, so the demo confirms its own throwaway project.")
        return "confirm"


def demo(image: str | None, engine_socket: str | None) -> None:
    screen = Screen() if sys.stdin.isatty() else _Unattended()
    image, sample = sample_image(image, engine_socket, screen.note, may_pull=True), load_sample("demo")
    folder = Path(tempfile.mkdtemp(prefix="tabilet-demo-")).resolve()
    project = create_project(folder / "word-count", sample["files"])
    (folder / "script.json").write_text(json.dumps(sample["script"], indent=1))
    os.environ["LLM_SCRIPT"] = str(folder / "script.json")
    screen.show("The model in this demo is scripted. The containers, checks and commits are real.", "bold")
    screen.show(f"Project: {project}\nRequest: {sample['request']}")
    planning = PlanFlags(request=sample["request"], operation="propose", image=image)
    if receipt := plan_and_run(project, planning, LaunchFlags(provider="fake", engine_socket=engine_socket), screen):
        conclude(screen, receipt)
        where = shlex.quote(str(project))
        screen.show(f"Also: git -C {where} log --stat\n      tabilet log {where}", wrap=False)
