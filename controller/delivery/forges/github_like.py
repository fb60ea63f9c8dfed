"""What GitHub's and Gitea's APIs have in common, which is nearly all that Tabilet needs."""

import contextlib
from abc import abstractmethod
from collections.abc import Iterator

from ....errors import Stop
from ...text import clip, joined
from .forge import LOG_CHARS, Forge, ForgeCheck, Json, Pull, PullState, Verdict


class GitHubLike(Forge):
    TOKEN_SCHEME = "token"
    ITEM_PATHS = {"issues": "issue", "pull": "pull", "pulls": "pull", "actions/runs": "run"}
    TEMPLATES = tuple(
        f"{folder}{name}.md"
        for folder in (".github/", ".gitea/", ".forgejo/", "docs/", "")
        for name in ("pull_request_template", "PULL_REQUEST_TEMPLATE")
    )

    @abstractmethod
    def api(self) -> str: ...

    @abstractmethod
    def review_comments(self, number: int) -> Iterator[Json]: ...

    def endpoint(self) -> str:
        return f"{self.api()}/repos/{self.place.repository}"

    def open_pull(self, branch: str) -> Pull | None:
        def is_ours(head: Json) -> object:
            repository = (head.get("repo") or {}).get("full_name", "")
            return head["ref"] == branch and repository.lower() == self.place.repository.lower()

        return next((_pull(pull) for pull in self.open_pulls(branch) if is_ours(pull["head"])), None)

    def create_pull(self, branch: str, target: str, title: str, text: str) -> Pull:
        return _pull(self.send("POST", "/pulls", {"title": title, "body": text, "head": branch, "base": target}).json())

    def describe_pull(self, number: int, text: str) -> None:
        self.send("PATCH", f"/pulls/{number}", {"body": text})

    def pull(self, number: int) -> Pull:
        return _pull(self.get(f"/pulls/{number}"))

    def open_pulls(self, branch: str) -> Iterator[Json]:
        return self.pages("/pulls", state="open")

    def checks(self, commit: str) -> list[ForgeCheck]:
        verdicts: dict[str, Verdict] = {
            "success": "passed",
            "skipped": "skipped",
            "failure": "failed",
            "error": "failed",
        }
        oldest_first = sorted(self.pages(f"/commits/{commit}/statuses"), key=lambda status: status["id"])
        latest = {status["context"]: status for status in oldest_first}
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


def _state(pull: Json) -> PullState:
    if pull.get("merged"):
        return "merged"
    if pull.get("state", "open") != "open":
        return "closed"
    return "conflicting" if pull.get("mergeable") is False else "open"


def _pull(given: Json) -> Pull:
    head = (given.get("head") or {}).get("sha", "")
    return Pull(given["number"], given["html_url"], given.get("body") or "", head, _state(given))
