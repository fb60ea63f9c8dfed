"""An issue, a pull request or a CI run, as a document for the planner."""

from ...sandbox.repository import Repository
from .forges import find_forge, item_at
from .users_git import UsersGit


def forge_document(source: str, repository: Repository) -> tuple[str, str] | None:
    """Its name and text, or None if no forge that Tabilet knows is behind the address."""
    if not (item := item_at(source)):
        return None
    users = UsersGit(repository)
    remotes = [users.run("remote", "get-url", "--", name) for name in users.remotes()]
    if not (forge := find_forge(item.repository, remotes)):
        return None
    if item.kind == "run":
        return item.address, forge.failed_jobs(item.number)
    return item.address, forge.discussion(item.number, is_pull=item.kind == "pull")
