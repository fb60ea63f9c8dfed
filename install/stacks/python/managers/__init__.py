"""One module for each package manager with a lock file. To add one, write its module and name it here."""

from ..needs import Needs
from . import pdm, pipenv, poetry, uv
from .manager import Manager

MANAGERS = [module.MANAGER for module in (uv, poetry, pdm, pipenv)]


def find_manager(needs: Needs) -> Manager | None:
    locked = (manager for manager in MANAGERS if needs.folder.has(manager.lock))
    return next(locked, None) or next((manager for manager in MANAGERS if manager.is_declared(needs)), None)
