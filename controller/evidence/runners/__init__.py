"""One small adapter for each test runner. To add one, write its module and name it here."""

from . import cargo, ctest, go, gradle, javascript, maven, python
from .runner import Runner

RUNNERS: list[Runner] = [
    python.RUNNER,
    javascript.NODE,
    javascript.JEST,
    go.RUNNER,
    cargo.RUNNER,
    ctest.RUNNER,
    maven.RUNNER,
    gradle.RUNNER,
]
