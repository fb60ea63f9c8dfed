"""Kills `tabilet` with SIGKILL just after its Nth durable step. The product knows nothing of this.

crashing.py horizon|delivery N ARGUMENTS...    With N = 0, print each step's name to stderr instead.
"""

import itertools
import os
import signal
import sys
import threading

from tabilet.controller.cli.main import main
from tabilet.controller.delivery import pushing
from tabilet.controller.delivery.forges.forge import Forge
from tabilet.controller.delivery.users_git import UsersGit
from tabilet.receipts import journal, ledger
from tabilet.sandbox import files
from tabilet.sandbox.git.gateway import Git

GIT_WRITES = ("merge", "update-ref", "unpack-objects", "read-tree", "checkout-index")


class Steps:
    def __init__(self, fatal):
        self.fatal = fatal
        self.numbers = itertools.count(1)
        self.last_saved = None

    def after(self, owner, name, label):
        original = getattr(owner, name)

        def wrapped(*args, **options):
            result = original(*args, **options)
            # Checks run on throwaway copies in threads of their own, in no fixed order.
            if not threading.current_thread().name.startswith("ThreadPool") and (step := label(*args)):
                if not self.fatal:
                    print(f"STEP {step}", file=sys.stderr)
                elif next(self.numbers) == self.fatal:
                    os.killpg(0, signal.SIGKILL)
            return result

        setattr(owner, name, wrapped)

    def receipt_change(self, ledger):
        """A save that only refreshes usage leaves nothing new to recover from."""
        before, self.last_saved = self.last_saved, ledger.receipt.model_dump_json(exclude={"usage", "updated_at"})
        return "receipt" if before != self.last_saved else ""

    def watch_horizon(self):
        """From its receipt's first save."""
        self.after(ledger.Ledger, "_change", self.receipt_change)
        self.after(journal.Journal, "record", lambda _, event: self.last_saved and f"{event.event} {event.key}")
        self.after(Git, "run", lambda _, command, *rest: self.last_saved and command in GIT_WRITES and f"git {command}")
        self.after(files, "write_bytes", lambda _, name, data: self.last_saved and f"write {name}")

    def watch_delivery(self):
        self.after(pushing, "save_delivery", lambda _: "record")
        self.after(UsersGit, "push", lambda *_: "push")
        self.after(Forge, "send", lambda _, method, *rest: method != "GET" and method)


def arm(what, fatal):
    getattr(Steps(fatal), f"watch_{what}")()


if __name__ == "__main__":
    arm(sys.argv.pop(1), int(sys.argv.pop(1)))
    main()
