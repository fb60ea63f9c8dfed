"""Pushes to a bare repository, pull requests on a stand-in forge, claims, and moving a horizon."""

import json
import shlex
import shutil
import signal
import subprocess
import zipfile

import pytest

from support.forge import TOKEN, Forge
from support.project import IMAGE, Project
from support.story import FINISH, call, deliver, propose, put, story, story_of_do, turn
from tabilet.controller.delivery.description import in_template, inert
from tabilet.controller.delivery.forges import place_of
from tabilet.errors import Exit

pytestmark = pytest.mark.logic
CONFIRM = "confirm\n"


@pytest.fixture
def cloned(project, tmp_path):
    project.git("clone", "-q", "--bare", ".", tmp_path / "remote.git")
    project.git("remote", "add", "origin", tmp_path / "remote.git")
    project.there = lambda *args: project.git("--git-dir", tmp_path / "remote.git", *args)
    project.script(story())
    return project


@pytest.fixture
def forge(cloned, tmp_path):
    """A helper that leads to the bare repository stands in for Git's web transport."""
    with Forge(lambda branch: cloned.there("rev-parse", branch)) as started:
        (tmp_path / "bin").mkdir()
        helper = f'read -r _; printf "connect\\n\\n"; read -r _ service; echo; exec "$service" {tmp_path}/remote.git'
        (tmp_path / "bin/git-remote-http").write_text(f"#!/bin/sh\n{helper}\n")
        (tmp_path / "bin/git-remote-http").chmod(0o700)
        cloned.git("remote", "set-url", "origin", started.address.replace("://", "://me:hunter2secret@"))
        cloned.env |= {
            "GIT_EXEC_PATH": str(tmp_path / "bin"),
            "GH_ENTERPRISE_TOKEN": TOKEN,
            "GH_TOKEN": "for-another-host",
        }
        cloned.env["PATH"] += f":{subprocess.getoutput('git --exec-path')}"
        yield started


def do(project, request, item, *flags):
    says = turn(call("finish", summary="Fixes #9, cc @someone <img src=x>"))
    project.script(story_of_do(item, f"Name {item} @team", says))
    return project.run("do", request, "--image", IMAGE, *flags, typed=CONFIRM)


def test_the_preview_marks_what_no_gate_saw_and_later_commits_stay_here(cloned):
    cloned.commit({"before.txt": ""}, "Unpushed")
    cloned.chat()
    verified = cloned.git("rev-parse", "HEAD")
    cloned.commit({"after.txt": ""}, "Later")
    cloned.write({".git/hooks/pre-push": "#!/bin/sh\nexit 1\n"})
    (cloned.root / ".git/hooks/pre-push").chmod(0o700)
    shown = cloned.run("deliver", code=Exit.USAGE).said
    assert ("Unpushed  ! no gate saw" in shown, "Add one\n" in shown, "Later" in shown) == (True, True, False)
    cloned.run("deliver", "--approve", "0" * 64, code=Exit.STALE)
    assert cloned.there("branch", "--format=%(refname:short)") == "main"
    cloned.run("deliver", typed=CONFIRM)
    assert (cloned.there("rev-parse", "tabilet/numbers"), cloned.there("rev-parse", "main")) == (
        verified,
        cloned.start_commit,
    )
    assert "adds a revert" in cloned.run("undo", typed="cancel\n").stdout


def test_a_branch_that_has_moved_is_never_forced(cloned):
    cloned.chat()
    theirs = cloned.there(
        "-c",
        "user.name=T",
        "-c",
        "user.email=t@example.invalid",
        "commit-tree",
        "-p",
        "main",
        "-m",
        "Theirs",
        "main^{tree}",
    )
    cloned.there("update-ref", "refs/heads/main", theirs)
    cloned.run("deliver", "--branch", "main", typed=CONFIRM, code=Exit.STALE)
    assert cloned.there("rev-parse", "main") == theirs


def test_without_the_bank_only_the_rows_go_out_and_their_tree_is_checked(cloned):
    cloned.chat()
    cloned.run("deliver", typed=CONFIRM)
    cloned.run("deliver", "--without-bank", typed=CONFIRM, code=Exit.STALE)
    done = cloned.run("deliver", "--without-bank", "--signoff", "--branch", "topic", typed=CONFIRM)
    assert (
        cloned.there("log", "--format=%B", "main..topic")
        == "Add one\n\nAs asked.\n\nSigned-off-by: Tester <tester@example.invalid>"
    )
    assert (cloned.there("diff", "--name-only", "main", "topic").split(), "Running the checks" in done.stderr) == (
        ["one.py", "test_one.py"],
        True,
    )


def test_work_that_needs_the_bank_is_not_delivered_without_it(cloned):
    needs = {"name": "unit", "argv": ["sh", "-c", "test ! -f one.py || grep -rq 'A number' tabilet"]}
    cloned.script(story(plan=propose("one", checks=[needs])))
    cloned.chat()
    cloned.run("deliver", "--without-bank", typed=CONFIRM, code=Exit.GATES)
    assert cloned.there("branch", "--format=%(refname:short)") == "main"


def test_from_an_issue_to_a_merge_with_a_failure_and_its_repair(cloned, forge):
    cloned.commit({".github/pull_request_template.md": "## Summary\r\n\r\n## Checklist\r\n- [ ] Read\r\n"})
    do(cloned, f"{forge.address}/issues/1", "one")
    assert "Second page." in cloned.brief("row M01/one")
    cloned.run("deliver", "--pr", "--signoff", typed=CONFIRM)
    (pull,) = forge.pulls
    assert "## Summary\n\nCloses #1\n" in pull["body"]
    assert "test\\_one.Case.test" in pull["body"]
    assert not any(text in pull["title"] + pull["body"] for text in ("#9", "@someone", "@team", " <img"))
    assert "Fixes #9" not in cloned.git("log")
    cloned.run("ci", code=Exit.SETUP)
    forge.report(pull["head"]["sha"], unit="success", lint="failure")
    repair = json.loads(cloned.run("ci", "--json", code=Exit.GATES).stdout)["next"]
    cloned.run("ci", "--recover", "Too early", code=Exit.GATES)
    do(cloned, "Repair", "two", *shlex.split(repair)[3:5])
    assert "The linter wants a comment." in cloned.brief("row M01/two")
    assert "on hold" in cloned.run("deliver", "--branch", "other", typed=CONFIRM, code=Exit.GATES).stderr
    cloned.run("deliver", typed=CONFIRM)
    repaired = cloned.there("rev-parse", pull["head"]["ref"])
    assert (
        len(forge.pulls),
        "Add two" in pull["body"],
        cloned.there("log", "--format=%s", f"main..{repaired}").split("\n"),
    ) == (1, True, ["Add two", "Add one", "Mine"])
    forge.required.append("lint")
    forge.report(repaired, unit="success")
    cloned.run("deliver", "--merge", typed=CONFIRM, code=Exit.SETUP)
    forge.report(repaired, unit="success", lint="success")
    cloned.run("ci", "--recover", "A comment was missing")
    cloned.run("deliver", "--merge", typed=CONFIRM)
    assert pull["merged"] == repaired
    assert {token for _, path, _, token in forge.seen if "/meta" not in path} == {f"token {TOKEN}"}
    stored = b"".join(path.read_bytes() for path in cloned.state_folder.rglob("*") if path.is_file())
    assert (TOKEN.encode() in stored, b"hunter2secret" in stored) == (False, False)


def test_only_checks_that_ran_are_a_success_and_a_closed_pull_request_frees_the_hold(cloned, forge):
    cloned.chat()
    cloned.run("deliver", "--pr", typed=CONFIRM)
    commit = forge.pulls[0]["head"]["sha"]
    forge.report(commit, unit="skipped")
    cloned.run("ci", code=Exit.SETUP)
    forge.report(commit, lint="success")
    for conclusion, code in ((None, 17), ("action_required", 17), ("startup_failure", 24)):
        forge.workflows[:] = [{"id": 1, "workflow_id": 1, "event": "push", "conclusion": conclusion}]
        cloned.run("deliver", "--merge", typed=CONFIRM, code=code)
    forge.pulls[0]["state"] = "closed"
    assert not json.loads(cloned.run("ci", "--recover", "Dropped", "--json", code=Exit.GATES).stdout)["on_hold"]
    cloned.run("undo", typed=CONFIRM)
    assert "was undone" in cloned.run("deliver", "--branch", "other", code=Exit.STALE).stderr


def test_a_token_never_goes_to_a_host_that_is_no_remote(project):
    with Forge(str) as stranger:
        project.env |= dict.fromkeys(("GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITEA_TOKEN"), TOKEN)
        do(project, f"{stranger.address}/issues/1", "one")
    assert {token for *_, token in stranger.seen} == {None}


def test_a_delivery_that_is_killed_at_any_step_is_finished_once(cloned, forge, tmp_path):
    cloned.chat()
    cloned.there("config", "core.logAllRefUpdates", "always")
    # Each run has less left to do, so these fall on the record, the push, the read-back and the pull request.
    for step in (1, 2, 2, 3, 3, 4):
        done = cloned.run("deliver", "--pr", "--signoff", typed=CONFIRM, code=None, crash=("delivery", step))
        if done.returncode != -signal.SIGKILL:
            break
    assert (done.returncode, step, len(forge.pulls)) == (0, 4, 1)
    assert len(cloned.there("reflog", "tabilet/numbers").splitlines()) == 1


def clone_of(project, folder):
    other = Project(folder, {}, "clone", project.has_engine)
    other.git("remote", "add", "origin", project.git("remote", "get-url", "origin"))
    other.git("pull", "-q", "origin", "main")
    return other


def test_of_two_clones_that_race_for_a_claim_one_wins_and_only_a_takeover_moves_it(cloned, tmp_path):
    both = [cloned, clone_of(cloned, tmp_path / "other")]
    digests = []
    for one in both:
        one.script(story([deliver("one")]))
        planned = one.run(
            "plan", "--image", IMAGE, "--request", "One", "--claim", "origin", "--out", "../plan", "--json"
        )
        digests.append(json.loads(planned.stdout.splitlines()[-1])["digest"])
    racing = [
        one.spawn("run", "--plan", "../plan", "--approve", digest) for one, digest in zip(both, digests, strict=True)
    ]
    codes = [(process.communicate(), process.returncode)[1] for process in racing]
    assert sorted(codes) == [19, 22]
    winner, loser = both if codes[0] == 22 else both[::-1]
    loser.script(story())
    assert "claimed on origin by Tester" in loser.chat("--claim", "origin", code=Exit.LOCKED).stderr
    assert "takes over M01" in loser.chat("--claim", "origin", "--take-over").stdout
    assert '"released"' in cloned.there("log", "-1", "--format=%B", "refs/tabilet/claims/M01")
    cloned.there("update-ref", "refs/tabilet/claims/M01", "main")
    assert "malformed" in winner.run("resume", code=Exit.SETUP).stderr


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_claims_and_commits_are_signed_and_a_strangers_claim_is_refused(cloned):
    key, allowed = cloned.home / "key", cloned.home / "allowed"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    allowed.write_text(f"tester@example.invalid {key.with_suffix('.pub').read_text()}")
    signing = {
        "gpg.format": "ssh",
        "user.signingkey": key,
        "commit.gpgsign": "true",
        "gpg.ssh.allowedSignersFile": allowed,
    }
    for name, value in signing.items():
        cloned.git("config", name, value)
    cloned.chat("--claim", "origin")
    cloned.run("deliver", "--branch", "topic", typed=CONFIRM)
    for ref in ("refs/tabilet/claims/M01", "topic"):
        cloned.git("verify-commit", cloned.there("rev-parse", ref))
    allowed.write_text("")
    cloned.git("reset", "--hard", cloned.start_commit)
    assert "allowed signers" in cloned.chat("--claim", "origin", code=Exit.SETUP).stderr


@pytest.mark.engine
@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs Git LFS")
def test_the_users_own_large_files_go_out_with_their_commit(cloned, tmp_path):
    cloned.git("lfs", "install", "--local")
    cloned.commit({".gitattributes": "*.bin filter=lfs -text\n", "weights.bin": "WEIGHTS"})
    cloned.chat()
    cloned.run("deliver", typed=CONFIRM)
    assert [path.read_text() for path in tmp_path.glob("remote.git/lfs/objects/*/*/*")] == ["WEIGHTS"]


def test_an_imported_horizon_goes_on_and_brings_no_evidence_or_stray_file(cloned, tmp_path):
    cloned.script(story(plan=propose("one", "two"), others={"row M01/two": [turn(put("two.py", "VALUE = 1\n"))]}))
    cloned.chat(code=Exit.PROVIDER_UNUSABLE)
    cloned.run("export", "--out", tmp_path / "moved")
    with zipfile.ZipFile(tmp_path / "moved", "a") as archive:
        archive.writestr("../stray", "")
    other = clone_of(cloned, tmp_path / "other")
    (tmp_path / "cut").write_bytes((tmp_path / "moved").read_bytes()[:-99])
    other.run("import", "--from", tmp_path / "cut", code=Exit.USAGE)
    other.run("import", "--from", tmp_path / "moved", typed="cancel\n")
    assert (other.subjects(), other.receipt_files()) == ([], [])
    other.run("import", "--from", tmp_path / "moved", typed=CONFIRM)
    assert (other.checks("green"), list(tmp_path.rglob("stray"))) == ([], [])
    other.script(story(others={"row M01/two": [FINISH, turn(deliver("two")["calls"][1]), FINISH]}))
    other.run("resume")
    assert other.subjects() == ["Plan: Numbers", "Add one", "Add two", "Close M01"]
    assert "Add one  ! no gate saw" in other.run("deliver", typed="cancel\n").stdout


@pytest.mark.parametrize("text", ["@me", "fixes #1", "closes a/b#1", "GH-1", "!1", "https://a.invalid/b/c/issues/1"])
def test_a_models_text_names_nobody_and_nothing(text):
    assert (inert(text) != text, inert(text).replace("\u2060", "")) == (True, text)


def test_without_a_fitting_heading_the_template_follows_the_evidence():
    assert in_template("- [ ] Read\n", "Evidence") == "Evidence\n\n- [ ] Read"


@pytest.mark.parametrize(
    ("address", "site"),
    [
        ("git@forge.invalid:a/b.git", "https://forge.invalid"),
        ("ssh://git@forge.invalid:2222/a/b", "https://forge.invalid"),
        ("http://me:secret@localhost:3000/git/a/b.git/", "http://localhost:3000/git"),
    ],
)
def test_a_remotes_forge_is_found_from_any_address(address, site):
    assert (place_of(address).site, place_of(address).repository) == (site, "a/b")
