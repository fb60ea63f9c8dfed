"""What Tabilet needs of a forge, and the HTTP client that every forge uses."""

import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ....errors import Exit, Stop, not_ready
from ....receipts.debug_log import hide
from ...text import one_line

if TYPE_CHECKING:
    import httpx2

Json = dict[str, Any]
Verdict = Literal["passed", "skipped", "pending", "failed"]
ItemKind = Literal["issue", "pull", "run"]
PullState = Literal["open", "conflicting", "merged", "closed"]
Answer = Literal["yes", "perhaps", "no"]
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


@dataclass(frozen=True)
class Pull:
    number: int
    address: str
    text: str
    # Its head.
    commit: str
    state: PullState


def answer_of(address: str, field: str) -> Answer:
    """Whether an API that gives this field is there. It is asked with no token, which a private one refuses."""
    import httpx2  # slow to import, and most launches meet no forge

    with contextlib.suppress(httpx2.HTTPError, ValueError, TypeError):
        reply = httpx2.get(address, timeout=10)
        if reply.is_success and field in reply.json():
            return "yes"
        if reply.status_code in (401, 403) and "message" in reply.json():
            return "perhaps"
    return "no"


class Forge(ABC):
    NAME = ""
    TOKEN_ADVICE = ""
    TOKEN_SCHEME = "Bearer"
    # What stands between a repository's web address and an item's number.
    ITEM_PATHS: dict[str, ItemKind] = {}
    # Where a project keeps its template for pull requests.
    TEMPLATES: tuple[str, ...] = ()

    def __init__(self, place: Place, *, is_own: bool) -> None:
        import httpx2

        self.place = place
        self._token = self.token(is_own=is_own)
        hide(self._token)
        # The client drops the token on a redirect to another host.
        headers = {"Authorization": f"{self.TOKEN_SCHEME} {self._token}"} if self._token else {}
        self._client = httpx2.Client(base_url=self.endpoint(), headers=headers, timeout=60, follow_redirects=True)

    @staticmethod
    @abstractmethod
    def serves(place: Place) -> Answer: ...

    @abstractmethod
    def endpoint(self) -> str:
        """The repository's address in the API. Every request's path is below it."""

    @abstractmethod
    def token(self, *, is_own: bool) -> str:
        """The user's, or "". `is_own` is true for the site of one of the project's remotes."""

    @abstractmethod
    def open_pull(self, branch: str) -> Pull | None:
        """The open pull request from this branch of the repository itself, and not of a fork."""

    @abstractmethod
    def create_pull(self, branch: str, target: str, title: str, text: str) -> Pull: ...

    @abstractmethod
    def describe_pull(self, number: int, text: str) -> None: ...

    @abstractmethod
    def pull(self, number: int) -> Pull: ...

    @abstractmethod
    def merge(self, number: int, commit: str) -> None:
        """Only if the pull request's head is still this commit."""

    @abstractmethod
    def checks(self, commit: str) -> list[ForgeCheck]: ...

    @abstractmethod
    def required_checks(self, branch: str) -> list[str]: ...

    @abstractmethod
    def reviews(self, number: int) -> dict[str, str]:
        """Each reviewer's last word: "approved", "wants changes" or "dismissed"."""

    @abstractmethod
    def job_log(self, job: int) -> str:
        """Its end, or "" where the forge will not give it."""

    @abstractmethod
    def discussion(self, number: int, *, is_pull: bool) -> str: ...

    @abstractmethod
    def failed_jobs(self, run: int) -> str: ...

    def require_token(self) -> None:
        if not self._token:
            raise not_ready(f"There is no token for {self.place.site}.", self.TOKEN_ADVICE)

    def send(self, method: str, path: str, body: Json | None = None, **query: str | int) -> "httpx2.Response":
        import httpx2

        address = str(self._client.base_url).rstrip("/") + path
        try:
            reply = self._client.request(method, address, json=body, params=query)
        except httpx2.HTTPError as error:
            raise not_ready(f"{self.place.site} cannot be reached: {error}.", "Run it again later.") from error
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
            raise not_ready(
                f"{self.place.site} answered {path} with no JSON.", "Check the remote's address."
            ) from error

    def pages(self, path: str, under: str = "", **query: str) -> Iterator[Json]:
        """A server may give shorter pages than were asked for, so only an empty or repeated one is the end."""
        before = None
        for number in itertools.count(1):
            page = self.get(path, page=number, per_page=PAGE, limit=PAGE, **query)
            if not (listed := page.get(under) if under else page) or listed == before:
                return
            if number > MOST_PAGES:
                raise not_ready(f"{path} has more than {MOST_PAGES} pages.", "Look at it on the forge.")
            yield from (before := listed)
