"""Git as the user has it, with their credential helper and signing agent, and without hooks."""

import re
import tempfile
from collections.abc import Sequence

from ...errors import bad_usage, not_ready
from ...receipts.debug_log import without_credentials
from ...sandbox.git.gateway import INERT, GitFailed
from ...sandbox.git.repository import Repository

SECONDS = 600


class UsersGit:
    """It never reads or writes the work tree, so nothing of a model's can make it launch a program."""

    def __init__(self, repository: Repository) -> None:
        import git  # it starts Git as it is imported

        self.repository = repository
        self._git = git.Git(repository.root)
        hooks = {key: value for key, value in repository.git.settings.items() if key.startswith("hook.")}
        settings = {name: INERT[name] for name in ("core.hooksPath", "core.fsmonitor", "gc.auto", "maintenance.auto")}
        settings |= hooks
        self._start = [
            "git",
            f"--git-dir={repository.git_dir}",
            *(part for name, value in settings.items() for part in ("-c", f"{name}={value}")),
        ]

    def attempt(self, *args: str, stdin: bytes = b"", **variables: str) -> tuple[int, str, str]:
        with tempfile.TemporaryFile() as given:
            given.write(stdin)
            given.seek(0)
            status, output, errors = self._git.execute(
                [*self._start, *args],
                istream=given,
                with_extended_output=True,
                with_exceptions=False,
                kill_after_timeout=SECONDS,
                env=variables,
            )
        return status, output, without_credentials(errors)

    def run(self, *args: str, stdin: bytes = b"", **variables: str) -> str:
        status, output, errors = self.attempt(*args, stdin=stdin, **variables)
        if status:
            raise GitFailed(args[0], errors)
        return output

    def setting_is_on(self, name: str) -> bool:
        return self.attempt("config", "--type=bool", name)[1] == "true"

    def remotes(self) -> list[str]:
        return self.run("remote").split()

    def address(self, remote: str) -> str:
        """Where a push goes. It may hold a credential."""
        if remote not in self.remotes():
            fix = f"Choose one of: {', '.join(self.remotes())}." if self.remotes() else "Add one with `git remote add`."
            raise bad_usage(f"There is no remote {remote!r}.", fix)
        addresses = self.run("remote", "get-url", "--push", "--all", "--", remote).splitlines()
        if len(addresses) > 1:
            raise bad_usage(f"{remote} pushes to several addresses.", "Add a remote for the one that you mean.")
        return addresses[0]

    def remote_refs(self, remote: str, *patterns: str) -> dict[str, str]:
        """Each ref's commit. For "HEAD", the name of the default branch's ref."""
        found: dict[str, str] = {}
        for line in self.run("ls-remote", "--symref", "--", self.address(remote), *patterns).splitlines():
            value, _, name = line.partition("\t")
            found.setdefault(name, value.removeprefix("ref: "))
        return found

    def fetch(self, remote: str, refs: Sequence[str]) -> None:
        """Only objects arrive. No ref of the user's moves."""
        quiet = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
        self.run("fetch", *quiet, "--", self.address(remote), *refs)

    def push(self, remote: str, commits: dict[str, str]) -> bool:
        """All of these refs or none, and never by force. False if that is no fast-forward."""
        alone = ("--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        wanted = [f"{commit}:{ref}" for ref, commit in commits.items()]
        atomic = ["--atomic"] if len(wanted) > 1 else []
        status, output, errors = self.attempt("push", *alone, *atomic, "--", remote, *wanted)
        if status and not re.search(
            r"\[rejected\]|failed to update ref|cannot lock ref|reference already exists", output + errors
        ):
            raise not_ready(f"The push failed: {without_credentials(output)}\n{errors}", "Fix that, and run it again.")
        return not status

    def commit(self, tree: str, parents: Sequence[str], message: bytes, **identity: str) -> str:
        """Signed, if the user signs their commits."""
        signing = "-S" if self.setting_is_on("commit.gpgsign") else "--no-gpg-sign"
        parent_flags = [f"-p{parent}" for parent in parents]
        return self.run("commit-tree", signing, *parent_flags, tree, stdin=message, **identity)
