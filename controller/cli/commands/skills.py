"""`tabilet skills install` and `verify`."""

from pathlib import Path

from ....install.bundles import default_folder, install_bundles, verify_bundles, verify_installed
from ...views.screen import Screen


def install(folder: Path | None) -> None:
    folder = folder or default_folder()
    Screen().show(f"Installed {', '.join(install_bundles(folder))} in {folder}.")


def verify(folder: Path | None) -> None:
    screen = Screen()
    screen.show(f"The package's {len(verify_bundles())} skill files match their manifest.")
    if folder or default_folder().exists():
        verify_installed(folder or default_folder())
        screen.show(f"So do the copies in {folder or default_folder()}.")
