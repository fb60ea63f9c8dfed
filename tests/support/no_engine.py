"""A stand-in for the engine, for tests of the controller's logic. It proves nothing about containers.

Commands run on this machine, in the working copy, so only harmless ones belong in such a test.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tabilet.controller.evidence.reports import HOOKS_MOUNT
from tabilet.errors import interrupted
from tabilet.sandbox.containers.container import KILLED, Result
from tabilet.sandbox.containers.engine import Engine, Image

from .project import IMAGE

ONLY_IMAGE = Image(f"sha256:{'5' * 64}", (), (), {}, ())


class Processes:
    """In place of a pool of containers."""

    def __init__(self, layout, cancel):
        assert not any((layout.shares, layout.caches, layout.terms.services, layout.pinned)), (
            "this test needs an engine"
        )
        self.layout = layout
        self.cancel = cancel
        self.places = {"/workspace": layout.tree, **layout.writable}
        if hooks := layout.readable.get(HOOKS_MOUNT):
            self.places[HOOKS_MOUNT] = own = layout.private / "hooks"
            for source in filter(Path.is_file, hooks.glob("**/*")):
                (copy := own / source.relative_to(hooks)).parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(self.translated(source.read_text()))

    def translated(self, text):
        return re.sub("|".join(self.places), lambda found: str(self.places[found[0]]), text)

    def run(self, argv, seconds, *, verified=False, cancel=None, written=()):
        variables = {"PATH": f"{sys.base_prefix}/bin:{os.defpath}", "PYTHONDONTWRITEBYTECODE": "1", "CI": "true"}
        began, cause = time.monotonic(), ""
        with tempfile.TemporaryFile() as output:
            process = psutil.Popen(
                # A container gets none of the terminal's signals either.
                ["/bin/sh", "-c", 'trap "" INT HUP TERM; exec "$@"', "sh", *map(self.translated, argv)],
                cwd=self.layout.tree,
                env=variables | self.layout.terms.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            while not cause and process.poll() is None:
                time.sleep(0.003)
                if self.cancel.is_set() or (cancel and cancel.is_set()):
                    end(process)
                    raise interrupted()
                if time.monotonic() - began > seconds:
                    end(process)
                    cause = f"timed out after {seconds:.0f} s"
            for report in (path for folder in self.layout.writable.values() for path in folder.iterdir()):
                report.write_bytes(report.read_bytes().replace(os.fsencode(self.layout.tree), b"/workspace"))
            output.seek(0)
            return Result(
                KILLED if cause else process.poll(), output.read(), time.monotonic() - began, cause, bool(cause)
            )

    def nothing(self, *_):
        pass

    wait_for_stop = service_log = close = nothing


def end(process):
    with contextlib.suppress(psutil.Error):
        for one in [*process.children(recursive=True), process]:
            one.kill()
    process.wait()


class NoEngine(Engine):
    """What `main` and `Controls` are handed."""

    def _connect(self):
        self.version, self.cpus, self.memory_bytes = "0", 2, 8 << 30

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.jobs.shutdown()
        self.after_exit.close()

    def find_image(self, name):
        return ONLY_IMAGE if name in (IMAGE, ONLY_IMAGE.id) else None

    def containers(self, image, layout, spare=0):
        return Processes(layout, self.cancel)

    def probe(self, containers):
        pass
