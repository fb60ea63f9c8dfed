"""Runs at each start of Python in a check, and joins pytest or unittest once the project imports one.

These files run on the image's Python, which may be as old as 3.7, and import only the standard library.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(__file__)
JOINED = {"_pytest.config": "join_pytest", "unittest.runner": "join_unittest"}


class JoinOnImport:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in JOINED:
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, others), None)
        if spec:
            load = spec.loader.exec_module

            def load_and_join(module: Any) -> None:
                load(module)
                if module.__name__ == name:
                    run_file(JOINED[name])["join"](module, run_file("report")["Report"])

            spec.loader.exec_module = load_and_join
        return spec


def run_file(name: str) -> dict[str, Any]:
    path = os.path.join(HERE, name + ".py")
    names: dict[str, Any] = {"__name__": "tabilet_" + name}
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), names)
    return names


def run_the_images_own() -> None:
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours


sys.path[:] = [folder for folder in sys.path if folder != HERE]
if os.environ.get("TABILET_REPORTS"):
    sys.meta_path.insert(0, JoinOnImport())
run_the_images_own()
