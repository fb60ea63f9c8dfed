"""`tabilet` in a process of its own, forked from one that has imported it: that is half of a launch."""

import functools
import multiprocessing.forkserver
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock


@functools.cache
def _server():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["support.preloaded"])
    # Before Python 3.13 the server is not told this process's search path.
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1]), PYTHONSAFEPATH="1"):
        multiprocessing.forkserver.ensure_running()
    return context


def _run(argv, folder, variables, streams, has_engine, crash):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY if number else os.O_RDONLY), number)
    sys.stdin, sys.argv = open(0, closefd=False), ["tabilet", *argv]  # noqa: SIM115 - as Python opens it
    from tabilet.controller.cli.main import main

    from . import crashing, no_engine

    if crash:
        crashing.arm(*crash)
    main(None if has_engine else no_engine.NoEngine)


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, argv, folder, variables, typed, has_engine, crash):
        self._outputs = [typed.with_suffix(".out"), typed.with_suffix(".err")]
        for path in self._outputs:
            path.write_text("")
        self._process = _server().Process(
            target=_run, args=(argv, folder, variables, [typed, *self._outputs], has_engine, crash)
        )
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self.communicate(timeout)
        return self.returncode

    def terminate(self):
        self._process.terminate()

    def kill(self):
        if self.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)

    def communicate(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("tabilet", timeout)
        return tuple(path.read_text() if path.exists() else "" for path in self._outputs)
