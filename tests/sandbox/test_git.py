"""The repository's shapes, the gateway, the working copy and landing, on real Git."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from support.ordinary_user import small_disk
from support.workspace import copy_of
from tabilet.errors import Stop
from tabilet.sandbox.files import remove
from tabilet.sandbox.git import landing
from tabilet.sandbox.git.gateway import GitFailed
from tabilet.sandbox.git.repository import Repository


def used_filter(project):
    project.commit({".gitattributes": "*.py filter=tidy\n"})
    project.git("config", "--global", "filter.tidy.smudge", "cat")


SHAPES = {
    "among the project's files": lambda p: p.git("init", "-q", "--separate-git-dir", str(p.root / "apart")) and None,
    "core.worktree": lambda p: p.git("config", "core.worktree", str(p.home)),
    "not the top": lambda p: p.root / "tabilet",
    "not a Git repository": lambda p: p.home,
    "Git filter 'tidy'": used_filter,
    "which a commit could change": lambda p: p.git("config", "include.path", "../team.gitconfig"),
    "merge is under way": lambda p: p.write({".git/MERGE_HEAD": p.start_commit}),
    "rebase is under way": lambda p: p.write({".git/rebase-merge/head-name": ""}),
    "detached": lambda p: p.git("switch", "-q", "--detach"),
    "uncommitted changes: zero.py.$": lambda p: p.write({"new/file": "", "zero.py": ""}),
}


def check(root):
    repository = Repository(root)
    repository.check_shape()
    repository.check_ready(allow_dirty=False)
    return repository


@pytest.mark.parametrize("cause", SHAPES)
def test_an_unsafe_shape_is_refused_with_its_mend(at_home, cause):
    root = SHAPES[cause](at_home) or at_home.root
    with pytest.raises(Stop, match=cause) as stopped:
        check(root)
    assert (stopped.value.code, bool(stopped.value.fix)) == (17, True)


def test_a_nested_mount_is_refused(at_home):
    with small_disk(at_home.root / "out", "1M"), pytest.raises(Stop, match="separate mount"):
        check(at_home.root)


def test_only_an_ignored_real_folder_without_sockets_can_be_shared(at_home):
    at_home.write({"vendor/a": "", "plain/a": "", "out/a": ""})
    (at_home.root / "vendor/link").symlink_to(at_home.home)
    os.mkfifo(at_home.root / "out/pipe")
    repository = Repository(at_home.root)
    assert repository.check_shares([f"{at_home.root}/vendor/", "vendor"]) == ["vendor"]
    for refused in ("plain", "tabilet", ".", "..", ".git", "vendor/link", "vendor/a", "missing", "out"):
        with pytest.raises(Stop, match="Cannot share"):
            repository.check_shares([refused])


def commit_in(copy, files):
    head = copy.head()
    return head, copy.commit(copy.tree_with_files(head, files), head, "Change\n")


def test_no_setting_or_variable_makes_git_launch_a_program(at_home, monkeypatch):
    trap = at_home.home / "trap"
    trap.write_text(f'#!/bin/sh\necho "$0" >> {at_home.home}/sprung\n')
    trap.chmod(0o755)
    at_home.commit({".gitattributes": "*.py diff=x\n*.new filter=idle\n"})
    for hook in ("post-merge", "post-index-change", "reference-transaction", "pre-auto-gc"):
        (at_home.root / ".git/hooks" / hook).symlink_to(trap)
    keys = "core.fsmonitor core.pager core.editor credential.helper diff.external diff.x.textconv gpg.program"
    for key in f"{keys} filter.idle.clean filter.idle.smudge filter.idle.process hook.h.command".split():
        at_home.git("config", "--global", key, str(trap))
    for key in ("commit.gpgSign", "merge.verifySignatures", "filter.idle.required", "log.showSignature"):
        at_home.git("config", "--global", key, "true")
    at_home.git("config", "branch.main.mergeOptions", "--no-ff --squash")
    for name, value in {
        "GIT_EXTERNAL_DIFF": trap,
        "GIT_DIR": "/nowhere",
        "GIT_CONFIG_PARAMETERS": f"'core.fsmonitor'='{trap}'",
        "LLM_API_KEY": "k",
    }.items():
        monkeypatch.setenv(name, str(value))
    repository, copy = check(at_home.root), copy_of(at_home)
    old, new = commit_in(copy, {"zero.py": b"changed\n", "a.new": b"x", "a[1].txt": b""})
    landing.Branch(repository, "main").land(copy.git, old, new)
    assert "+changed" in repository.git.diff(old, new)
    assert repository.git.line("log", "-1", "--format=%H %an") == f"{new} Tester"
    assert "LLM_API_KEY" not in repository.git.line("-c", "alias.show-env=!env", "show-env")
    assert not (at_home.home / "sprung").exists()


def test_git_is_stopped_at_its_time_limit(at_home):
    copy = copy_of(at_home)
    os.mkfifo(copy.root / "tabilet/.gitignore")
    with pytest.raises(GitFailed, match="time limit"):
        copy.git.run("status", seconds=0.3)


def test_the_copy_holds_the_branchs_history_and_tags_and_nothing_else(at_home):
    at_home.git("tag", "-am", "First", "v1")
    at_home.git("remote", "add", "origin", "https://user:private@example.invalid/r")
    at_home.git("switch", "-qc", "other")
    at_home.commit({"a": "private branch"})
    at_home.git("tag", "v2")
    at_home.git("switch", "-q", "main")
    at_home.write({"zero.py": "private stash"})
    at_home.git("stash", "-q")
    copy = copy_of(at_home)
    assert (
        b"private"
        not in copy.git.run("cat-file", "--batch-all-objects", "--batch") + (copy.git_dir / "config").read_bytes()
    )
    assert (copy.git.line("describe"), copy.git.line("status", "--porcelain")) == ("v1", "")


def test_staging_follows_files_that_become_folders_or_links(at_home):
    at_home.commit({"a[1].txt": "x", "a1.txt": "x", "d/f": "x", "e/f": "x"})
    copy = copy_of(at_home)
    for name in ("d", "e", "zero.py"):
        remove(copy.root / name)
    (copy.root / "d").write_text("now a file")
    (copy.root / "e").symlink_to("tabilet")
    (copy.root / "zero.py").mkdir()
    for name in ("zero.py/inner", "a[1].txt", os.fsdecode(b"caf\xe9\n")):
        (copy.root / name).write_text("new")
    changes = copy.git.changes(copy.head(), copy.stage(copy.survey().changed))
    assert {c.path for c in changes if c.deleted} == {"d/f", "e/f", "zero.py"}
    assert {c.path for c in changes if not c.deleted} == {
        "d",
        "e",
        "zero.py/inner",
        "a[1].txt",
        os.fsdecode(b"caf\xe9\n"),
    }
    copy.reset(copy.head())
    assert copy.survey().changed == []


def test_a_tree_of_any_depth_and_mode_can_be_removed(tmp_path):
    (top := tmp_path / "top").mkdir()
    subprocess.run(
        ["python3", "-c", "import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')\nos.chmod('..', 0)"],
        cwd=top,
        check=True,
    )
    remove(top)
    assert not top.exists()


@pytest.mark.parametrize(
    "mine", [{"zero.py": "mine"}, {"new.py": "mine"}, {".env": "mine"}, {"out/kept": "mine"}], ids=str
)
def test_a_landing_overwrites_nothing_tracked_untracked_or_ignored(at_home, mine):
    copy = copy_of(at_home)
    old, new = commit_in(copy, dict.fromkeys(("zero.py", "new.py", ".env", "out"), b"theirs"))
    at_home.write(mine)
    with pytest.raises(Stop, match="cannot land"):
        landing.Branch(copy.repository, "main").land(copy.git, old, new)
    assert ({name: at_home.text(name) for name in mine}, at_home.git("rev-parse", "main")) == (mine, old)


def test_a_branch_in_use_in_another_worktree_is_not_moved(at_home):
    copy = copy_of(at_home)
    at_home.git("switch", "-qc", "other")
    at_home.git("worktree", "add", "-q", str(at_home.home / "linked"), "main")
    with pytest.raises(Stop, match="another worktree"):
        landing.Branch(copy.repository, "main").land(copy.git, *commit_in(copy, {"a": b""}))


@pytest.mark.parametrize("zero", ["new", "ne", None, "mine"])
def test_a_half_finished_landing_is_completed_unless_a_file_is_the_users(at_home, zero):
    copy = copy_of(at_home)
    old, new = commit_in(copy, {"a.py": b"new", "b.py": b"new", "zero.py": b"new", "test_zero.py": None})
    copy.repository.git.receive(copy.git, new, known=old)
    at_home.write({".git/index.lock": "", "a.py": "new", "zero.py": zero or ""})
    for gone in ["test_zero.py"] + ["zero.py"] * (not zero):
        (at_home.root / gone).unlink()
    if zero == "mine":
        with pytest.raises(Stop, match=r"zero\.py matches neither"):
            landing.Branch(copy.repository, "main").clear_interrupted(copy.git, old, new)
        assert at_home.text("zero.py") == "mine"
        return
    landing.Branch(copy.repository, "main").clear_interrupted(copy.git, old, new)
    landing.Branch(copy.repository, "main").land(copy.git, old, new)
    assert (at_home.git("rev-parse", "main"), at_home.git("status", "--porcelain")) == (new, "")


def test_a_landing_that_waited_for_a_lock_looks_at_head_again(at_home, monkeypatch):
    copy, old, lock = copy_of(at_home), at_home.start_commit, at_home.root / ".git/index.lock"
    new = copy.commit(copy.tree_with_files(old, {"one.py": b"1\n"}), old, "Add one\n")

    def finish_switching(_seconds):
        lock.unlink()
        at_home.git("switch", "-qc", "mine")

    lock.touch()
    monkeypatch.setattr(landing, "time", SimpleNamespace(monotonic=lambda: 0, sleep=finish_switching))
    landing.Branch(copy.repository, "main").land(copy.git, old, new)
    assert (at_home.git("rev-parse", "main"), at_home.git("rev-parse", "mine")) == (new, old)


def test_a_strangers_unreadable_folder_does_not_stop_a_recovery(at_home):
    descend = "import os\nfor _ in range(30): os.mkdir('d' * 200); os.chdir('d' * 200)\nprint(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", descend], cwd=at_home.home, **pipes) as stranger:
        stranger.stdout.readline()
        assert not landing._git_at_work(at_home.root)


def test_under_reftable_an_operation_is_seen_and_a_killed_landing_is_finished(at_home):
    if subprocess.run(
        ["git", "refs", "migrate", "--ref-format=reftable"], cwd=at_home.root, capture_output=True
    ).returncode:
        pytest.skip("needs Git 2.48 or later")
    copy = copy_of(at_home)
    at_home.git("update-ref", "CHERRY_PICK_HEAD", "HEAD")
    assert copy.repository.operation() == "cherry-pick"
    at_home.git("update-ref", "-d", "CHERRY_PICK_HEAD")
    old, new = commit_in(copy, {"a.py": b"new"})
    copy.repository.git.receive(copy.git, new, known=old)
    at_home.write({".git/reftable/tables.list.lock": ""})
    landing.Branch(copy.repository, "main").clear_interrupted(copy.git, old, new)
    landing.Branch(copy.repository, "main").land(copy.git, old, new)
    assert (at_home.git("rev-parse", "main"), at_home.text("a.py")) == (new, "new")
