"""CTest, which writes JUnit XML when asked."""

from .junit import read_junit
from .runner import Runner

RUNNER = Runner(read_junit, "junit", programs=("ctest",), script="ctest.sh")
