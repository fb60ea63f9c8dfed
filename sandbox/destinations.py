"""The two places where a horizon's commits can go."""

from dataclasses import dataclass

from . import landing
from .git import Git
from .repository import Repository


@dataclass(frozen=True)
class Branch:
    """The user's own branch, and their checkout with it."""

    repository: Repository
    name: str

    def tip(self) -> str:
        return self.repository.tip(self.name)

    def has_landed(self, commit: str) -> bool:
        return self.repository.git.is_ancestor(commit, self.tip())

    def land(self, source: Git, old: str, new: str) -> None:
        landing.land(self.repository, source, self.name, old, new)

    def clear_interrupted(self, source: Git, old: str, new: str) -> None:
        landing.finish_interrupted(self.repository, source, self.name, old, new)


@dataclass(frozen=True)
class PrivateRef:
    """A ref under refs/tabilet/, which starts at `base`. No branch or file of the user's changes."""

    repository: Repository
    ref: str
    base: str

    def tip(self) -> str:
        return self.repository.git.resolve(self.ref) or self.base

    def has_landed(self, commit: str) -> bool:
        return self.repository.git.is_ancestor(commit, self.tip())

    def land(self, source: Git, old: str, new: str) -> None:
        if self.tip() != old:
            raise landing.branch_moved(self.ref)
        landing.keep_under_ref(self.repository, source, new, old, self.ref)

    def clear_interrupted(self, source: Git, old: str, new: str) -> None:
        for lock in self.repository.lock_files(self.ref):
            if lock.name == f"{self.ref.rpartition('/')[2]}.lock":  # the others may be the user's
                lock.unlink(missing_ok=True)
