"""The runners that write JUnit XML. It is untrusted: no entity is expanded and nothing is fetched."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from ....sandbox.files import WORKSPACE
from ..outcomes import FAILED, MESSAGE_CHARS, PASSED, SKIPPED, Selection, Test
from .runner import Runner


def read_junit(data: bytes) -> Iterator[Test]:
    from junitparser import Skipped, TestCase
    from lxml import etree

    try:
        root = etree.fromstring(data.lstrip(), etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError as error:
        raise ValueError(f"it is not well-formed XML: {error}") from error
    if root.tag not in ("testsuite", "testsuites"):
        raise ValueError("it is not JUnit XML")
    for element in root.iter("testcase"):
        group, name = element.get("classname", ""), element.get("name", "")
        prefix = f"{group}." if group and group != name else ""
        function = prefix + (re.split(r"[\[({]", name)[0].strip() or name)
        file = element.get("file", "").removeprefix(f"{WORKSPACE}/").removeprefix("./")
        # Most tests pass and have no children, and wrapping each would double the time.
        case = TestCase.fromelem(element) if len(element) else None
        results = case.result if case is not None else []
        faults = [
            f"{one.message or one.type or ''}\n{one.text or ''}" for one in results if not isinstance(one, Skipped)
        ]
        if faults:
            message = "\n".join([*faults, element.findtext("system-out") or ""]).strip()[:MESSAGE_CHARS]
            yield Test(prefix + name, FAILED, function, file, message)
        else:
            skipped = results or element.get("status") in ("disabled", "notrun")
            yield Test(prefix + name, SKIPPED if skipped else PASSED, function, file)


def _maven_variables(selection: Selection) -> dict[str, str]:
    paths = map(PurePosixPath, selection.files)
    classes = [f"{path.stem}*" for path in paths if path.suffix in (".java", ".kt") and path.stem.isidentifier()]
    only = f"-Dtest={','.join(classes)} -Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false"
    return {"TABILET_MAVEN_ONLY": only} if classes else {}


# `hooks/launch.sh` sets the properties of Surefire and Failsafe, which reach `mvnw` too.
MAVEN = Runner(
    read_junit,
    report_globs=("**/target/surefire-reports/TEST-*.xml", "**/target/failsafe-reports/TEST-*.xml"),
    project_files=("pom.xml",),
    variables=_maven_variables,
    failure_sign=b"There are test failures",
)
GRADLE = Runner(
    read_junit,
    report_globs=("**/build/test-results/**/TEST-*.xml",),
    project_files=("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
    failure_sign=b"There were failing tests",
)
CTEST = Runner(read_junit, "junit", programs=("ctest",), script="ctest.sh")
BUN = Runner(read_junit, "junit", programs=("bun",), script="bun.sh")
