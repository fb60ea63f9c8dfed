"""Go, with workspaces and `replace`."""

import os
import re
import shlex
from pathlib import Path

from ...receipts.plan import Dependency
from ..credentials import Credentials, users_settings
from .committed import Folder
from .part import DOWNLOADS, INSTALLED, Part, Stack, commands


def _version(text: str) -> str:
    found = re.findall(r"(?m)^(?:go |toolchain go)(\d+\.\d+(?:\.\d+)?)", text)
    newest = max(found or ["1.0"], key=lambda version: tuple(map(int, version.split("."))))
    return newest if newest.count(".") == 2 else f"{newest}.0"


def _add(dependency: Dependency) -> str:
    return f"go get {shlex.quote(f'{dependency.name}@{dependency.version}'.rstrip('@'))}"


def read(folder: Folder) -> Part:
    modules = re.findall(r"(?m)^(?:use)?\s*(\.\S*)\s*$", folder.text("go.work")) or ["."]
    packages = shlex.join(f"{module.rstrip('/')}/..." for module in modules)
    is_vendored = folder.has("vendor/modules.txt")
    return Part(
        "go",
        manager="Go modules",
        folder=folder.path,
        base="golang:1",
        has_tests=bool(folder.matching("**/*_test.go")),
        manifests=Folder(folder.tree, "").files("**/go.mod", "**/go.sum", "**/go.work", "**/go.work.sum"),
        tools=[
            f"provide_go {_version(folder.text('go.mod') + folder.text('go.work'))}",
            "provide 'cc --version' gcc libc6-dev",
        ],
        fetch=[] if is_vendored else ["go mod download", f"cp -a $GOMODCACHE/. {INSTALLED}/go"],
        # Only to fill the build cache: a package that does not compile is for the checks to report.
        build=[f"go test -run '^$' {packages} >/dev/null 2>&1 || true"],
        keeps_leftovers=False,
        environment={
            "GOMODCACHE": f"{INSTALLED}/go",
            "GOCACHE": f"{INSTALLED}/go-build",
            "GOPATH": "/tmp/go",
            "GOPROXY": "off",
            "GOTOOLCHAIN": "local",
            "GOFLAGS": "-buildvcs=false -modcacherw",
        },
        programs=["/opt/go/bin"],
        checks={"test": commands(f"go test {packages}"), "lint": commands(f"go vet {packages}")},
        covers=lambda path: path in map(folder.whole, modules),
        settings=[f"export GOMODCACHE={DOWNLOADS}/go GOPROXY=${{TABILET_GOPROXY:-}}; mkdir -p $GOMODCACHE"],
        # Elsewhere a slash would name a folder, or a repository on a forge.
        package_name=r"[\w-]+(\.[\w-]+)+/[^\[]+",
        creates=[folder.whole("go.sum")],
        add=None if is_vendored else _add,
        version_of=lambda _, name: "".join(re.findall(rf"\s{re.escape(name)} (v\S+)", folder.text("go.mod"))[:1]),
    )


def _credentials(part: Part, project: Path) -> Credentials:
    found = users_settings(variables=r"GO(PRIVATE|NOPROXY|NOSUMDB|SUMDB)")
    if proxy := os.environ.get("GOPROXY"):
        found.variables["TABILET_GOPROXY"] = proxy
    found.add_logins(part.manifests.values())
    return found


STACK = Stack("go", ("go.mod", "go.work"), read, _credentials)
