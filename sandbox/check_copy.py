"""A checkout of one exact tree for checks alone, so that nothing the model's commands left can reach them."""

import shutil
from pathlib import Path

from .checkout import Checkout, Survey
from .hazards import remove
from .working_copy import WorkingCopy

SHARED_GIT_FILES = ("config", "packed-refs", "shallow")


class CheckCopy(Checkout):
    """It borrows the working copy's objects. Containers see a Git folder of its own, with the tree staged."""

    def __init__(self, folder: Path, source: WorkingCopy) -> None:
        remove(folder)
        self.folder = folder
        self.git_view = folder / "git"
        self._source = source
        self._tree = ""
        self._used = False
        for needed in ("tree/.git", "git/objects", "git/refs/heads"):
            (folder / needed).mkdir(parents=True)
        for name in SHARED_GIT_FILES:
            if (source.git_dir / name).exists():
                shutil.copyfile(source.git_dir / name, self.git_view / name)
        shutil.copytree(source.git_dir / "info", self.git_view / "info")
        (self.git_view / "HEAD").write_text(f"ref: refs/heads/{source.branch}\n")
        super().__init__(folder / "tree", source.git_dir, self.git_view / "index")

    def hold(self, tree: str, head: str) -> None:
        """Make the files exactly `tree`, with `head` as the commit that they rest on."""
        if self._used:
            self.tidy(self.survey_by_force())
        if tree != self._tree:
            self._tree = ""
            self.git.run("read-tree", "--reset", "-u", tree)
            self._tree = tree
        branch = self.git_view / "refs/heads" / self._source.branch
        branch.parent.mkdir(parents=True, exist_ok=True)
        if head:
            branch.write_text(f"{head}\n")
        else:
            branch.unlink(missing_ok=True)

    def mark_used(self) -> None:
        self._used = True

    def tidy(self, survey: Survey) -> None:
        """Remove what commands left. Tracked files that they changed are written again by the next `hold`."""
        self.discard(survey.untracked + survey.ignored + survey.empty_folders)
        if survey.modified:
            self._tree = ""
        self._used = False
