"""pnpm."""

import re

from ...committed import Folder
from ...part import DOWNLOADS
from .manager import Manager


class Pnpm(Manager):
    def for_project(self, folder: Folder, version: str) -> Manager:
        # Lock files of versions 5 and 6 are read only by pnpm 7 and 8.
        old = re.match(r"lockfileVersion: '?([56])", folder.text("pnpm-lock.yaml"))
        return super().for_project(folder, version or (str(int(old[1]) + 2) if old else ""))


MANAGER = Pnpm(
    program="pnpm",
    package="pnpm@10",
    locks=("pnpm-lock.yaml",),
    sure_signs=("pnpm-workspace.yaml",),
    project_files=("pnpm-workspace.yaml", ".pnpmfile.cjs"),
    locked="pnpm install --frozen-lockfile",
    unlocked="pnpm install",
    add="pnpm add --lockfile-only --ignore-workspace-root-check",
    everywhere="pnpm -r test",
    run_binary="pnpm exec",
    settings=f"export npm_config_store_dir={DOWNLOADS}/pnpm pnpm_config_store_dir={DOWNLOADS}/pnpm",
    # Each of these would send it to the network, for example on a commit that pins another version.
    environment={
        "pnpm_config_verify_deps_before_run": "false",
        "pnpm_config_update_notifier": "false",
        "npm_config_manage_package_manager_versions": "false",
        "npm_config_package_manager_strict": "false",
    },
)
