"""The manual is true: the tutorial runs as written, and the reference names all that a user can set."""

import os
import re
import subprocess
from pathlib import Path
from typing import get_args

import pytest
from typer.main import get_command

from support.project import BASE_IMAGE, TABILET
from tabilet.controller.agent.providers.settings import VARIABLES
from tabilet.controller.agent.tools.closing import Propose
from tabilet.controller.cli.root import SECTIONS, command_line
from tabilet.errors import Exit
from tabilet.images.recipe import tag_for
from tabilet.receipts.events import Event
from tabilet.receipts.plan import Limits

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]}


def names_of(command, words="tabilet"):
    yield words
    yield from (flag for parameter in command.params for flag in parameter.opts if flag.startswith("--"))
    for name, inner in getattr(command, "commands", {}).items():
        yield from names_of(inner, f"{words} {name}")


def test_the_reference_names_every_command_flag_variable_and_code():
    events = [kind.model_fields["event"].default for kind in get_args(get_args(Event)[0])]
    wanted = {*names_of(get_command(command_line())), *VARIABLES.values(), *(f"| {code.value} |" for code in Exit)}
    wanted |= {f"`{name}`" for name in (*Limits.model_fields, *events)}
    manual = "".join(PAGES.values())
    assert [name for name in wanted if name not in manual] == []


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", PAGES[page])
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        text = (page.parent / target if target else page).read_text(errors="replace")
        headings = [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall("(?m)^#+ (.*)", text)
        ]
        assert not anchor or anchor in headings, (target, anchor)


def test_help_lists_every_command_once():
    assert sorted(name for names in SECTIONS.values() for name in names) == sorted(get_command(command_line()).commands)


def test_the_sample_proposal_is_well_formed():
    sample = re.search(r"(?s)```json\n(.*?)```", PAGES[ROOT / "docs/model.md"])[1]
    assert Propose.model_validate_json(sample).with_defaults([]).milestones[0].rows[0].item == "T1"


def test_the_tutorial_works_as_written(image, tmp_path):
    tutorial = PAGES[ROOT / "docs/tutorial.md"]
    steps = "".join(re.findall(r"(?s)```sh\n(.*?)```", tutorial)).replace("tabilet-base:1", BASE_IMAGE)
    steps = steps.removeprefix("./install/bootstrap prepare\n")  # it has run, or these tests could not
    typing = f'tabilet() {{ echo confirm | {TABILET} "$@" || [ "$1 $?" = "chat 16" ]; }}\n'
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("LLM_", "XDG_"))}
    environment |= {"HOME": str(tmp_path), "PATH": f"{Path(TABILET).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", typing + steps], cwd=ROOT, env=environment, capture_output=True, text=True)
    project = tmp_path / "tabilet-tutorial/itsdangerous-2.2.0"
    subprocess.run(["docker", "rmi", tag_for(project)], capture_output=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    subjects = subprocess.check_output(["git", "log", "-4", "--format=%s"], cwd=project, text=True)
    assert f"```text\n{subjects}```" in tutorial
    assert "max_rows (1) is reached" in done.stderr
    assert "test_too_many_bytes" in (project.parent / "report.html").read_text()
