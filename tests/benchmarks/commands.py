"""A horizon's commands, from the command line and through the API, in a small project and in large ones.

python -m benchmarks.commands [NAME OF A SIZE...]
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from support.project import BASE_IMAGE, Project, docker
from support.story import FINISH, call, put, story, turn
from support.toolchains import image_with
from tabilet.controller import api
from tabilet.controller.operations.options import PlanOptions
from tabilet.images.recipe import tag_for

# An install script that fills node_modules with files of 20 kB.
FILL = """const fs = require('fs');
for (let n = 0; n < COUNT; n++) {
  const folder = `${process.env.INIT_CWD}/node_modules/p${n % 1000}`;
  fs.mkdirSync(folder, {recursive: true});
  fs.writeFileSync(`${folder}/${n}.js`, require('crypto').randomBytes(20000));
}"""


def with_files(project, count):
    project.commit({f"src/p{n // 100}/m{n % 100}.py": f"VALUE = {n}\n" for n in range(count)})


def with_commits(project, count):
    history = "".join(
        f"commit refs/heads/main\ncommitter T <t@example.invalid> {n} +0000\ndata 1\nx\n{'' if n else 'from HEAD^0' + chr(10)}"
        f"M 644 inline count\ndata {len(str(n))}\n{n}\n"
        for n in range(count)
    )
    subprocess.run(["git", "fast-import", "--quiet"], input=history.encode(), cwd=project.root, check=True)
    project.git("reset", "-q", "--hard")


def with_node_modules(project, megabytes):
    package = {"engines": {"node": "18"}, "scripts": {"test": "true"}, "dependencies": {"bulk": "file:bulk"}}
    bulk = {"name": "bulk", "version": "1.0.0", "scripts": {"postinstall": "node fill.js"}}
    files = {"package.json": json.dumps(package), "bulk/package.json": json.dumps(bulk)}
    project.commit(files | {"bulk/fill.js": FILL.replace("COUNT", str(megabytes * 50))})


# How each project is grown, and how many rows its horizon has.
SIZES = {
    "small": (lambda _: None, 1),
    "5,000 files": (lambda project: with_files(project, 5_000), 1),
    "50,000 files": (lambda project: with_files(project, 50_000), 1),
    "100,000 commits": (lambda project: with_commits(project, 100_000), 1),
    "100 MB of node_modules": (lambda project: with_node_modules(project, 100), 1),
    "1 GB of node_modules": (lambda project: with_node_modules(project, 1000), 1),
    "50 rows": (lambda _: None, 50),
    "500 rows": (lambda _: None, 500),
}


def script(rows, *, last_row_ends):
    planned = [
        {"item": f"T{n}", "task": f"Write {n}.", "paths": [f"{n}.txt"], "commit": f"Add {n}"} for n in range(rows)
    ]
    milestone = {"id": "M01", "title": "Files", "acceptance": "They are there.", "rows": planned}
    work = {f"row M01/T{n}": [turn(put(f"{n}.txt", "text\n")), FINISH] for n in range(rows)}
    if not last_row_ends:
        work[f"row M01/T{rows - 1}"].pop()
    return story(plan=turn(call("propose", title="Files", milestones=[milestone])), others=work)


def by_command_line(project, limits, moved):
    def command(*words, code=0):
        return lambda: project.run(*words, typed="confirm\n", code=code)

    return {
        "do": command("do", "Write", *(f"--limit={name}={value}" for name, value in limits.items()), code=22),
        "tell": command("tell", "Hello"),
        "status": command("status"),
        "export": command("export", "--out", moved),
        "import": command("import", "--from", moved),
        "resume": command("resume"),
        "report": command("report"),
        "deliver": command("deliver"),
        "undo": command("undo"),
    }


def by_api(project, limits, moved):
    root = project.root

    def do():
        proposed = api.plan(root, PlanOptions(request="Write", operation="do", limits=limits))
        assert api.run(root, proposed, proposed.digest).exit == 22

    def take_over():
        with api.open_export(root, moved) as arrival:
            arrival.accept()

    def resume():
        assert api.resume(root).state == "completed"

    return {
        "do": do,
        "tell": lambda: api.tell(root, "Hello"),
        "status": lambda: api.status(root),
        "export": lambda: api.export_horizon(root, moved),
        "import": take_over,
        "resume": resume,
        "deliver": lambda: api.deliver(api.plan_delivery(root, api.DeliveryOptions())),
        "undo": lambda: api.undo(api.plan_undo(root)),
    }


def seconds(step):
    began = time.monotonic()
    step()
    return f"{time.monotonic() - began:.2f}"


def one_horizon(project, rows, interface):
    """It stops in its last row, moves, and goes on."""
    limits = dict.fromkeys(("max_rows", "max_commits", "max_provider_attempts"), 9999)
    project.script(script(rows, last_row_ends=False))
    times = {}
    with mock.patch.dict(os.environ, project.env, clear=True):
        for name, step in interface(project, limits, project.home / interface.__name__).items():
            if name == "import":
                project.receipt_files()[-1].unlink()
                project.script(script(rows, last_row_ends=True))
            times[name] = seconds(step)
    return times


def measure(folder, name):
    grow, rows = SIZES[name]
    project = Project(folder)
    grow(project)
    project.git("gc", "-q")
    project.git("clone", "-q", "--bare", ".", folder / "remote")
    project.git("remote", "add", "origin", folder / "remote")
    installs = "node_modules" in name
    image = ["--stack=node", "--network=host", "--base", image_with("scripts")] if installs else ["--image", BASE_IMAGE]
    try:
        print(f"{name}: setup", seconds(lambda: project.run("setup", *image, "--check", "test=true", "--yes")))
        for interface in (by_command_line, by_api):
            times = one_horizon(project, rows, interface)
            print(f"  {interface.__name__}:", ", ".join(f"{step} {took}" for step, took in times.items()))
        print(f"  peak memory so far: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000} MB", flush=True)
    finally:
        with contextlib.suppress(subprocess.CalledProcessError):
            docker("rmi", tag_for(project.root))


if __name__ == "__main__":
    for size in sys.argv[1:] or SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), size)
