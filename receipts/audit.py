"""The optional audit database in a project. It records a horizon and never steers one."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

from .events import CheckEnded, Committed, Event, Recovered, Replied, Reviewed, StateChanged
from .receipt import Receipt

DATABASE = "tabilet/audit.sqlite3"
IGNORE_FILE = "tabilet/.gitignore"
IGNORE_RULE = b"/audit.sqlite3*"
APPLICATION_ID = 0x54424C54
VERSION = 1
TABLES = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE schema_meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE runs (id TEXT PRIMARY KEY, title TEXT, digest TEXT, branch TEXT, base TEXT, approved_at TEXT, state TEXT);
CREATE TABLE events (id INTEGER PRIMARY KEY, run_id TEXT REFERENCES runs, at REAL, kind TEXT, detail TEXT);
COMMIT;
"""
KINDS = {
    StateChanged: "transition",
    CheckEnded: "check",
    Committed: "commit",
    Replied: "usage",
    Reviewed: "review",
    Recovered: "recovery",
}


class AuditGap(Exception):
    pass


@contextlib.contextmanager
def _database(project: Path, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    path = project / DATABASE
    try:
        if path.resolve() != path:
            raise AuditGap(f"{DATABASE} lies behind a symbolic link")
        if new := create and not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.touch(mode=0o600)
        else:
            # Judged by its header alone: even opening another tool's database can change it.
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                header = file.read(72)
            if (int.from_bytes(header[60:64]), int.from_bytes(header[68:72])) != (VERSION, APPLICATION_ID):
                raise AuditGap(f"{DATABASE} was made by another tool or version, and is left as it is")
        with contextlib.closing(sqlite3.connect(path, timeout=1)) as connection, connection:
            connection.execute("PRAGMA trusted_schema = OFF")
            if new:
                connection.executescript(TABLES)
            yield connection
    except (OSError, sqlite3.Error) as error:
        raise AuditGap(f"{DATABASE}: {error}") from error


def is_enabled(project: Path) -> bool:
    if not os.path.lexists(project / DATABASE):
        return False
    with _database(project) as database:
        return database.execute("SELECT value FROM schema_meta WHERE key = 'audit_enabled'").fetchall() == [("1",)]


def switch(project: Path, *, enabled: bool) -> None:
    if not enabled and not os.path.lexists(project / DATABASE):
        return
    with _database(project, create=True) as database:
        ignore = project / IGNORE_FILE
        if ignore.is_symlink():
            raise AuditGap(f"{IGNORE_FILE} is a symbolic link")
        rules = ignore.read_bytes() if ignore.exists() else b"\n"
        if enabled and IGNORE_RULE not in rules.split():
            with ignore.open("ab") as file:
                file.write((b"" if rules.endswith(b"\n") else b"\n") + IGNORE_RULE + b"\n")
        database.execute("INSERT OR REPLACE INTO schema_meta VALUES ('audit_enabled', ?)", (str(int(enabled)),))


class Audit:
    """A listener. Its first failure is reported through `warn`, and ends its recording."""

    def __init__(self, receipt: Callable[[], Receipt], warn: Callable[[str], None]) -> None:
        self._receipt = receipt
        self._warn = warn
        self._enabled: bool | None = None

    def __call__(self, event: Event) -> None:
        if self._enabled is False or type(event) not in KINDS:
            return
        try:
            self._enabled = self._enabled or is_enabled(Path(self._receipt().project))
            if self._enabled:
                self._write(event)
        except AuditGap as gap:
            self._enabled = False
            self._warn(f"Audit gap: {gap}.")

    def _write(self, event: Event) -> None:
        receipt, plan = self._receipt(), self._receipt().plan
        run = (receipt.id, plan.proposal.title, receipt.digest, plan.branch, plan.base, receipt.approved_at.isoformat())
        detail = event.model_dump_json(exclude={"native", "calls", "text"} if isinstance(event, Replied) else None)
        with _database(Path(receipt.project)) as database:
            database.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", (*run, receipt.state))
            database.execute(
                "INSERT INTO events (run_id, at, kind, detail) VALUES (?, ?, ?, ?)",
                (receipt.id, event.at, KINDS[type(event)], detail),
            )
