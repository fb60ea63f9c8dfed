"""The user's settings for private package indexes. Only the step that fetches gets them, in memory."""

import configparser
import contextlib
import json
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from .stacks.part import Part

UV_SETTINGS = ".config/uv/uv.toml"
FILES = {
    "python": (UV_SETTINGS, ".config/pip/pip.conf", ".config/pypoetry/auth.toml", ".config/pdm/config.toml"),
    "node": (".npmrc", ".yarnrc.yml", ".bunfig.toml"),
    "rust": (".cargo/config.toml",),
    "java": (".m2/settings.xml",),
}
VARIABLES = {
    "python": r"PIP_(EXTRA_)?INDEX_URL|UV_(DEFAULT_|EXTRA_)?INDEX\w*|POETRY_HTTP_BASIC_\w+|PDM_PYPI_\w+",
    "node": r"(?i:npm_config_registry)|NPM_TOKEN|NODE_AUTH_TOKEN|YARN_NPM_\w+",
    "go": r"GO(PRIVATE|NOPROXY|NOSUMDB|SUMDB)",
    "rust": r"CARGO_REGISTRIES_\w+",
}
PROXIES = r"(?i:(https?|all|no)_proxy)"
# Other lines name paths of this machine.
NPM_LINES = re.compile(r"(?m)^\s*(?:(?:@[\w.-]+:)?registry|//\S+:\w+|_auth\w*|always-auth)\s*=.*$")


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
        in_address = re.findall(r"://(?:[^/\s:]*:)?([^/\s]{6,})@", said) + re.findall(
            r"(?<=\w/)(?=\w*[A-Z\d])\w{12,}(?=/)", said
        )
        referred_to = [self.variables.get(name, "") for name in re.findall(r"\$\{(\w+)", said)]
        return list(filter(None, named + in_address + referred_to))

    def redacted(self, output: str) -> str:
        for secret in self.secrets:
            output = output.replace(secret, "[hidden]")
        return output


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""


def _indexes_for_uv(pip_settings: str) -> str:
    """uv does not read pip's settings, and would look for a private name in the public index."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with contextlib.suppress(configparser.Error):
        parser.read_string(pip_settings)
    said = {key.replace("_", "-"): value for section in parser.values() for key, value in section.items()}
    extra = (os.environ.get("PIP_EXTRA_INDEX_URL") or said.get("extra-index-url", "")).split()
    main = (os.environ.get("PIP_INDEX_URL") or said.get("index-url", "")).split()
    # As a settings file, since `uv add` would copy a variable's index into the project.
    return "".join(f"[[index]]\nurl = {json.dumps(url)}\ndefault = {json.dumps(url in main)}\n" for url in extra + main)


def credentials_for(part: Part, project: Path) -> Credentials:
    files = {name: _text(Path.home() / name) for name in FILES.get(part.stack, ())}
    wanted = "|".join(filter(None, (PROXIES, VARIABLES.get(part.stack))))
    variables = {name: value for name, value in os.environ.items() if re.fullmatch(wanted, name)}
    if part.stack == "node":
        personal = files[".npmrc"]
        own = project / part.folder / ".npmrc"
        if own.resolve() == own and own.relative_to(project).as_posix() not in part.manifests:  # ignored, for its token
            personal += f"\n{_text(own)}"
        files[".npmrc"] = "\n".join(NPM_LINES.findall(personal))
        # Only the user's own file may name further variables: a committed one could ask for any secret.
        variables |= {
            name: os.environ[name] for name in re.findall(r"\$\{(\w+)", files[".npmrc"]) if name in os.environ
        }
    if part.stack == "python":
        pip = files[".config/pip/pip.conf"] or _text(Path.home() / ".pip/pip.conf") or _text(Path("/etc/pip.conf"))
        files[".config/pip/pip.conf"] = ""
        if "index" not in files[UV_SETTINGS] and (indexes := _indexes_for_uv(pip)):
            files[UV_SETTINGS] += f"\n{indexes}"
    if part.stack == "go" and os.environ.get("GOPROXY"):
        variables["TABILET_GOPROXY"] = os.environ["GOPROXY"]
    if part.stack in ("python", "go") and (
        netrc := _entries_for(_text(Path.home() / ".netrc"), part, files, variables)
    ):
        files[".netrc"] = netrc
    return Credentials({name: text for name, text in files.items() if text}, variables)


def _entries_for(netrc: str, part: Part, files: dict[str, str], variables: dict[str, str]) -> str:
    """The logins of hosts that are named as an index. Install scripts must not see the user's others."""
    indexes = re.findall(r"(?i)(?:index|url|registry).*", b"\n".join(part.manifests.values()).decode(errors="replace"))
    named = " ".join([*indexes, *files.values(), *variables.values()])
    entries = re.findall(r"(?s)(machine\s+(\S+).*?)(?=\bmachine\s|\bdefault\s|\Z)", netrc)
    return "".join(entry for entry, host in entries if host in named and host not in ("github.com", "gitlab.com"))
