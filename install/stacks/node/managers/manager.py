"""What must be known of a Node package manager."""

from dataclasses import dataclass, field, replace

from ...committed import Folder


@dataclass(frozen=True, kw_only=True)
class Manager:
    program: str
    # The npm package that holds it.
    package: str
    locks: tuple[str, ...]
    # Files that name it even beside npm's lock file.
    sure_signs: tuple[str, ...] = ()
    # The project's files that its install reads, and the user's that name private registries.
    project_files: tuple[str, ...] = ()
    user_files: tuple[str, ...] = ()

    # Installs, with a lock file and without.
    locked: str
    unlocked: str
    # The last try. It still follows a lock file as far as the manifest allows.
    lenient: str = ""
    add: str
    no_scripts: str = "--ignore-scripts"
    # Runs the tests of every member of a workspace.
    everywhere: str
    # The command that runs an installed package's program, and the word that runs a script of package.json.
    run_binary: str
    run_script: str = "run"

    # A shell line for the steps with a network, and variables for every command.
    settings: str = ""
    environment: dict[str, str] = field(default_factory=dict)

    def for_project(self, folder: Folder, version: str) -> "Manager":
        """`version` is the one that the project pins, if it does."""
        return (
            replace(self, package=f"{self.package.rpartition('@')[0] or self.program}@{version}") if version else self
        )
