"""What must be known of a Python package manager."""

from collections.abc import Callable
from dataclasses import dataclass

from ..needs import Needs


@dataclass(frozen=True, kw_only=True)
class Manager:
    name: str
    lock: str
    # Whether a project with no lock file uses it all the same.
    is_declared: Callable[[Needs], bool] = lambda _: False
    # The command that installs the dependencies, but not the project, into the active virtual environment.
    install: Callable[[Needs], str]
    add: str
    # The flags of `add` that put a package where the project keeps what its tests need.
    for_development: Callable[[Needs], str] = lambda _: " --dev"
    # The project's other files that its install reads, and the user's that name private indexes.
    project_files: tuple[str, ...] = ()
    user_files: tuple[str, ...] = ()
