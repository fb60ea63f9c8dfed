"""JUnit XML, which is untrusted: no entity is expanded and nothing is fetched."""

import re
from collections.abc import Iterator

from ....sandbox.files import WORKSPACE
from ..outcomes import FAILED, MESSAGE_CHARS, PASSED, SKIPPED, Test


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
        faults = [f"{one.message or ''}\n{one.text or ''}" for one in results if not isinstance(one, Skipped)]
        if faults:
            message = "\n".join([*faults, element.findtext("system-out") or ""]).strip()[:MESSAGE_CHARS]
            yield Test(prefix + name, FAILED, function, file, message)
        else:
            skipped = results or element.get("status") in ("disabled", "notrun")
            yield Test(prefix + name, SKIPPED if skipped else PASSED, function, file)
