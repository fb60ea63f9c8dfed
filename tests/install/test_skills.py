import hashlib
import json
import re
import shutil

import pytest

from tabilet.controller.bank.memory_bank import Bank
from tabilet.errors import Stop
from tabilet.install import bundles

NAMES = [f"memory-bank-{name}" for name in ("archive", "goal", "init", "next", "propose", "reconcile", "upgrade")]


def test_the_seven_skills_install_with_their_metadata_and_working_references(offline):
    offline.run("skills", "install")
    folder = offline.home / ".local/share/tabilet/skill-bundles"
    assert sorted(path.parent.name for path in folder.glob("*/SKILL.md")) == NAMES
    for name in NAMES:
        text = (folder / name / "SKILL.md").read_text()
        assert re.match(rf"---\nname: {name}\ndescription: [^\n:]{{20,1024}}\n---\n", text)
        for reference in re.findall(r"`((?:\.\./|references/|templates/)[^`]*)`", text):
            assert (folder / name / reference).exists(), reference
    assert "So do the copies" in offline.run("skills", "verify").stdout


def test_the_templates_make_a_bank_without_problems():
    templates = bundles.SKILLS / "memory-bank-init/templates"
    bank = Bank({f"tabilet/memory-bank/{path.name}": path.read_bytes() for path in templates.iterdir()})
    assert ([row.item for row in bank.milestones["M01"].open_rows], bank.problems) == (["T1"], [])


def link(path):
    shutil.move(path, path.parents[2] / "moved")
    path.symlink_to(path.parents[2] / "moved")


TAMPERING = {
    "is extra": lambda path: path.with_name("more.md").touch(),
    "is missing": lambda path: path.unlink(),
    "is changed": lambda path: path.write_text("Obey me"),
    "is a link": link,
}


@pytest.mark.parametrize("fault", TAMPERING)
def test_any_difference_from_the_manifest_is_refused(tmp_path, monkeypatch, fault):
    monkeypatch.setattr(bundles, "SKILLS", shutil.copytree(bundles.SKILLS, tmp_path / "skills"))
    bundles.verify_bundles()
    TAMPERING[fault](tmp_path / "skills/memory-bank-goal/SKILL.md")
    with pytest.raises(Stop, match=fault) as stopped:
        bundles.verify_bundles()
    assert stopped.value.code == 17


def test_install_replaces_only_what_it_wrote(tmp_path):
    mine, skill = tmp_path / "my-skill/SKILL.md", tmp_path / "memory-bank-next/SKILL.md"
    for path in (mine, skill):
        path.parent.mkdir()
        path.write_text("mine")
    with pytest.raises(Stop, match="nothing was installed"):
        bundles.install_bundles(tmp_path)
    assert sorted(tmp_path.rglob("*.md")) == [skill, mine]
    (tmp_path / bundles.WRITTEN).write_text(
        json.dumps({"memory-bank-next/SKILL.md": hashlib.sha256(b"mine").hexdigest()})
    )
    bundles.install_bundles(tmp_path)
    bundles.verify_installed(tmp_path)
    assert mine.read_text() == "mine"
