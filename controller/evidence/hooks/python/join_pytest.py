"""A pytest plugin that reports each test, and runs only the selected files."""

from __future__ import annotations

import os
from typing import Any

TESTS_FAILED, NO_TESTS = 1, 5


class Plugin:
    def __init__(self, report: Any, config: Any) -> None:
        self._report = report
        self._config = config
        self._folder = ""

    def pytest_configure(self, config: Any) -> None:
        # A known failure must not keep the other tests from running.
        config.option.continue_on_collection_errors = True
        config.option.maxfail = 0
        if hasattr(config, "invocation_params"):  # xdist's workers read the arguments again
            words = list(config.invocation_params.args)
            words.insert(words.index("--") if "--" in words else len(words), "--maxfail=0")
            object.__setattr__(config.invocation_params, "args", tuple(words))
        if self._report.only is not None:  # xdist's workers would not know the selection
            config.option.dist = "no"
            config.option.tx = []

    def pytest_sessionstart(self) -> None:
        self._folder = str(getattr(self._config, "rootpath", None) or self._config.rootdir)
        self._report.begin()

    def leaves_out(self, path: str) -> bool | None:
        is_module = path.endswith(".py") and not path.endswith("__init__.py")
        return (self._report.only is not None and is_module and path not in self._report.only) or None

    def _file(self, node_id: str) -> str:
        return str(self._report.relative(os.path.normpath(os.path.join(self._folder, node_id.partition("::")[0]))))

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed or report.skipped:
            outcome = "unloaded" if report.failed else "skipped"
            self._report.add(report.nodeid or ".", outcome, "", self._file(report.nodeid), str(report.longrepr))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.outcome == "rerun" or (report.passed and report.when != "call"):
            return
        if report.skipped and hasattr(report, "context"):  # one subtest of many
            return
        outcome = (
            "failed" if report.failed else "skipped" if report.skipped or hasattr(report, "wasxfail") else "passed"
        )
        path, separator, name = report.nodeid.partition("::")
        # A doctest lies in the source, which is no test file.
        in_source = path.endswith(".py") and str(report.location[2]).startswith("[doctest]")
        message = report.longreprtext if report.failed else ""
        function = path + separator + name.partition("[")[0]
        file = "" if in_source else self._file(path)
        if report.failed and hasattr(report, "context"):
            self._report.add(f"{path}::{report.head_line}", outcome, report.nodeid, file, message)
            message = ""
        self._report.add(report.nodeid, outcome, function, file, message)

    def pytest_sessionfinish(self, session: Any) -> None:
        if self._report.end() and session.exitstatus in (TESTS_FAILED, NO_TESTS):
            session.exitstatus = 0

    def pytest_unconfigure(self) -> None:
        self._report.release()


class SincePytest7(Plugin):
    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        return self.leaves_out(str(collection_path))


class BeforePytest7(Plugin):
    def pytest_ignore_collect(self, path: Any) -> bool | None:
        return self.leaves_out(str(path))


def join(module: Any, report_class: Any) -> None:
    get_config = module.get_config

    def get_config_with_plugin(*arguments: Any, **named: Any) -> Any:
        config = get_config(*arguments, **named)
        report = report_class.claim()
        if report:
            is_new = "collection_path" in config.pluginmanager.hook.pytest_ignore_collect.spec.argnames
            config.pluginmanager.register((SincePytest7 if is_new else BeforePytest7)(report, config))
        return config

    module.get_config = get_config_with_plugin
