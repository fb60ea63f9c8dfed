"""Images with real test runners, built once on the test image and kept under a tag that names their recipe."""

import hashlib
import os
import ssl
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from .project import BASE_IMAGE, docker

APT = "apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io"
POM = """<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency></dependencies>
</project>"""
RECIPES = {
    "scripts": f"""RUN {APT} nodejs npm python3-venv make >/dev/null
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install -q pytest pytest-xdist django
RUN mkdir /js && cd /js && npm install --no-audit --no-fund jest@29 mocha@11 vitest@3 vite@6 && mv node_modules /
ENV PATH=/opt/venv/bin:/node_modules/.bin:$PATH""",
    "old": f"""RUN {APT} nodejs npm python3-venv >/dev/null
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install -q 'pytest<7.2'
RUN mkdir /js && cd /js && npm install --no-audit --no-fund nyc@14 mocha@6 && mv node_modules /
ENV PATH=/opt/venv/bin:/node_modules/.bin:$PATH""",
    "ava": f"""RUN {APT} nodejs npm >/dev/null
RUN for n in 3 4 5 6; do npm install --no-audit --no-fund --prefix /ava/$n ava@$n || exit 1; done""",
    "more": f"""RUN {APT} nodejs npm >/dev/null
RUN mkdir /js && cd /js && npm install --no-audit --no-fund tape@5 @playwright/test@1.48 turbo@2 nx@20 pnpm@9 vitest@2 && mv node_modules /
RUN for n in 16 18; do npm install --no-audit --no-fund --prefix /tap/$n tap@$n || exit 1; done
RUN npm install --no-audit --no-fund --prefix /bun bun@1
ENV PATH=/node_modules/.bin:/bun/node_modules/.bin:$PATH NODE_OPTIONS=--experimental-global-webcrypto""",
    "go": f"RUN {APT} golang-go >/dev/null\nENV GOCACHE=/workspace/out CGO_ENABLED=0",
    # Debian's own has no `-skip`. Go's later releases are modules of its registry.
    "new-go": f"""RUN {APT} golang-go >/dev/null
RUN cd /tmp && export SSL_CERT_FILE=/ca.crt && GONOSUMDB=* GOFLAGS=-modcacherw GOSUMDB=off go mod download golang.org/toolchain@v0.0.1-go1.24.4.linux-$(go env GOARCH) && \
mv /root/go/pkg/mod/golang.org/toolchain@* /opt/go && chmod -R a+rX /opt/go && chmod a+x /opt/go/bin/* /opt/go/pkg/tool/*/*
ENV PATH=/opt/go/bin:$PATH GOCACHE=/workspace/out CGO_ENABLED=0""",
    "rust": f"RUN {APT} cargo >/dev/null",
    "cmake": f"RUN {APT} cmake make >/dev/null",
    "java": f"""RUN mkdir -p /usr/share/man/man1 && cp /ca.crt /etc/ssl/certs/all.crt && {APT} default-jdk-headless maven gradle junit4 >/dev/null
RUN cd /tmp && awk '/BEGIN/ {{n++}} {{print > "part" n}}' /ca.crt && for part in part*; do \
keytool -importcert -noprompt -cacerts -storepass changeit -alias $part -file $part >/dev/null 2>&1 || true; done
RUN mkdir -p /tmp/a/src/test/java && cd /tmp/a && echo '{POM.replace(chr(10), "")}' > pom.xml && \
echo 'public class ATest {{ @org.junit.Test public void a() {{}} }}' > src/test/java/ATest.java && mvn -q -Dmaven.repo.local=/opt/maven test""",
}


def trusted_certificates():
    return os.environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile


def image_with(name):
    recipe = (
        f"FROM {BASE_IMAGE}\nCOPY ca.crt /\nARG PIP_CERT=/ca.crt\nARG NODE_EXTRA_CA_CERTS=/ca.crt\n{RECIPES[name]}\n"
    )
    tag = (
        f"tabilet-test-{name}:{hashlib.sha256((recipe + docker('images', '-q', BASE_IMAGE)).encode()).hexdigest()[:12]}"
    )
    with (
        FileLock(Path(tempfile.gettempdir(), f"tabilet-test-{name}-{os.getuid()}.lock")),
        tempfile.TemporaryDirectory() as folder,
    ):
        if not docker("images", "-q", tag):
            Path(folder, "Dockerfile").write_text(recipe)
            Path(folder, "ca.crt").write_bytes(Path(trusted_certificates()).read_bytes())
            subprocess.run(
                ["docker", "build", "--network", "host", "-t", tag, folder],
                check=True,
                env=os.environ | {"DOCKER_BUILDKIT": "0"},
            )
    return tag
