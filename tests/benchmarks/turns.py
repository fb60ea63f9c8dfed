"""The installed `tabilet` beside mini-swe-agent, timed from the model's side: one reply's end to the next request.

python -m benchmarks.turns [PYTHON OF AN ENVIRONMENT WITH mini-swe-agent]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import cycle, islice, pairwise
from pathlib import Path

import psutil

from support.project import BASE_IMAGE, WIRES, Project, docker
from support.server import Model
from support.story import FINISH, call, deliver, shell, story, turn

COMMANDS = [
    "ls -la",
    "git log --oneline",
    "grep -rn VALUE --include=*.py .",
    "find tabilet -type f | sort",
    "sed -n 1,5p test_zero.py",
    "wc -c *.py",
]
RIVAL = """
import sys
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.docker import DockerEnvironment
from minisweagent.models.litellm_model import LitellmModel
base, image, folder = sys.argv[1:]
prompts = {name: text for name, text in get_config_from_spec("mini")["agent"].items() if name.endswith("_template")}
DefaultAgent(
    LitellmModel(model_name="openai/scripted", model_kwargs={"api_base": base, "api_key": "none"}, cost_tracking="ignore_errors"),
    DockerEnvironment(image=image, cwd="/project", run_args=["--rm", "--init", "--network=none", f"--volume={folder}:/project"]),
    **prompts,
).run("Look around")
"""


def gaps_ms(requests, count):
    return [(later.arrived - earlier.replied) * 1000 for earlier, later in pairwise(requests[: count + 1])]


def peak_megabytes(process):
    """The controller's and its monitor's, sampled until it ends."""
    peak, controller = 0, psutil.Process(process.pid)
    while process.poll() is None:
        try:
            family = [controller, *(child for child in controller.children() if "monitor" in " ".join(child.cmdline()))]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        except psutil.Error:
            pass
        time.sleep(0.05)
    return peak / 1e6


def tabilet(folder, commands, delay, wire="chat", watch_memory=False):
    project = Project(Path(tempfile.mkdtemp(dir=folder)))
    model = project.serve(story([*map(shell, commands), deliver("one"), FINISH]), wire, delay)
    began = time.perf_counter()
    process = project.spawn(
        *project.chat_arguments("--limit=max_turns_per_row=999", "--limit=max_provider_attempts=999"), typed="confirm\n"
    )
    memory = peak_megabytes(process) if watch_memory else None
    said = process.communicate()
    took = time.perf_counter() - began
    assert process.returncode == 0, said
    model.close()
    waits = len(model.seen) - 1  # the two lenses wait at the same time
    return gaps_ms(model.asked("row M01/one"), len(commands)), took - delay * waits, memory


def rival(python, folder, commands, delay):
    project = Project(Path(tempfile.mkdtemp(dir=folder)))
    steps = [*commands, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    model = Model({"*": [turn(call("bash", command=step)) for step in steps]}, delay)
    environment = project.env | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "1"}
    began = time.perf_counter()
    subprocess.run(
        [python, "-c", RIVAL, f"{model.address}/v1", BASE_IMAGE, project.root],
        env=environment,
        check=True,
        capture_output=True,
    )
    took = time.perf_counter() - began
    model.close()
    return gaps_ms(model.seen, len(commands)), took - delay * len(steps)


def docker_run_ms():
    began = time.perf_counter()
    docker(
        "run",
        "--rm",
        "--network=none",
        "--read-only",
        "--tmpfs=/tmp",
        "--cap-drop=ALL",
        "--memory=8g",
        BASE_IMAGE,
        "true",
    )
    return (time.perf_counter() - began) * 1000


def main(folder):
    thirty, median = list(islice(cycle(COMMANDS), 30)), statistics.median
    if sys.argv[1:]:
        python = sys.argv[1]
    else:
        python, uv = f"{folder}/rival/bin/python", Path(sys.executable).with_name("uv")
        subprocess.run([uv, "venv", "-q", f"{folder}/rival"], check=True)
        subprocess.run([uv, "pip", "install", "-q", "--python", python, "mini-swe-agent"], check=True)
    rival(python, folder, thirty[:1], 0)  # both start with compiled modules and a warm disk cache
    tabilet(folder, thirty[:1], 0)
    runs = defaultdict(list)
    for _ in range(3):  # in turns, so that a slow minute of the machine's hits all alike
        runs["mini-swe-agent"].append(rival(python, folder, thirty, 0.5))
        for wire in WIRES:
            runs[f"tabilet, {wire}"].append(tabilet(folder, thirty, 0.5, wire))
    for name, results in runs.items():
        turn_ms, overhead = median(gap for result in results for gap in result[0]), median(r[1] for r in results)
        print(f"{name}: median turn {turn_ms:.1f} ms, run less the model's time {overhead:.2f} s")
    gaps = tabilet(folder, list(islice(cycle(COMMANDS), 210)), 0.5)[0]
    print(f"around turn 10: {median(gaps[4:16]):.1f} ms; around turn 200: {median(gaps[194:206]):.1f} ms")
    print(f"no model delay: mean turn {statistics.mean(tabilet(folder, thirty, 0)[0]):.0f} ms", end="; ")
    print(f"docker run {median(docker_run_ms() for _ in range(9)):.0f} ms")
    for wire in WIRES:
        usual, flood = (
            tabilet(folder, commands, 0, wire, True)[2] for commands in (thirty, ["head -c 2G /dev/zero | tr '\\0' x"])
        )
        print(f"peak memory, {wire}: {usual:.0f} MB; while a command prints 2 GB: {flood:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
