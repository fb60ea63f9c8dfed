"""Runs `tabilet`, and kills it with SIGKILL just after its Nth durable step. The product knows nothing of this.

crashing.py N ARGUMENTS...    With N = 0, print each step's name to stderr instead.
"""

import itertools
import os
import signal
import sys
import threading

from tabilet.controller.cli.main import main
from tabilet.receipts import journal, store
from tabilet.sandbox import files, git

GIT_WRITES = ("merge", "update-ref", "unpack-objects", "read-tree", "checkout-index")
fatal, steps = int(sys.argv.pop(1)), itertools.count(1)
last_saved = None


def after(owner, name, label):
    original = getattr(owner, name)

    def wrapped(*args, **options):
        result = original(*args, **options)
        # Checks run on throwaway copies in threads of their own, in no fixed order.
        if not threading.current_thread().name.startswith("ThreadPool") and (step := label(*args)) and last_saved:
            if not fatal:
                print(f"STEP {step}", file=sys.stderr)
            elif next(steps) == fatal:
                os.killpg(0, signal.SIGKILL)
        return result

    setattr(owner, name, wrapped)


def receipt_change(receipt):
    """A save that only refreshes usage leaves nothing new to recover from."""
    global last_saved
    before, last_saved = last_saved, receipt.model_dump_json(exclude={"usage", "updated_at"})
    return "receipt" if before != last_saved else ""


after(store, "save", receipt_change)
after(journal.Journal, "record", lambda _, event: f"{event.event} {event.key}")
after(git.Git, "run", lambda _, command, *rest: f"git {command}" if command in GIT_WRITES else "")
after(files, "write_bytes", lambda _, name, data: f"write {name}")
main()
