"""Runs Tabilet, and kills it after the delivery's step number CRASH_AT: a record, a push or a write to the forge."""

import itertools
import os
import signal

from tabilet.controller.cli.main import main
from tabilet.controller.delivery import pushing
from tabilet.controller.delivery.forges.forge import Forge
from tabilet.controller.delivery.users_git import UsersGit

steps = itertools.count(1)


def fatal(step, counts=lambda *_: True):
    def take(*args, **named):
        result = step(*args, **named)
        if counts(*args) and next(steps) == int(os.environ["CRASH_AT"]):
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    return take


pushing.save_delivery = fatal(pushing.save_delivery)
UsersGit.push = fatal(UsersGit.push)
Forge.send = fatal(Forge.send, lambda _, method, *__: method != "GET")
main()
