"""Gitea and Forgejo."""

import os
import time
from collections.abc import Iterator

from .forge import Answer, Json, Place, Pull, answer_of
from .github_like import GitHubLike

CONFLICT_CHECK_SECONDS = 8


class Gitea(GitHubLike):
    NAME = "Gitea, Forgejo"
    TOKEN_ADVICE = "Set GITEA_TOKEN or FORGEJO_TOKEN to a token that may write to the repository."

    @staticmethod
    def serves(place: Place) -> Answer:
        return answer_of(f"{place.site}/api/v1/version", "version")

    def api(self) -> str:
        return f"{self.place.site}/api/v1"

    def token(self, *, is_own: bool) -> str:
        named = os.environ.get("GITEA_SERVER_URL", "").rstrip("/")
        is_its_host = self.place.site == named if named else is_own
        return (os.environ.get("GITEA_TOKEN") or os.environ.get("FORGEJO_TOKEN") or "").strip() if is_its_host else ""

    def pull(self, number: int) -> Pull:
        """For a few seconds after a push it calls any pull request unmergeable, while it looks for conflicts."""
        deadline = time.monotonic() + CONFLICT_CHECK_SECONDS
        while (found := super().pull(number)).state == "conflicting" and time.monotonic() < deadline:
            time.sleep(0.5)
        return found

    def review_comments(self, number: int) -> Iterator[Json]:
        for review in self.pages(f"/pulls/{number}/reviews"):
            if review.get("comments_count"):
                yield from self.get(f"/pulls/{number}/reviews/{review['id']}/comments")

    def merge(self, number: int, commit: str) -> None:
        method = self.get("").get("default_merge_style") or "merge"
        self.send("POST", f"/pulls/{number}/merge", {"Do": method, "head_commit_id": commit})
