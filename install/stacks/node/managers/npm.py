"""npm, which comes with Node."""

from .manager import Manager

MANAGER = Manager(
    program="npm",
    package="",
    locks=("package-lock.json", "npm-shrinkwrap.json"),
    project_files=(".npmrc",),
    locked="npm ci",
    unlocked="npm install --no-package-lock",
    lenient="npm install --no-save --legacy-peer-deps",
    add="npm install --package-lock-only",
    everywhere="npm test --workspaces --if-present",
    run_binary="npx --no --",
)
