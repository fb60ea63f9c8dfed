"""An issue, a pull request or a CI run, as a document for the planner."""

from ...sandbox.repository import Repository
from .forges import ITEM, find_forge
from .users_git import UsersGit, without_credentials


def forge_document(source: str, repository: Repository) -> tuple[str, str] | None:
    """Its name and text, or None if no forge that Tabilet knows is behind the address."""
    if not (item := ITEM.fullmatch(source.strip())):
        return None
    users = UsersGit(repository)
    remotes = [users.run("remote", "get-url", "--", name) for name in users.remotes()]
    if not (forge := find_forge(item[1], remotes)):
        return None
    kind, number = item[2], int(item[3])
    text = forge.failed_jobs(number) if kind == "actions/runs" else forge.discussion(number, is_pull=kind != "issues")
    return without_credentials(f"{item[1]}/{kind}/{number}"), text
