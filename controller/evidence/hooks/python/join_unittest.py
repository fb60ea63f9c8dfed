"""Makes unittest's text runner, and so Django's, report each test and run only the selected files."""

from __future__ import annotations

import os
import sys
import traceback
from typing import Any

OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addSubTest": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


def _file_of(test: Any) -> str:
    if _is_load_failure(test):
        module = _id_of(test)
        unloaded = os.path.abspath(module.replace(".", "/") + ".py")
        loaded = sys.modules.get(module) or sys.modules.get(module.rpartition(".")[0])
        is_of_a_class = type(test).__name__ == "_ErrorHolder"
        return str(getattr(loaded, "__file__", "")) if is_of_a_class else unloaded if os.path.exists(unloaded) else ""
    return str(getattr(sys.modules.get(type(test).__module__), "__file__", None) or "")


def _is_load_failure(test: Any) -> bool:
    return type(test).__name__ in ("_FailedTest", "_ErrorHolder")


def _id_of(test: Any) -> str:
    """For what did not load, the module or class, with which the IDs of its tests would start."""
    if type(test).__name__ == "_FailedTest":
        return str(test._testMethodName)
    return str(test.id().partition("(")[2].rstrip(")") if _is_load_failure(test) else test.id())


def _keep_selected(suite: Any, files: set[str]) -> None:
    def stays(test: Any) -> bool:
        if hasattr(test, "_tests"):
            _keep_selected(test, files)
            return True
        if _is_load_failure(test):
            return any(path.endswith(test._testMethodName.replace(".", "/") + ".py") for path in files)
        return (test._dt_test.filename if hasattr(test, "_dt_test") else _file_of(test)) in files

    for inner in getattr(suite, "subsuites", ()):
        _keep_selected(inner, files)
    suite._tests = [test for test in getattr(suite, "_tests", ()) if stays(test)]


def _listen(result: Any, method: str, report: Any) -> None:
    original = getattr(result, method)

    def heard(test: Any, *details: Any) -> Any:
        error = details[-1] if details and isinstance(details[-1], tuple) else None
        is_subtest = type(test).__name__ == "_SubTest"
        if not is_subtest and (error or method != "addSubTest"):
            outcome = "unloaded" if error and _is_load_failure(test) else OUTCOMES[method]
            message = "".join(traceback.format_exception(*error)) if error else ""
            file = report.relative(_file_of(test))
            if method == "addSubTest":  # a row of its own, so that one that is known to fail hides no other
                report.add(details[0].id(), outcome, test.id(), file, message)
                message = ""
            report.add(_id_of(test), outcome, "", file, message)
        return original(test, *details)

    setattr(result, method, heard)


def join(module: Any, report_class: Any) -> None:
    run = module.TextTestRunner.run

    def run_and_report(runner: Any, suite: Any) -> Any:
        report = report_class.claim()
        if not report:
            return run(runner, suite)
        make_result = runner._makeResult

        def make_heard_result() -> Any:
            result = make_result()
            for method in OUTCOMES:
                _listen(result, method, report)
            return result

        runner._makeResult = make_heard_result
        runner.failfast = False  # a known failure must not keep the other tests from running
        if report.only is not None:
            _keep_selected(suite, report.only)
        report.begin()
        try:
            result = run(runner, suite)
            if report.end():
                result.failures, result.errors, result.unexpectedSuccesses = [], [], []
            return result
        finally:
            runner._makeResult = make_result
            report.release()

    module.TextTestRunner.run = run_and_report
