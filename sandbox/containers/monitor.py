"""The cleanup monitor: removes one controller's containers when its pipe closes.

It runs as a script under `python -I` and uses the standard library alone, so that nothing in a
user's project can be imported and it costs next to no time or memory.
"""

import contextlib
import http.client
import json
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

LABEL = "tabilet.owner"
ALL_STARTED = b"all started"
LATE_CREATE_SECONDS = 2.5
GIVE_UP_SECONDS = 30


def _ask(engine: str, method: str, path: str) -> Any:
    with contextlib.closing(http.client.HTTPConnection("engine")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(GIVE_UP_SECONDS)
        connection.sock.connect(engine)
        connection.request(method, path)
        response = connection.getresponse()
        if method == "GET" and response.status != 200:
            raise ConnectionError(response.reason)
        return json.load(response) if method == "GET" else None


def _delete(engine: str, path: str) -> None:
    with contextlib.suppress(OSError, http.client.HTTPException):  # the caller lists again
        _ask(engine, "DELETE", path)


def remove_owned(engine: str, doomed: Callable[[str], bool]) -> int:
    """Remove the containers and volumes whose owner `doomed` picks; return how many containers there were."""
    labelled = "filters=" + quote(json.dumps({"label": [LABEL]}))
    removals = [
        threading.Thread(target=_delete, args=(engine, f"/containers/{found['Id']}?force=1&v=1"))
        for found in _ask(engine, "GET", f"/containers/json?all=1&{labelled}")
        if doomed(found["Labels"][LABEL])
    ]
    for removal in removals:
        removal.start()
    for removal in removals:
        removal.join()
    for volume in _ask(engine, "GET", f"/volumes?{labelled}")["Volumes"] or []:
        if doomed(volume["Labels"][LABEL]):
            _delete(engine, f"/volumes/{volume['Name']}")
    return len(removals)


def watch(engine: str, owner: str) -> None:
    orderly = sys.stdin.buffer.read() == ALL_STARTED
    began = time.monotonic()
    while (waited := time.monotonic() - began) < GIVE_UP_SECONDS:
        try:
            if remove_owned(engine, owner.__eq__):
                time.sleep(0.01)
                continue
            # A killed controller may have left a create request that the engine has yet to finish.
            if orderly or waited > LATE_CREATE_SECONDS:
                return
        except (OSError, http.client.HTTPException):
            if orderly:
                return
        time.sleep(0.1)


if __name__ == "__main__":
    watch(*sys.argv[1:])
