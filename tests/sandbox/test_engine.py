import hashlib
import json
import os
import subprocess
import sys

import pytest

from tabilet.errors import Stop
from tabilet.sandbox.containers.engine import find_socket
from tabilet.sandbox.containers.owner import is_dead, new_owner


@pytest.mark.parametrize("variable", ["DOCKER_HOST", "DOCKER_CONTEXT"])
def test_an_override_variable_is_refused_unless_a_socket_is_named(at_home, monkeypatch, variable):
    monkeypatch.setenv(variable, "elsewhere")
    with pytest.raises(Stop) as stopped:
        find_socket(None)
    assert (stopped.value.code, "--engine-socket" in stopped.value.fix) == (17, True)
    assert find_socket(f"unix://{at_home.home}/own.sock") == at_home.home / "own.sock"


def test_only_a_local_context_is_followed(at_home):
    meta = at_home.home / ".docker/contexts/meta" / hashlib.sha256(b"mine").hexdigest() / "meta.json"
    meta.parent.mkdir(parents=True)
    (at_home.home / ".docker/config.json").write_text('{"currentContext": "mine"}')
    with pytest.raises(Stop, match="cannot be read"):
        find_socket(None)
    meta.write_text(json.dumps({"Endpoints": {"docker": {"Host": "ssh://remote.invalid"}}}))
    with pytest.raises(Stop, match="remote engine"):
        find_socket(None)
    meta.write_text(json.dumps({"Endpoints": {"docker": {"Host": f"unix://{at_home.home}/own.sock"}}}))
    assert find_socket(None) == at_home.home / "own.sock"


def test_an_owner_is_dead_only_when_that_is_certain():
    pid, started, namespace, _ = new_owner().split("_")
    ended = subprocess.check_output(
        [sys.executable, "-Ic", "from tabilet.sandbox.containers.owner import *; print(new_owner())"], text=True
    )
    assert (pid, is_dead(new_owner()), is_dead(ended)) == (str(os.getpid()), False, True)
    assert is_dead(f"{pid}:{float(started) - 5}:{namespace}"), "a reused PID is not the owner"
    assert not is_dead(f"{ended.rsplit('_', 2)[0]}_1"), "another PID namespace cannot be judged"
    assert not is_dead("made by another tool")
