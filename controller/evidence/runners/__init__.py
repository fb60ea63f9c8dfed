"""One small adapter for each test runner. To add one, describe it beside its reader and name it here."""

from . import cargo, go, javascript, junit, tap
from .runner import Runner, read_rows

# pytest and unittest, with Django's runner. `hooks/python/` joins them from `sitecustomize`.
PYTHON = Runner(read_rows, "python", programs=("python", "python3", "pytest", "coverage"), script="python.sh")
RUNNERS = [
    *(PYTHON, javascript.NODE, javascript.JEST, tap.RUNNER, go.RUNNER, cargo.RUNNER),
    *(junit.BUN, junit.CTEST, junit.MAVEN, junit.GRADLE),
]
