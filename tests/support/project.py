"""A throwaway Git project with a home of its own, driven through the installed command."""

import hashlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from . import crashing
from .forked import Forked
from .server import Model
from .story import FILES

TABILET = str(Path(sys.executable).with_name("tabilet"))
BASE_IMAGE = os.environ.get("TABILET_TEST_IMAGE", "tabilet-base:1")
# `set_up_image.py` builds it.
IMAGE = f"tabilet-test-set-up:{hashlib.sha256(BASE_IMAGE.encode()).hexdigest()[:8]}"
KEY = "test-key-0123456789"
WIRES = {
    "chat": {"LLM_PROVIDER": "openai", "LLM_OPENAI_API": "chat"},
    "responses": {"LLM_PROVIDER": "openai", "LLM_OPENAI_API": "responses"},
    "anthropic": {"LLM_PROVIDER": "anthropic"},
}


def docker(*args, **options):
    return subprocess.run(["docker", *args], capture_output=True, text=True, check=True, **options).stdout.strip()


def containers_of(pid):
    listed = docker("ps", "-a", "--filter", "label=tabilet.owner", "--format", '{{.ID}} {{.Label "tabilet.owner"}}')
    return [line.split()[0] for line in listed.splitlines() if line.split()[1].startswith(f"{pid}_")]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"not true within {seconds} s"
        time.sleep(0.02)


class Project:
    def __init__(self, folder, files=FILES, name="project", has_engine=True, forks=False):
        """A project with no engine always forks; one that does not runs the installed command."""
        self.has_engine = has_engine
        self.forks = forks or not has_engine
        self.root, self.home = folder / name, folder / "home"
        self.state_folder = self.home / ".local/state/tabilet"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LLM_MODEL": "scripted", "LLM_API_KEY": KEY}
        self.model, self.processes, self.program = None, [], [TABILET]
        for made in (self.root, self.home):
            made.mkdir(parents=True, exist_ok=True)
        self.git("init", "-qb", "main")
        for key, value in {"user.name": "Tester", "user.email": "tester@example.invalid", "gc.auto": "0"}.items():
            self.git("config", key, value)
        self.start_commit = self.commit(files, "Start") if files else ""

    def git(self, *args, check=True):
        done = subprocess.run(["git", *args], cwd=self.root, env=self.env, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files, subject="Mine"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", subject)
        return self.git("rev-parse", "HEAD")

    def text(self, name):
        return (self.root / name).read_bytes().decode()

    def subjects(self, branch="main"):
        return [s for s in self.git("log", "--reverse", "--format=%s", branch).splitlines() if s != "Start"]

    def recovery_refs(self):
        return self.git("for-each-ref", "--format=%(refname)", "refs/tabilet/recovery").split()

    def script(self, conversations):
        """Use the fake provider, which is quick. What the model was told is then in the journal."""
        (self.home / "script.json").write_text(json.dumps(conversations))
        self.env |= {"LLM_PROVIDER": "fake", "LLM_SCRIPT": str(self.home / "script.json")}

    def serve(self, conversations, wire="chat", delay=0.0):
        if self.model:
            self.model.close()
        self.model = Model(conversations, delay)
        self.env |= WIRES[wire] | {"LLM_API_BASE": f"{self.model.address}/v1"}
        return self.model

    def as_this_process(self):
        """For calls of the Python API."""
        return mock.patch.dict(os.environ, self.env, clear=True)

    def spawn(self, *args, typed="", crash=None):
        """`crash` is what `crashing.arm` takes."""
        answers, argv = self.home / f"typed-{len(self.processes)}", list(map(str, args))
        answers.write_text(typed)
        if not self.forks or self.program != [TABILET]:
            program = [sys.executable, "-P", crashing.__file__, *map(str, crash)] if crash else self.program
            with answers.open() as stdin:
                pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
                process = subprocess.Popen(
                    [*program, *argv], cwd=self.root, env=self.env, start_new_session=True, **pipes
                )
        else:
            process = Forked(argv, self.root, self.env, answers, self.has_engine, crash)
        self.processes.append(process)
        return process

    def run(self, *args, typed="", code=0, crash=None):
        process = self.spawn(*args, typed=typed, crash=crash)
        out, err = process.communicate(timeout=300)
        assert code in (None, process.returncode), (
            f"exit {process.returncode}, not {code}\n{out[-2000:]}\n{err[-3000:]}"
        )
        done = subprocess.CompletedProcess(args, process.returncode, out, err)
        done.said, done.pid = out + err, process.pid
        return done

    def chat_arguments(self, *args, operation="propose"):
        return ["chat", "--image", IMAGE, "--operation", operation, "--request", "Name numbers", *args]

    def chat(self, *args, operation="propose", typed="confirm\n", code=0):
        return self.run(*self.chat_arguments(*args, operation=operation), typed=typed, code=code)

    def recover(self, way, code=0):
        return self.run("recover", f"--{way}", typed="confirm\n", code=code)

    def status(self):
        return json.loads(self.run("status").stdout)

    def receipt_files(self):
        return sorted(
            self.state_folder.glob("receipts/*.json"), key=lambda path: json.loads(path.read_text())["approved_at"]
        )

    @property
    def receipt(self):
        return json.loads(self.receipt_files()[-1].read_text())

    @property
    def horizon(self):
        return self.state_folder / "horizons" / self.receipt["id"]

    def events(self, kind=None, key=None):
        lines = (self.horizon / "journal.jsonl").read_text().split("\n")[1:-1]
        return [e for e in map(json.loads, lines) if kind in (None, e["event"]) and key in (None, e["key"])]

    def results(self, key="row M01/one"):
        """Without news of checks in the background, which depends on timing."""
        return [event["text"].partition("\n\nMeanwhile the host")[0] for event in self.events("call_ended", key)]

    def brief(self, key):
        opened = self.events("opened", key)[0]
        return "\n".join((opened["shared"], opened["common"], opened["text"]))

    def checks(self, phase):
        return [event["run"] for event in self.events("check_ended") if event["run"] and event["run"]["phase"] == phase]

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()
        if list(self.state_folder.glob("views/*")):  # a kill has left files that pytest could not remove
            self.run("gc", code=None)
        if self.model:
            self.model.close()
