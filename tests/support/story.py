"""A small project, and the scripted replies that work on it."""

BANK = "tabilet/memory-bank"
STATUS = f"{BANK}/status-M01.md"
INDEX = f"{BANK}/milestone.md"
TABLE = "| Item | State | Notes |\n|---|---|---|\n"
UNIT = {"name": "unit", "argv": ["python3", "-m", "unittest", "-q"]}


def case(module, expected):
    return (
        f"from unittest import TestCase\n\nimport {module}\n\n\n"
        f"class Case(TestCase):\n    def test(self):\n        self.assertEqual({module}.VALUE, {expected})\n"
    )


def milestone_section(name, more=""):
    return f"\n## {name} - Numbers {name}\n\n**Goal.** Name numbers.\n\n**Acceptance.** Each has a test.\n{more}"


FILES = {
    "AGENTS.md": "# Rules\n\nOne module for each number.\n",
    ".gitignore": ".env\nout/\nvendor/\n",
    "zero.py": "VALUE = 0\n",
    "test_zero.py": case("zero", 0),
    f"{BANK}/product.md": "# Product\n\nNames zero.\n",
    INDEX: "# Milestones\n\n| Milestone | Summary |\n|---|---|\n| M01 | Numbers |\n" + milestone_section("M01"),
    STATUS: f"# Status M01\n\n{TABLE}| zero | `[+]` | Done. |\n",
}


def call(name, /, **arguments):
    return {"name": name, "arguments": arguments}


def turn(*calls, **more):
    return {"calls": list(calls), **more}


def shell(command):
    return turn(call("run", command=command))


def put(path, content):
    return call("write_file", path=path, content=content)


def deliver(module, value=1):
    return turn(put(f"{module}.py", f"VALUE = {value}\n"), put(f"test_{module}.py", case(module, 1)))


def verdict(*texts, severity="P1", **more):
    return turn(
        call("verdict", findings=[{"severity": severity, "finding": t, "file": "one.py", **more} for t in texts])
    )


FINISH = turn(call("finish", summary="As asked."))
CONSOLIDATE = turn(call("consolidate", summary="Still true."))


def row(item, **more):
    return {
        "item": item,
        "paths": [f"{item}.py", f"test_{item}.py"],
        "checks": ["unit"],
        "commit": f"Add {item}",
    } | more


def proposal(*rows, notes=None, milestone=None, **more):
    """Arguments for `propose` that add these rows to M01."""
    rows = [row(entry) if isinstance(entry, str) else entry for entry in rows]
    added = "".join(f"| {r['item']} | `[ ]` | {(notes or {}).get(r['item'], 'A number.')} |\n" for r in rows)
    files = [{"path": STATUS, "content": FILES[STATUS] + added}]
    return {
        "title": "Numbers",
        "files": files,
        "checks": [UNIT],
        "milestones": [{"id": "M01", "rows": rows} | (milestone or {})],
    } | more


def propose(*rows, **more):
    return turn(call("propose", **proposal(*rows, **more)))


def story(one=None, plan=None, others=None):
    """Row `one`, then a clean review. `others` adds or replaces conversations."""
    usual = {
        "plan": plan if isinstance(plan, list) else [plan or propose("one")],
        "row M01/one": one or [deliver("one"), FINISH],
        **{f"row M0?/{name}": [deliver(name), FINISH] for name in ("two", "three")},
        "review *": [verdict()],
        "consolidate *": [CONSOLIDATE],
    }
    return (others or {}) | {key: replies for key, replies in usual.items() if key not in (others or {})}


def story_of_do(item, title, finish=FINISH):
    """For `tabilet do`: one row that names a number."""
    planned = row(item, task=f"Name {item}.", paths=["*.py"], tests=["test_*.py"])
    milestone = {"id": "M01", "title": "Numbers", "acceptance": "Each has a test.", "rows": [planned]}
    plan = turn(call("propose", title=title, checks=[UNIT], milestones=[milestone]))
    return story(plan=plan, others={f"row M01/{item}": [deliver(item), finish]})
