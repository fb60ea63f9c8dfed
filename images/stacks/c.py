"""C and C++, with CMake, Meson or Make. Each check builds from the sources, so nothing compiled can be stale."""

import re

from .committed import Folder
from .part import Part, Stack, shell

MAKE = 'make -j"$(nproc)"'
# Some builds rewrite tracked files, which no check may do.
IN_A_COPY = "cp -a . /tmp/source && cd /tmp/source"


def _with_cmake(folder: Folder) -> list[str]:
    listed = folder.data("CMakeLists.txt").decode(errors="replace")
    options = re.findall(r"(?i)option\s*\(\s*(\w*TEST(?:S|ING)?)\s", listed)
    switches = "".join(f" -D{name}=ON" for name in dict.fromkeys(options))
    return [
        f"cmake -S . -B /tmp/build{switches}",
        'cmake --build /tmp/build -j "$(nproc)"',
        "cd /tmp/build",
        "ctest --output-on-failure --no-tests=error",
    ]


def _with_make(folder: Folder) -> list[str]:
    rules = b"\n".join(folder.files("Makefile", "GNUmakefile", "Makefile.in").values())
    target = "test" if re.search(rb"(?m)^test\s*:", rules) else "check"
    start = ["autoreconf -fi"] if folder.has("configure.ac") and not folder.has("configure") else []
    return [*start, *(["./configure"] if start or folder.has("configure") else []), MAKE, f"make {target}"]


def read(folder: Folder) -> Part | None:
    if not folder.matching("**/*.c", "**/*.cc", "**/*.cpp", "**/*.cxx"):
        return None
    ways, tools = [], ["provide 'c++ --version && pkg-config --version' build-essential pkg-config"]
    if folder.has("CMakeLists.txt"):
        ways.append(_with_cmake(folder))
        tools.append("provide 'cmake --version' cmake")
    if folder.has("meson.build"):
        ways.append(["meson setup /tmp/build", "meson test -C /tmp/build --print-errorlogs"])
        tools.append("provide 'meson --version' meson")
    if folder.matching("Makefile", "GNUmakefile", "configure", "configure.ac"):
        ways.append(_with_make(folder))
    if folder.has("configure.ac"):
        tools.append("provide 'autoreconf --version' autoconf automake libtool")
    tried = [shell(*start, *way) for way in ways for start in ((), (IN_A_COPY,))]
    manager = "CMake" if folder.has("CMakeLists.txt") else "Meson" if folder.has("meson.build") else "Make"
    return Part(
        "c",
        manager=manager,
        folder=folder.path,
        base="debian:stable-slim",
        has_tests=True,
        tools=tools,
        checks={"test": tried},
    )


STACK = Stack("c", ("CMakeLists.txt", "meson.build", "Makefile", "GNUmakefile", "configure.ac"), read)
