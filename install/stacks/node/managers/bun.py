"""Bun."""

from ...part import DOWNLOADS
from .manager import Manager

MANAGER = Manager(
    program="bun",
    package="bun@1",
    locks=("bun.lock", "bun.lockb"),
    project_files=("bunfig.toml",),
    user_files=(".bunfig.toml",),
    locked="bun install --frozen-lockfile",
    unlocked="bun install",
    add="bun add --lockfile-only",
    everywhere="bun -F '*' test",
    run_binary="bun run",
    settings=f"export BUN_INSTALL_CACHE_DIR={DOWNLOADS}/bun",
)
