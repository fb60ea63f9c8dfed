"""What GitHub's and Gitea's APIs have in common, which is nearly all that Tabilet needs."""

import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ....errors import Exit, Stop
from ...text import clip, joined, one_line

if TYPE_CHECKING:
    import httpx2

Json = dict[str, Any]
Verdict = Literal["passed", "skipped", "pending", "failed"]
PAGE = 50
MOST_PAGES = 200
LOG_CHARS = 12_000


@dataclass(frozen=True)
class Place:
    site: str
    host: str
    # owner/name
    repository: str


@dataclass(frozen=True)
class ForgeCheck:
    name: str
    verdict: Verdict
    detail: str
    # The job whose log the forge can give.
    job: int | None = None


def answers(address: str, field: str) -> bool:
    """Asked with no token."""
    import httpx2  # slow to import, and most launches meet no forge

    with contextlib.suppress(httpx2.HTTPError, ValueError):
        reply = httpx2.get(address, timeout=10)
        return (
            field in reply.json() if reply.is_success else reply.status_code in (401, 403) and "message" in reply.json()
        )
    return False


class Forge(ABC):
    TOKEN_ADVICE = ""

    def __init__(self, place: Place, *, is_own: bool) -> None:
        import httpx2

        self.place = place
        self._token = self.token(is_own=is_own)
        # The client drops the token on a redirect to another host.
        headers = {"Authorization": f"token {self._token}"} if self._token else {}
        self._client = httpx2.Client(
            base_url=f"{self.api()}/repos/{place.repository}", headers=headers, timeout=60, follow_redirects=True
        )

    @staticmethod
    @abstractmethod
    def serves(place: Place) -> bool: ...

    @abstractmethod
    def api(self) -> str: ...

    @abstractmethod
    def token(self, *, is_own: bool) -> str: ...

    @abstractmethod
    def merge(self, number: int, commit: str) -> None:
        """Only if the pull request's head is still this commit."""

    @abstractmethod
    def review_comments(self, number: int) -> Iterator[Json]: ...

    def require_token(self) -> None:
        if not self._token:
            raise Stop(Exit.SETUP, f"There is no token for {self.place.site}.", self.TOKEN_ADVICE)

    def send(self, method: str, path: str, body: Json | None = None, **query: str | int) -> "httpx2.Response":
        import httpx2

        address = str(self._client.base_url).rstrip("/") + path
        try:
            reply = self._client.request(method, address, json=body, params=query)
        except httpx2.HTTPError as error:
            raise Stop(Exit.SETUP, f"{self.place.site} cannot be reached: {error}.", "Run it again later.") from error
        if not reply.is_success:
            said = one_line(reply.text.replace(self._token or "\0", "[hidden]"), 300)
            fix = self.TOKEN_ADVICE if reply.status_code in (401, 403, 404) else "Look at it on the forge."
            code = Exit.STALE if reply.status_code in (405, 409) else Exit.SETUP
            raise Stop(code, f"{self.place.site} answered {method} {path or '/'} with {reply.status_code}: {said}", fix)
        return reply

    def get(self, path: str, **query: str | int) -> Any:
        try:
            return self.send("GET", path, None, **query).json()
        except ValueError as error:
            raise Stop(
                Exit.SETUP, f"{self.place.site} answered {path} with no JSON.", "Check the remote's address."
            ) from error

    def pages(self, path: str, under: str = "", **query: str) -> Iterator[Json]:
        """A server may give shorter pages than were asked for, so only an empty or repeated one is the end."""
        before = None
        for number in itertools.count(1):
            page = self.get(path, page=number, per_page=PAGE, limit=PAGE, **query)
            if not (listed := page.get(under) if under else page) or listed == before:
                return
            if number > MOST_PAGES:
                raise Stop(Exit.SETUP, f"{path} has more than {MOST_PAGES} pages.", "Look at it on the forge.")
            yield from (before := listed)

    def open_pull(self, branch: str) -> Json | None:
        def is_ours(head: Json) -> object:
            return (
                head["ref"] == branch
                and (head.get("repo") or {}).get("full_name", "").lower() == self.place.repository.lower()
            )

        return next((pull for pull in self.open_pulls(branch) if is_ours(pull["head"])), None)

    def create_pull(self, branch: str, target: str, title: str, text: str) -> Json:
        return dict(self.send("POST", "/pulls", {"title": title, "body": text, "head": branch, "base": target}).json())

    def describe_pull(self, number: int, text: str) -> None:
        self.send("PATCH", f"/pulls/{number}", {"body": text})

    def pull(self, number: int) -> Json:
        return dict(self.get(f"/pulls/{number}"))

    def open_pulls(self, branch: str) -> Iterator[Json]:
        return self.pages("/pulls", state="open")

    def checks(self, commit: str) -> list[ForgeCheck]:
        verdicts: dict[str, Verdict] = {
            "success": "passed",
            "skipped": "skipped",
            "failure": "failed",
            "error": "failed",
        }
        latest = {
            status["context"]: status
            for status in sorted(self.pages(f"/commits/{commit}/statuses"), key=lambda status: status["id"])
        }
        return [
            ForgeCheck(
                name,
                verdicts.get(status.get("state") or status["status"], "pending"),
                joined(status.get("description") or "", status.get("target_url") or ""),
            )
            for name, status in latest.items()
        ]

    def required_checks(self, branch: str) -> list[str]:
        found = self.get(f"/branches/{branch}")
        on_github = ((found.get("protection") or {}).get("required_status_checks") or {}).get("contexts")
        return list(on_github or (found.get("enable_status_check") and found.get("status_check_contexts")) or ())

    def reviews(self, number: int) -> dict[str, str]:
        """Each reviewer's last word."""
        words = {
            "APPROVED": "approved",
            "CHANGES_REQUESTED": "wants changes",
            "REQUEST_CHANGES": "wants changes",
            "DISMISSED": "dismissed",
        }
        given = (review for review in self.pages(f"/pulls/{number}/reviews") if review.get("state") in words)
        return {_author(review): "dismissed" if review.get("dismissed") else words[review["state"]] for review in given}

    def job_log(self, job: int) -> str:
        with contextlib.suppress(Stop):  # logs expire, and need more rights than statuses
            return self.send("GET", f"/actions/jobs/{job}/logs").text[-LOG_CHARS:]
        return ""

    def discussion(self, number: int, *, is_pull: bool) -> str:
        issue, said = self.get(f"/issues/{number}"), list(self.pages(f"/issues/{number}/comments"))
        said += [*self.pages(f"/pulls/{number}/reviews"), *self.review_comments(number)] if is_pull else []
        comments = (
            f"{_author(one)}{' on ' + one['path'] if one.get('path') else ''} wrote:\n{clip(one['body'], 4000)}"
            for one in said
            if one.get("body")
        )
        return joined(f"# {issue['title']}", issue.get("body") or "", *comments)

    def failed_jobs(self, run: int) -> str:
        jobs = [job for job in self.pages(f"/actions/runs/{run}/jobs", "jobs") if job.get("conclusion") == "failure"]
        return joined(*(f"# {job['name']} failed\n\n{self.job_log(job['id'])}" for job in jobs[:5])) or "No job failed."


def _author(written: Json) -> str:
    return str((written.get("user") or {}).get("login", "someone"))
