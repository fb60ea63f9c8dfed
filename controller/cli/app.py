"""The command line, with every command declared."""

from .declared import models, results, stops, upkeep, work
from .declared.root import app

__all__ = ["app", "models", "results", "stops", "upkeep", "work"]
