"""The whole loop against a real Gitea on loopback. It needs `gitea` on PATH."""

import json
import shlex
import socket
import subprocess

import httpx2
import pytest

from support.project import IMAGE, eventually
from support.story import story_of_do
from tabilet.errors import Exit

pytestmark = pytest.mark.toolchains
SETTINGS = """I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


def answers(address):
    try:
        return httpx2.get(address).is_success
    except httpx2.HTTPError:
        return False


@pytest.fixture
def gitea(project, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "app.ini").write_text(SETTINGS.format(port=port))
    command, site = ["gitea", "-w", tmp_path / "gitea", "-c", tmp_path / "app.ini"], f"http://127.0.0.1:{port}"
    environment = project.env | {"USER": "root", "GITEA_I_AM_BEING_UNSAFE_RUNNING_AS_ROOT": "true"}

    def manage(words):
        return subprocess.run(
            command + words.split(), env=environment, capture_output=True, text=True, check=True
        ).stdout

    manage("migrate")
    manage(
        "admin user create --username team --password long-enough-1 --email team@example.invalid --must-change-password=false"
    )
    token = manage("admin user generate-access-token --username team --scopes all --raw").split()[-1]
    with subprocess.Popen([*command, "web"], env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: answers(f"{site}/api/v1/version"), 60)
            with httpx2.Client(
                base_url=f"{site}/api/v1", headers={"Authorization": f"token {token}"}, timeout=60
            ) as api:
                api.post(
                    "/user/repos", json={"name": "app", "private": True, "default_branch": "main"}
                ).raise_for_status()
                project.git("remote", "add", "origin", f"{site.replace('://', f'://team:{token}@')}/team/app.git")
                project.git("push", "-q", "origin", "main")
                project.env["GITEA_TOKEN"] = token
                yield api
        finally:
            server.terminate()


def do(project, item, *words):
    project.script(story_of_do(item, f"Name {item}"))
    project.run("do", *words, "--image", IMAGE, typed="confirm\n")
    return json.loads(project.run("deliver", "--pr", "--signoff", "--json", typed="confirm\n").stdout.splitlines()[-1])


def test_from_an_issues_address_to_a_merge(project, gitea):
    def report(commit, state):
        status = {"context": "lint", "state": state, "description": "A comment is missing."}
        gitea.post(f"/repos/team/app/statuses/{commit}", json=status).raise_for_status()

    issue = gitea.post("/repos/team/app/issues", json={"title": "One is missing", "body": "Please name it."}).json()
    first = do(project, "one", issue["html_url"])
    assert "Please name it." in project.brief("row M01/one")
    project.run("ci", code=Exit.SETUP)
    report(first["commit"], "failure")
    repair = json.loads(project.run("ci", "--json", code=Exit.GATES).stdout)["next"]
    second = do(project, "two", *shlex.split(repair)[2:5])
    assert ("A comment is missing." in project.brief("row M01/two"), second["pull_request"]) == (
        True,
        first["pull_request"],
    )
    report(second["commit"], "pending")
    report(second["commit"], "success")
    eventually(lambda: json.loads(project.run("ci", "--json").stdout)["pull_request"] == "open")
    project.run("ci", "--recover", "A comment was missing")
    project.run("deliver", "--merge", typed="confirm\n")
    assert gitea.get("/repos/team/app/contents/two.py").is_success
    eventually(lambda: gitea.get("/repos/team/app/issues/1").json()["state"] == "closed")
