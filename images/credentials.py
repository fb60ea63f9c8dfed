"""The user's settings for private package indexes. Only the step that fetches gets them, in memory."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

NAMES_AN_INDEX = re.compile(r'(?m)(?:index[-_]url|registry = |^url = ").*')
PROXIES = r"(?i:(https?|all|no)_proxy)"


@dataclass
class Credentials:
    # By their path below HOME.
    files: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*(f"~/{name}" for name in self.files), *self.variables]

    def command(self, script: str) -> list[str]:
        """They travel as variables, which unlike arguments no other user can read."""
        carried = {f"TABILET_FILE_{number}": text for number, text in enumerate(self.files.values())}
        writes = [
            f'mkdir -p ~/{shlex.quote(os.path.dirname(name))}; printf %s "${variable}" > ~/{name}; unset {variable}'
            for name, variable in zip(self.files, carried, strict=True)
        ]
        settings = [f"{name}={value}" for name, value in (self.variables | carried).items()]
        return ["env", *settings, "sh", "-ec", "\n".join([*writes, script])]

    @property
    def secrets(self) -> list[str]:
        """Tokens and passwords by their name, their place in an address, or their look in its path."""
        said = "\n".join([*self.files.values(), *(f"{name}={value}" for name, value in self.variables.items())])
        named = re.findall(r"(?i)(?:token|password|_auth)\w*\W+([^\s\"'<]{6,})", said)
        in_address = re.findall(r"://(?:[^/\s:]*:)?([^/\s]{6,})@", said)
        in_address += re.findall(r"(?<=\w/)(?=\w*[A-Z\d])\w{12,}(?=/)", said)
        referred_to = [self.variables.get(name, "") for name in re.findall(r"\$\{(\w+)", said)]
        return list(filter(None, named + in_address + referred_to))

    def redacted(self, output: str) -> str:
        for secret in self.secrets:
            output = output.replace(secret, "[hidden]")
        return output

    def add_logins(self, manifests: Iterable[bytes]) -> None:
        """From `~/.netrc`, those of hosts that are named as an index. Install scripts must not see the others."""
        indexes = NAMES_AN_INDEX.findall(b"\n".join(manifests).decode(errors="replace"))
        named = set(re.findall(r"[\w.-]+", " ".join([*indexes, *self.files.values(), *self.variables.values()])))
        entries = re.findall(r"(?s)(machine\s+(\S+).*?)(?=\bmachine\s|\bdefault\s|\Z)", text_of(Path.home() / ".netrc"))
        # A public forge's login, or a token for uploads to the public index, is never needed to download.
        named -= {"github.com", "gitlab.com"}
        wanted = [entry for entry, host in entries if host in named]
        if logins := [entry for entry in wanted if not re.search(r"password\s+\"?pypi-", entry)]:
            self.files[".netrc"] = "".join(logins)


def text_of(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""


def users_settings(files: Iterable[str] = (), variables: str = "") -> Credentials:
    """These files below HOME, the variables whose names match, and the proxies."""
    wanted = "|".join(filter(None, (PROXIES, variables)))
    return Credentials(
        {name: text for name in files if (text := text_of(Path.home() / name))},
        {name: value for name, value in os.environ.items() if re.fullmatch(wanted, name)},
    )
