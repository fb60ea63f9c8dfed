"""One run's report. Only the outermost run reports: a project's tests may start test runs of their own."""

from __future__ import annotations

import json
import os
import time

WORKSPACE = "/workspace/"
WORSE = {"passed": 0, "skipped": 1, "failed": 2, "unloaded": 2}


class Report:
    @classmethod
    def claim(cls) -> Report | None:
        return cls() if os.environ.get("TABILET_REPORTS") else None

    def __init__(self) -> None:
        self._path = f"{os.environ['TABILET_REPORTS']}/{os.getpid()}-{time.monotonic_ns()}.python"
        self._rows: dict[str, list[str]] = {}
        self.only = set(os.environ["TABILET_FILES"].split("\n")) if "TABILET_FILES" in os.environ else None
        self._hidden = {name: value for name, value in os.environ.items() if "/tabilet/" in value}
        for name in ("TABILET_REPORTS", "PYTHONPATH", "PATH"):
            kept = [part for part in os.environ.pop(name, "").split(":") if part and not part.startswith("/tabilet/")]
            if kept:
                os.environ[name] = ":".join(kept)

    def release(self) -> None:
        os.environ.update(self._hidden)

    def begin(self) -> None:
        open(self._path, "w").close()

    def relative(self, path: str) -> str:
        return path[len(WORKSPACE) :] if path.startswith(WORKSPACE) else ""

    def add(self, name: str, outcome: str, function: str = "", file: str = "", message: str = "") -> None:
        """A test may be reported several times, by phase or subtest. The worst stands."""
        if name not in self._rows or WORSE[outcome] > WORSE[self._rows[name][1]]:
            self._rows[name] = [name, outcome, "" if function == name else function, file, message[-4000:]]

    def end(self) -> bool:
        """True if the runner is to exit 0, so that all after it still runs. The host judges the failures."""
        with open(self._path, "w") as file:
            file.write(json.dumps(list(self._rows.values())))
        open(self._path + ".done", "w").close()
        return self.only is not None or any(WORSE[row[1]] == WORSE["failed"] for row in self._rows.values())
