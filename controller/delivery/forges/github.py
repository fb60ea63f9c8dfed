"""GitHub, and GitHub Enterprise."""

import contextlib
import os
import subprocess
from collections.abc import Iterator

from ...text import joined
from .forge import Answer, ForgeCheck, Json, Place, Verdict, answer_of
from .github_like import GitHubLike

VERDICTS: dict[str, Verdict] = {
    "success": "passed",
    **dict.fromkeys(("neutral", "skipped"), "skipped"),
    **dict.fromkeys(("failure", "timed_out", "cancelled", "startup_failure"), "failed"),
}


def _is_hosted(place: Place) -> bool:
    return place.site == "https://github.com" or (place.site.startswith("https:") and place.host.endswith(".ghe.com"))


class GitHub(GitHubLike):
    NAME = "GitHub"
    TOKEN_ADVICE = "Run `gh auth login`, or set GH_TOKEN (GH_ENTERPRISE_TOKEN for your own server)."

    @staticmethod
    def serves(place: Place) -> Answer:
        return (
            "yes" if _is_hosted(place) else answer_of(f"{place.site}/api/v3/meta", "verifiable_password_authentication")
        )

    def api(self) -> str:
        return f"https://api.{self.place.host}" if _is_hosted(self.place) else f"{self.place.site}/api/v3"

    def token(self, *, is_own: bool) -> str:
        site, host = self.place.site, self.place.host
        is_the_usual = site == os.environ.get("GITHUB_SERVER_URL", "https://github.com")
        names = ["GH_TOKEN", "GITHUB_TOKEN"] if is_the_usual else []
        if not _is_hosted(self.place) and is_own and os.environ.get("GH_HOST", host) == host:
            names += ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]
        if given := next(filter(None, map(os.environ.get, names)), ""):
            return given.strip()
        # Without the variables, which `gh` would give for any host.
        environment = {name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")}
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            if site.startswith("https:"):
                asked = ["gh", "auth", "token", f"--hostname={host}"]
                answer = subprocess.run(asked, env=environment, capture_output=True, text=True, timeout=30, check=True)
                return answer.stdout.strip()
        return ""

    def open_pulls(self, branch: str) -> Iterator[Json]:
        return self.pages("/pulls", state="open", head=f"{self.place.repository.partition('/')[0]}:{branch}")

    def checks(self, commit: str) -> list[ForgeCheck]:
        runs = [
            ForgeCheck(
                run["name"],
                VERDICTS.get(run.get("conclusion") or "", "pending"),
                joined(*((run.get("output") or {}).get(name) or "" for name in ("title", "summary", "text"))),
                run["id"],
            )
            for run in self.pages(f"/commits/{commit}/check-runs", "check_runs")
        ]
        # A workflow that is queued, between two jobs, or failed to start has no check run that says so.
        workflows = sorted(self.pages("/actions/runs", "workflow_runs", head_sha=commit), key=lambda run: run["id"])
        latest = {(run["workflow_id"], run["event"]): run for run in workflows}.values()
        whole = [
            ForgeCheck(run.get("name") or "workflow", VERDICTS.get(run.get("conclusion") or "", "pending"), "")
            for run in latest
        ]
        return super().checks(commit) + runs + [check for check in whole if check.verdict in ("pending", "failed")]

    def review_comments(self, number: int) -> Iterator[Json]:
        return self.pages(f"/pulls/{number}/comments")

    def merge(self, number: int, commit: str) -> None:
        settings = self.get("")
        methods = {"merge": "allow_merge_commit", "rebase": "allow_rebase_merge", "squash": "allow_squash_merge"}
        method = next((name for name, setting in methods.items() if settings.get(setting)), "merge")
        self.send("PUT", f"/pulls/{number}/merge", {"sha": commit, "merge_method": method})
