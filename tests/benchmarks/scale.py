"""The other things that users wait for, small and large.

python -m benchmarks.scale
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from support.project import BASE_IMAGE, TABILET, Project
from support.story import (
    BANK,
    FILES,
    FINISH,
    INDEX,
    TABLE,
    call,
    deliver,
    milestone_section,
    propose,
    row,
    shell,
    story,
    turn,
)
from tabilet.errors import Exit

LOOKS = {
    "search": call("search", pattern=r"def handle_\d*77\b"),
    "list_files": call("list_files"),
    "outline": call("outline", path="src/p0/m0.py"),
    "find_symbol": call("find_symbol", name="handle_77"),
}


def timed(project, *argv, repeats=7):
    """The median time in milliseconds."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        subprocess.run(argv, cwd=project.root, env=project.env, check=True, capture_output=True)
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


def start_up(folder):
    project = Project(folder)
    project.script(story())
    project.chat()
    print(f"import openai {timed(project, sys.executable, '-c', 'import openai'):.0f} ms", end="; ")
    for command in (["--help"], ["status"], ["doctor", "--image", BASE_IMAGE]):
        print(f"{command[0]} {timed(project, TABILET, *command):.0f} ms", end="; ")
    print()
    receipt = project.receipt
    for count in (100, 1000):
        names = [f"M{number:02}" for number in range(1, count + 1)]
        rows = "".join(
            f"| T{n} | `[{'+ '[n > 3]}]` | Step {n} of the work. depends on: T{n - 1} |\n" for n in range(1, 9)
        )
        project.write({f"{BANK}/status-{name}.md": f"# {name}\n\n{TABLE}| T0 | `[+]` | |\n{rows}" for name in names})
        project.write(
            {
                INDEX: "".join(
                    milestone_section(name, f"\nDepends on: {before}\n")
                    for before, name in zip(["none", *names], names, strict=False)
                )
            }
        )
        while len(list(project.state_folder.glob("receipts/*"))) < count:
            (project.state_folder / f"receipts/{(new := str(uuid.uuid4()))}.json").write_text(
                json.dumps(receipt | {"id": new})
            )
        measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], stdout=-3); print(r.getrusage(-1).ru_maxrss)"
        memory = int(
            subprocess.check_output([sys.executable, "-c", measure, TABILET, "status", project.root], env=project.env)
        )
        print(
            f"status, {count} milestones and receipts: {timed(project, TABILET, 'status'):.0f} ms, {memory / 1000:.0f} MB"
        )


def repository(folder, count):
    sources = {
        f"src/p{n // 100}/m{n % 100}.py": f"def handle_{n}(x):\n    return handle_{n // 2}(x) + {n}\n" * 3
        for n in range(count)
    }
    project = Project(folder, FILES | sources)
    looks = [turn(look) for look in LOOKS.values()]
    plan = propose(
        "one",
        "two",
        row("three", tests=["test_three.py"]),
        row("four", tests=["test_four.py"]),
        checks=[
            {"name": "unit", "argv": ["sh", "-c", 'for test in test_*.py; do [ -f "${test#test_}" ] || exit 1; done']}
        ],
    )
    # A model takes seconds over a row, and the host uses them.
    project.serve(
        story([*looks, deliver("one"), FINISH], plan, others={"row M01/four": [deliver("four"), FINISH]}), delay=2
    )
    project.git("gc", "-q")
    time.sleep(1)
    project.git("status")  # so that Git's own index is fresh
    began = time.time()
    project.chat()
    events = project.events()
    print(
        f"{count} files: git status {timed(project, 'git', 'status'):.0f} ms; launch to the first row {project.events('opened')[0]['at'] - began - 2:.2f} s"
    )
    for started, ended in zip(project.events("call_started"), project.events("call_ended"), strict=True):
        if started["tool"] in LOOKS:
            print(f"  {started['tool']} {(ended['at'] - started['at']) * 1000:.0f} ms")
    finishes = [event for event in events if event.get("tool") == "finish"]
    for finish, commit in zip(finishes, project.events("committed")[1:], strict=False):
        checks = sum(run["seconds"] for run in commit["commit"]["checks"])
        print(
            f"  gates, commit and landing of {commit['commit']['item']}: {(commit['at'] - finish['at'] - checks) * 1000:.0f} ms"
        )


def long_journal(folder, turns):
    project = Project(folder)
    looks = [turn(call("search", pattern=f"VALUE|{n}"), text="Looking. " * 100) for n in range(turns)]
    model = project.serve(story([*looks, [{"status": 401}, shell("true")], deliver("one"), FINISH]))
    project.env["MAX_HISTORY_CHARS"] = "9000000"
    project.chat("--limit=max_turns_per_row=9999", "--limit=max_provider_attempts=9999", code=Exit.PROVIDER_HTTP)
    began, before = time.perf_counter(), len(model.seen)
    project.run("resume")
    print(f"{turns} turns: resume to its first request {(model.seen[before].arrived - began) * 1000:.0f} ms", end="; ")
    print(
        f"report {timed(project, TABILET, 'report', repeats=3):.0f} ms; log {timed(project, TABILET, 'log', repeats=3):.0f} ms"
    )
    project.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        start_up(Path(scratch, "start"))
        for size in (5_000, 50_000):
            repository(Path(scratch, f"files-{size}"), size)
        for size in (100, 1000):
            long_journal(Path(scratch, f"turns-{size}"), size)
