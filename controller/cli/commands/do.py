"""`tabilet do`."""

from dataclasses import replace
from pathlib import Path

from ....receipts.settings import load_settings
from ...api.options import LaunchOptions, PlanOptions
from ...views.screen import Screen
from .chat import chat
from .repair import setup_with_repairs
from .setup import SetupChoices


def do(
    project: Path, request: str, options: PlanOptions, launch: LaunchOptions, screen: Screen, approve: str | None
) -> None:
    if not (options.image or load_settings(project).image or approve):
        screen.show("This project is not set up yet. That takes one confirmation, and the plan another.")
        choices = SetupChoices(models={"provider": launch.provider, "model": launch.model, "api_base": launch.api_base})
        if not setup_with_repairs(project, choices, launch.engine_socket, screen, approved=False):
            return
    chat(project, replace(options, request=request, operation="do"), launch, screen, approve)
