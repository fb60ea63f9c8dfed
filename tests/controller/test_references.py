"""Reference tools, against a real MCP server."""

import socket
import subprocess
import sys

import pytest

from support import survival
from support.project import eventually
from support.story import FINISH, call, deliver, story, turn
from tabilet.errors import Exit

pytestmark = pytest.mark.logic
SERVER = [sys.executable, survival.__file__.replace("survival", "reference_server")]


def look_up(word):
    return call("notes__look_up", word=word)


def test_named_tools_are_shown_capped_paged_and_not_asked_again(project):
    add = ["reference", "add", "notes", "--command", " ".join(SERVER), "--role", "row", "--max-calls", "3"]
    assert "look_up, retain" in project.run(*add, code=Exit.USAGE).stderr
    project.run(*add, "--tool", "look_up", "--retain", "retain")
    asks = turn(
        look_up("x" * 3000), look_up("crash"), look_up("long"), look_up("more"), call("notes__retain", content="x")
    )
    project.script(story([asks]))
    assert "Text leaves the sandbox for notes" in project.chat(code=Exit.PROVIDER_UNUSABLE).stdout
    project.script(story([asks, deliver("one"), FINISH]))
    project.run("resume")
    too_long, crashed, long, too_many, unnamed, *_ = project.results()
    assert ("at most 2000" in too_long, "failed" in crashed, "are used" in too_many, "no tool" in unnamed) == (
        True,
    ) * 4
    assert all(words in long for words in ("untrusted", "Key: None", "output id"))
    assert (project.home / "calls").read_text() == "look_up crash\nlook_up long\nretain Close M01: Still true.\n"


def test_a_server_over_http_serves_only_its_roles_and_only_while_it_is_saved(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    add = ["reference", "add", "notes", "--url", f"http://127.0.0.1:{port}/mcp", "--tool", "look_up", "--role", "row"]
    with subprocess.Popen([*SERVER, str(port)], env=project.env, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: not project.run(*add, code=None).returncode)
            model = project.serve(story([turn(look_up("one")), {"status": 401}]))
            project.chat(code=Exit.PROVIDER_HTTP)
            assert ["Say what a word" in model.asked(key)[0].raw.decode() for key in ("plan", "row M01/one")] == [
                False,
                True,
            ]
            project.run("reference", "remove", "notes")
            project.script(story([turn(look_up("two")), deliver("one"), FINISH]))
            project.run("resume")
        finally:
            server.terminate()
    assert (project.home / "calls").read_text() == "look_up one\n"
