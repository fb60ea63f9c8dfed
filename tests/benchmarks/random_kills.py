"""Kills the crash matrix's horizon at random moments, and brings it to its end each time.

python -m benchmarks.random_kills [KILLS [SEED]]
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from support import survival
from support.project import Project
from tabilet.errors import Exit


def started(folder):
    project = Project(Path(tempfile.mkdtemp(dir=folder)))
    project.script(survival.SCRIPT)
    survival.in_a_worktree_with_a_service(project)
    project.git("clone", "-q", "--bare", ".", "../remote")
    project.git("remote", "add", "origin", project.root.with_name("remote"))
    return project


def deliver_under_kills(project, chance, counts):
    while True:
        process = project.spawn("deliver", "--signoff", "--branch", "topic", typed="confirm\n")
        try:
            said = process.communicate(timeout=chance.uniform(0.3, 1.5))
            break
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
            counts.update(["kills", "kills of deliver"])
    assert process.returncode == 0, said
    assert project.git("-C", "../remote", "log", "--format=%T %s", "topic") == project.git("log", "--format=%T %s")


def main(folder, kills=200, seed=1):
    reference, began = started(folder), time.monotonic()
    reference.chat(code=Exit.SETUP)
    longest, chance, counts = time.monotonic() - began, random.Random(seed), Counter()
    survival.bring_to_the_end(reference)
    while counts["kills"] < kills:
        project = started(folder)
        # The commands that recover are killed too, so one horizon may take several kills.
        while not project.receipt_files() or project.receipt["state"] != "completed":
            command, typed = (
                survival.next_command(project) if project.receipt_files() else (project.chat_arguments(), "confirm\n")
            )
            process = project.spawn(*command, typed=typed)
            try:
                said = process.communicate(timeout=chance.uniform(0.2, longest) if counts["kills"] < kills else 300)
                assert process.returncode in (0, 17, 25), said
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.communicate()
                counts.update(["kills", f"kills of {command[0]}"])
            assert len(project.processes) < 60, said
        survival.assert_survived(project, survival.final_tree(reference))
        deliver_under_kills(project, chance, counts)
        counts["horizons completed"] += 1
    print(dict(counts))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, *map(int, sys.argv[1:]))
