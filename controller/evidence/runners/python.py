"""pytest and unittest, with Django's runner. `hooks/python/` joins them from `sitecustomize`."""

from .rows import read_rows
from .runner import Runner

RUNNER = Runner(read_rows, "python", programs=("python", "python3", "pytest", "coverage"), script="python.sh")
