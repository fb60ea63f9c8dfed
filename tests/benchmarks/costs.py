"""What a horizon costs beyond the model's own work: suites waited for, input that no cache serves, and many tests.

python -m benchmarks.costs
"""

import os
import tempfile
import time
from pathlib import Path

from support.project import Project
from support.story import FILES, FINISH, UNIT, call, deliver, story, turn

SUITE_SECONDS, MODEL_SECONDS = 5, 2
ITEMS = ("one", "two", "three")
SLOW_TEST = f"import time, unittest\nclass Slow(unittest.TestCase):\n    def test(self): time.sleep({SUITE_SECONDS})\n"
MANY_TESTS = "import unittest\nclass Many(unittest.TestCase): ...\nfor n in range(50_000): setattr(Many, f'test_{n}', lambda _: None)\n"


def plan(milestone, items):
    rows = [
        {"item": n, "task": f"Name {n}.", "paths": [f"{n}.py"], "tests": [f"test_{n}.py"], "commit": f"Add {n}"}
        for n in items
    ]
    planned = {"id": milestone, "title": "Numbers", "acceptance": "Each has a test.", "rows": rows}
    return turn(call("propose", title="Numbers", checks=[UNIT], milestones=[planned]))


def three_rows(folder, operation):
    project = Project(folder, FILES | {"test_slow.py": SLOW_TEST})
    rows = {f"row */{item}": [deliver(item), FINISH] for item in ITEMS}
    model = project.serve(
        story(plan=plan("M01" if operation == "do" else "M02", ITEMS), others=rows), delay=MODEL_SECONDS
    )
    began = time.monotonic()
    project.chat(operation=operation)
    # Reviewers side by side are one wait.
    waits = len({(seen.key.partition(" 1 ")[0], seen.turn) for seen in model.seen})
    suites = (time.monotonic() - began - waits * MODEL_SECONDS) / SUITE_SECONDS
    bodies = [seen.raw for seen in model.seen]
    cached = sum(
        max((len(os.path.commonprefix([body, old])) for old in bodies[:n]), default=0) for n, body in enumerate(bodies)
    )
    print(f"{operation}: {suites:.1f} suites waited for, {(sum(map(len, bodies)) - cached) // 4:,} uncached tokens")


def many_tests(folder):
    project = Project(folder, FILES | {"test_many.py": MANY_TESTS})
    project.script(story([turn(*deliver("one")["calls"], *FINISH["calls"])], plan("M01", ["one"])))
    project.chat(operation="do")
    (finish,) = [event for event in project.events("call_started") if event["tool"] == "finish"]
    committed = project.events("committed")[0]
    suite = max(run["seconds"] for run in committed["commit"]["checks"])
    print(
        f"50,000 tests: {committed['at'] - finish['at']:.2f} s from finish to commit, of which the suite took {suite:.2f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for operation in ("propose", "do"):
            three_rows(Path(name, operation), operation)
        many_tests(Path(name, "many"))
