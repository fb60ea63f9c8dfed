"""Maven's Surefire and Failsafe. `hooks/launch.sh` sets their properties, which reach `mvnw` too."""

from pathlib import PurePosixPath

from ..outcomes import Selection
from .junit import read_junit
from .runner import Runner


def _variables(selection: Selection) -> dict[str, str]:
    paths = map(PurePosixPath, selection.files)
    classes = [f"{path.stem}*" for path in paths if path.suffix in (".java", ".kt") and path.stem.isidentifier()]
    only = f"-Dtest={','.join(classes)} -Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false"
    return {"TABILET_MAVEN_ONLY": only} if classes else {}


RUNNER = Runner(
    read_junit,
    report_globs=("**/target/surefire-reports/TEST-*.xml", "**/target/failsafe-reports/TEST-*.xml"),
    project_files=("pom.xml",),
    variables=_variables,
    failure_sign=b"There are test failures",
)
