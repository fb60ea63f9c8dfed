"""Java with Maven."""

import re

from ..credentials import users_settings
from .committed import Folder
from .part import DOWNLOADS, INSTALLED, Part, Stack, commands

DEFAULT_VERSION = 21


def read(folder: Folder) -> Part:
    pinned = folder.pinned("java", ".java-version").removeprefix("1.").split(".")[0]
    releases = re.findall(rb"<(?:java\.version|(?:maven\.compiler\.)?release)>(\d+)<", folder.data("pom.xml"))
    version = int(pinned) if pinned else max([DEFAULT_VERSION, *map(int, releases)])
    return Part(
        "java",
        manager="Maven",
        folder=folder.path,
        base=f"maven:3-eclipse-temurin-{version}",
        has_tests=bool(folder.matching("**/src/test/**")),
        manifests=folder.files("**/pom.xml", ".mvn/*.xml", ".mvn/*.config"),
        needs_tree="Maven fetches a plugin's libraries only as it runs that plugin",
        tools=["provide 'mvn --version && javac -version' maven default-jdk-headless"],
        fetch=[
            f'export MAVEN_OPTS="-Dmaven.repo.local={DOWNLOADS}/maven -Duser.home=$HOME $(java_trust_options)"',
            # A `java` that does nothing lets the test plugin fetch its runner, and run no test with a network.
            "mkdir -p /tmp/idle/bin; echo '#!/bin/sh' > /tmp/idle/bin/java; chmod +x /tmp/idle/bin/java",
            "mvn -B -q -fn test -DforkCount=1 -Djvm=/tmp/idle/bin/java -Dmaven.test.failure.ignore=true >/tmp/log 2>&1"
            " || true",
            "if grep -E 'ERROR.*(Could not (transfer|resolve)|not be resolved|Non-resolv)' /tmp/log; then exit 1; fi",
            f"cp -a {DOWNLOADS}/maven/. {INSTALLED}/maven",
        ],
        keeps_leftovers=False,
        environment={"MAVEN_OPTS": f"-Dmaven.repo.local={INSTALLED}/maven"},
        checks={"test": commands("mvn -B -o -q test")},
    )


STACK = Stack("java", ("pom.xml",), read, lambda *_: users_settings([".m2/settings.xml"]))
