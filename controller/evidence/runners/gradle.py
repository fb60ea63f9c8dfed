"""Gradle, which always leaves JUnit XML."""

from .junit import read_junit
from .runner import Runner

RUNNER = Runner(
    read_junit,
    report_globs=("**/build/test-results/**/TEST-*.xml",),
    project_files=("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
)
