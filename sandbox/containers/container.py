"""One container's life: started empty, given one command, stopped, removed."""

import contextlib
import logging
import os
import secrets
import select
import shlex
import shutil
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker.errors

from ...errors import interrupted, not_ready
from .engine import Engine
from .spec import FILE_BYTES

HEAD_BYTES = 12 << 20
TAIL_BYTES = 4 << 20
FRAME_HEADER = 8
FLOOR_BYTES = 512 << 20
RESERVE_BYTES = 2 << 20
OUTPUT_BYTES = 256 << 20
POLL_SECONDS = 0.05
KILLED, FILE_TOO_LARGE = 137, 153
log = logging.getLogger(__name__)


class Capture:
    """Unpacks the engine's frames, keeps the head and tail, and spots PID 1's report."""

    def __init__(self, token: bytes) -> None:
        self.size = 0
        self.reported: int | None = None
        self._token = token
        self._undecoded = b""
        self._kept = bytearray()

    def feed(self, data: bytes) -> None:
        data, start, before = self._undecoded + data, 0, len(self._kept)
        while len(data) - start >= FRAME_HEADER:
            end = start + FRAME_HEADER + int.from_bytes(data[start + 4 : start + FRAME_HEADER])
            if end > len(data):
                break
            self._kept += data[start + FRAME_HEADER : end]
            start = end
        self._undecoded = data[start:]
        self.size += len(self._kept) - before
        self._take_report(max(0, before - len(self._token) - 3))
        if len(self._kept) > HEAD_BYTES + 2 * TAIL_BYTES:
            del self._kept[HEAD_BYTES:-TAIL_BYTES]

    def _take_report(self, search_from: int) -> None:
        at = self._kept.find(self._token, search_from)
        digits = self._kept[at + len(self._token) :][:3] if at >= 0 else b""
        if len(digits) == 3 and digits.isdigit():
            self.reported = int(digits)
            self.size -= len(self._kept) - at
            del self._kept[at:]

    def output(self) -> bytes:
        if self.size == len(self._kept):
            return bytes(self._kept)
        gap = f"\n[{self.size - len(self._kept):,} bytes were not kept]\n".encode()
        return b"".join((self._kept[:HEAD_BYTES], gap, self._kept[HEAD_BYTES:]))


class DiskGuard:
    """A bind mount has no quota, so watch free space, and hold a reserve for a writer too fast to catch."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._reserve = folder / "reserve"
        self._floor = FLOOR_BYTES

    def arm(self) -> None:
        free = shutil.disk_usage(self._folder).free
        # On a disk that is low already, a command must still be able to run and delete things.
        self._floor = min(FLOOR_BYTES, free // 2)
        if free > 4 * RESERVE_BYTES and not self._reserve.exists():
            with contextlib.suppress(OSError):
                self._reserve.touch(mode=0o600)
                self._reserve.write_bytes(bytes(RESERVE_BYTES))

    def breached(self) -> bool:
        return shutil.disk_usage(self._folder).free < self._floor

    def release_reserve(self) -> None:
        self._reserve.unlink(missing_ok=True)


@dataclass(frozen=True)
class Result:
    """A non-zero status is a result. `cause` says why a command was cut short or what limit it met."""

    status: int
    output: bytes
    seconds: float
    cause: str = ""
    cut_short: bool = False


def _command_line(argv: Sequence[str]) -> bytes:
    # The container reads one line, so a line break travels as a reference to its `nl` variable.
    return os.fsencode(shlex.join(argv).replace("\n", "'\"$nl\"'") + "\n")


def _limit_met(status: int, tail: bytes, limits: dict[str, Any]) -> str:
    if status == KILLED:  # not every engine says when it was for memory
        return f"it was killed, perhaps at the memory limit of {limits['Memory'] >> 30} GiB"
    if status == FILE_TOO_LARGE or b"File size limit exceeded" in tail or b"File too large" in tail:
        return f"a file reached the size limit of {FILE_BYTES >> 30} GiB"
    if any(sign in tail for sign in (b"Cannot fork", b"can't fork", b"Resource temporarily unavailable")):
        return f"it may have reached the limit of {limits['PidsLimit']} processes and threads"
    return ""


class Container:
    def __init__(self, engine: Engine, spec: dict[str, Any]) -> None:
        self._engine = engine
        self._limits = spec["HostConfig"]
        self._status: int | None = None
        with engine.answering():
            created = engine.api.create_container_from_config(spec)
            self.id: str = created["Id"]
            _refuse_dropped_limits(created.get("Warnings") or [])
            attached = engine.api.attach_socket(self.id, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
            self._socket = socket.socket(fileno=os.dup(attached.fileno()))
            # The SDK ties its response and socket in a cycle, which would stay open until a collection.
            attached._response.close()
            self._socket.settimeout(30)
            engine.api.start(self.id)

    @property
    def waiting(self) -> bool:
        """An unused container is silent, so anything to read means that it has ended."""
        return not self._readable(0)

    def _readable(self, seconds: float) -> bool:
        if self._socket.fileno() < 0:
            return False
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def _send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # a dead container shows as the end of its output
            self._socket.sendall(data)

    def run(
        self, argv: Sequence[str], seconds: float, disk: DiskGuard, is_cancelled: Callable[[], bool], *, verified: bool
    ) -> Result:
        """Run the container's one command. Unless `verified`, the status is PID 1's, which a command can forge."""
        token = secrets.token_hex(12)
        capture, began = Capture(token.encode()), time.monotonic()
        disk.arm()
        self._send(_command_line([token, *argv]))
        cause = self._follow(capture, seconds, disk, is_cancelled)
        took, output = time.monotonic() - began, capture.output()
        status = KILLED if capture.reported is None else capture.reported
        if disk.breached():
            self.stop()
            disk.release_reserve()
            status, cause = KILLED, "stopped because it was filling the disk; delete what it wrote"
        elif cause:
            self.stop()
        elif verified or status == KILLED or b"Killed" in output[-4096:]:
            status = self.stop()
            if self._ran_out_of_memory():
                cause = f"a process was killed at the memory limit of {self._limits['Memory'] >> 30} GiB"
            elif capture.reported is None:
                cause = "its container ended before the command did"
        cut_short = status in (KILLED, FILE_TOO_LARGE) or bool(cause and status)
        if status and not cause:
            cause = _limit_met(status, output[-4096:], self._limits)
        log.debug("container %.12s: exit %d after %.3f s %s", self.id, status, took, cause)
        return Result(status, output, took, cause, cut_short)

    def _follow(self, capture: Capture, seconds: float, disk: DiskGuard, is_cancelled: Callable[[], bool]) -> str:
        deadline = time.monotonic() + seconds
        next_poll = time.monotonic() + POLL_SECONDS
        while capture.reported is None:
            if self._readable(POLL_SECONDS):
                data = b""
                with contextlib.suppress(ConnectionError):
                    data = self._socket.recv(1 << 18)
                if not data:
                    break
                capture.feed(data)
            if capture.reported is None and (now := time.monotonic()) >= next_poll:
                next_poll = now + POLL_SECONDS
                if is_cancelled():
                    self.hang_up()
                    raise interrupted()
                if now >= deadline:
                    return f"timed out after {seconds:.0f} s"
                if capture.size > OUTPUT_BYTES:
                    return f"stopped after printing more than {OUTPUT_BYTES >> 20} MiB of output"
                if disk.breached():
                    break
                self._send(b"\n")  # wakes a PID 1 that missed its child's signal
        return ""

    def _ran_out_of_memory(self) -> bool:
        with self._engine.answering():
            return bool(self._engine.api.inspect_container(self.id)["State"]["OOMKilled"])

    def stop(self) -> int:
        """End the container, and return the engine's exit status once nothing in it runs."""
        if self._status is None:
            self._send(b"stop\n")
            with self._engine.answering():
                try:
                    self._status = self._wait()
                except docker.errors.NotFound:
                    self._status = KILLED
        return self._status

    def _wait(self) -> int:
        # The engine reports an exit only once its output has been taken, so drain the stream first.
        deadline = time.monotonic() + 0.5
        with contextlib.suppress(ConnectionError):
            while self._readable(max(0, deadline - time.monotonic())) and self._socket.recv(1 << 18):
                if time.monotonic() > deadline:
                    break
        self.hang_up()
        if time.monotonic() > deadline:
            with contextlib.suppress(docker.errors.APIError):  # it has stopped meanwhile
                self._engine.api.kill(self.id)
        return int(self._engine.api.wait(self.id, timeout=60)["StatusCode"])

    def hang_up(self) -> None:
        """Close the stream, which PID 1 takes as the order to exit."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def remove(self) -> None:
        self.hang_up()
        with contextlib.suppress(docker.errors.DockerException, OSError):  # the monitor has the last word
            self._engine.api.remove_container(self.id, v=True, force=True)


def _refuse_dropped_limits(warnings: Sequence[str]) -> None:
    for warning in warnings:
        if any(limit in warning.lower() for limit in ("memory limit", "swap limit", "pids limit")):
            raise not_ready(
                f"The engine would drop a resource limit: {warning}",
                "Enable the memory and pids cgroup controllers (for rootless Docker, delegate them under cgroup v2).",
            )
