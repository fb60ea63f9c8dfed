"""The seven Agent Skills, their manifest, and installing them for other agents."""

import hashlib
import json
import os
import re
import shlex
from pathlib import Path

from ..errors import not_ready
from ..receipts.state import write_private
from ..sandbox.files import write_files

# Resolved, because an editable install shows the package through links.
SKILLS = Path(__file__).resolve().with_name("skills")
MANIFEST = SKILLS.with_name("skills.sha256")
WRITTEN = ".tabilet-skills.json"


def _digests(root: Path, skills: set[str] | None = None) -> dict[str, str]:
    """Each file's SHA-256, or a word for what is not a plain file."""
    found = {}
    for folder, folders, files in os.walk(root):
        if skills is not None and folder == str(root):
            folders[:], files = skills.intersection(folders), list(skills.intersection(files))
        for path in (Path(folder, name) for name in folders + files):
            if path.is_symlink() or not (path.is_dir() or path.is_file()):
                found[path.relative_to(root).as_posix()] = "linked"
            elif path.is_file():
                found[path.relative_to(root).as_posix()] = hashlib.sha256(path.read_bytes()).hexdigest()
    return found


def manifest_text() -> str:
    return "".join(f"{digest}  {path}\n" for path, digest in sorted(_digests(SKILLS).items()))


def _manifest() -> dict[str, str]:
    lines = MANIFEST.read_text().splitlines() if MANIFEST.is_file() else [f"{'0' * 64}  {MANIFEST.name}"]
    return {line[66:]: line[:64] for line in lines}


def _require_match(root: Path, found: dict[str, str], fix: str) -> None:
    expected, faults = _manifest(), []
    for path in sorted(found.keys() | expected.keys()):
        if found.get(path) == "linked":
            faults.append(f"{path} is a link")
        elif found.get(path) != expected.get(path):
            faults.append(f"{path} is {'missing' if path not in found else 'changed' if path in expected else 'extra'}")
    if faults or (root == SKILLS and root.is_symlink()):
        raise not_ready(f"The skills in {root} do not match their manifest: {'; '.join(faults[:8]) or 'a link'}.", fix)


def verify_bundles() -> dict[str, str]:
    found = _digests(SKILLS)
    _require_match(SKILLS, found, "Reinstall Tabilet.")
    return found


def _skill_names() -> set[str]:
    return {path.partition("/")[0] for path in _manifest()}


def verify_installed(folder: Path) -> None:
    fix = f"Move your changes away, then run `tabilet skills install --to {shlex.quote(str(folder))}`."
    _require_match(folder, _digests(folder, _skill_names()), fix)


def planning_contract(operation: str) -> str:
    """A skill with the references that planning needs, so that each rule is written once."""
    shared = SKILLS / "memory-bank-init"
    # The host writes the Markdown of what `propose` adds, so only the others need the bank's format.
    references = [] if operation == "propose" else sorted(shared.glob("references/*.md"))
    paths = [SKILLS / f"memory-bank-{operation}/SKILL.md", *references]
    texts = [path.read_text(encoding="utf-8").split("\n---\n", 1)[-1].strip() for path in paths]
    for path in sorted(shared.glob("templates/*.md")) if operation == "init" else []:
        texts.append(f"## templates/{path.name}\n\n````markdown\n{path.read_text(encoding='utf-8')}````")
    texts[0] = re.sub(r" ?Follow `\S*references/.*", "", texts[0])
    return "\n\n".join(texts)


def default_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "tabilet/skill-bundles"


def install_bundles(folder: Path) -> list[str]:
    """Copy the skills, all or none, replacing only files that an earlier install wrote and nobody has changed."""
    wanted, present = verify_bundles(), _digests(folder, _skill_names())
    try:
        written = dict(json.loads((folder / WRITTEN).read_bytes()))
    except (OSError, ValueError, TypeError):
        written = {}
    in_the_way = [path for path in present if any(f"{name}/".startswith(f"{path}/") for name in wanted)]
    if foreign := [path for path in in_the_way if present[path] not in (wanted.get(path), written.get(path))]:
        cause = f"{folder / foreign[0]} is not as Tabilet wrote it, so nothing was installed."
        raise not_ready(cause, "Move it away, or choose another folder with `--to`.")
    for path in written.keys() - wanted.keys():
        if present.get(path) == written[path]:
            (folder / path).unlink()
    write_files(folder, {path: (SKILLS / path).read_bytes() for path in wanted})
    write_private(folder / WRITTEN, json.dumps(wanted, indent=1).encode())
    return sorted(_skill_names())


if __name__ == "__main__":
    MANIFEST.write_text(manifest_text())
