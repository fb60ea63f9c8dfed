"""Finds commits again after the user has rebased, reset or reverted."""

from collections.abc import Sequence

from .gateway import PLAIN_DIFF, Git

MOST_SEARCHED = 2000


def _patch_ids(git: Git, commits: Sequence[str], *options: str) -> dict[str, str]:
    """Without context, which a rebase may change."""
    listed = "".join(f"{commit}\n" for commit in commits).encode()
    shape = ("--root", "-p", "-U0", "--full-index", *PLAIN_DIFF)
    patches = git.run("diff-tree", "--stdin", *shape, *options, stdin=listed)
    pairs = (line.split() for line in git.line("patch-id", "--stable", stdin=patches).splitlines())
    return {commit: patch for patch, commit in pairs}


def standing_on(git: Git, tip: str, commits: Sequence[str], base: str) -> dict[str, str]:
    """For each of the commits that is in effect at `tip`: itself, or the one that makes its change there."""
    since = [f"^{base}"] if base else []
    on_branch = git.line("rev-list", "--ignore-missing", "--no-merges", "--reverse", tip, *since).split() if tip else []
    own = set(commits)
    standing = {commit: commit for commit in on_branch if commit in own}
    if not (others := [commit for commit in on_branch if commit not in own][-MOST_SEARCHED:]):
        return standing
    makers = {patch: commit for commit, patch in _patch_ids(git, others).items()}
    for commit, patch in _patch_ids(git, [one for one in commits if one not in standing and git.has(one)]).items():
        if patch in makers:
            standing[commit] = makers[patch]
    place = {commit: number for number, commit in enumerate(on_branch)}
    makers = {patch: maker for patch, maker in makers.items() if maker not in standing.values()}
    for commit, undone in _patch_ids(git, list(standing), "-R", "--src-prefix=b/", "--dst-prefix=a/").items():
        if undone in makers and place[makers[undone]] > place[standing[commit]]:
            del standing[commit]
    return standing
