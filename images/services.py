"""The services that a project's Compose files, dev container and CI workflows name. They only ever suggest."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ..errors import bad_usage
from ..receipts.plan import SandboxTerms, Service
from ..sandbox.containers.services import health_command
from .stacks import ci, committed
from .stacks.committed import Committed, Folder, dig

COMPOSE_FILES = tuple(
    f"{folder}*compose*.{suffix}"
    for folder in ("", ".devcontainer/", "docker/", "tests/")
    for suffix in ("yml", "yaml")
)


@dataclass(frozen=True)
class Suggestion:
    service: Service
    # The variables by which the project's tests find it.
    env: dict[str, str]


def _plain(value: object) -> str:
    """A variable takes its default. The user's own environment is never read: it holds their secrets."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    reference = r"\$\$|\$\{\w+(?::?-([^}]*))?[^}]*\}"
    return re.sub(reference, lambda found: "$" if found[0] == "$$" else found[1] or "", text)


def _variables(given: Any) -> dict[str, str]:
    pairs = given.items() if isinstance(given, dict) else (str(entry).partition("=")[::2] for entry in given)
    known = ((name, _with_ports(value)) for name, value in pairs if value not in (None, ""))
    return {str(name): _plain(value) for name, value in known if "${{" not in str(value)}


def _with_ports(value: object) -> object:
    """A workflow asks which port a service's was mapped to. Here none is mapped."""
    asked = r"\$\{\{\s*job\.services\.[\w-]+\.ports\[['\"]?(\d+)['\"]?\]\s*\}\}"
    return re.sub(asked, r"\1", value) if isinstance(value, str) else value


def _leading_to(service: Service, said: Any, users: list[Any]) -> dict[str, str]:
    """The variables that lead tests to the service. A project may set one name anew for each of its databases."""
    kind = os.path.basename(service.image).partition(":")[0]
    mappings = (re.search(r"(\d+):(\d+)(?:/tcp)?$", str(entry)) for entry in dig(said, "ports"))
    published = {found[1]: found[2] for found in mappings if found}
    signs = "|".join(map(re.escape, (service.name, kind, *map(str, service.ports), *published)))
    usual_names = "|^PG|^DATABASE|^DB_" if re.search("postg|sql|maria", kind) else ""
    pairs = [pair for given in users for pair in _variables(given).items()]
    telling_name = re.compile(signs + usual_names, re.IGNORECASE)
    by_name = {name: value for name, value in pairs if telling_name.search(name) and "://" not in value}
    by_value = {name: value for name, value in pairs if re.search(signs, value, re.IGNORECASE)}
    return {
        name: re.sub(r"(?<![^:])\d+\b", lambda port: published.get(port[0], port[0]), value)
        for name, value in (by_name | by_value).items()
    }


def _ports(given: Any) -> list[int]:
    inner = (str(entry.get("target") if isinstance(entry, dict) else entry).rpartition(":")[2] for entry in given)
    return [int(found[1]) for port in inner if (found := re.fullmatch(r"(\d+)(/tcp)?", port))]


def _service(name: str, said: Any) -> Service:
    """Never a mount, a privilege or a published port."""
    command, options = dig(said, "command") or [], shlex.split(str(dig(said, "options") or ""))
    options = [word for option in options for word in option.split("=", option.startswith("--"))]
    health = dig(said, "healthcheck", "test") or dict(pairwise(options)).get("--health-cmd", [])
    return Service(
        name=name,
        image=re.sub(r":?\$\{\{.*", "", _plain(said["image"]) if "${{" not in str(said["image"]) else said["image"]),
        command=[_plain(word) for word in (shlex.split(command) if isinstance(command, str) else command)],
        environment=_variables(dig(said, "environment") or dig(said, "env")),
        ports=_ports(dig(said, "ports"))[:1],
        health=list(map(_plain, health_command(health))),
    )


def _sources(top: Folder) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    """Each set of services, with the variables of what uses them."""
    for job in ci.jobs(top):
        yield dig(job, "services"), [dig(job, "env"), *(dig(step, "env") for step in committed.listed(job, "steps"))]
    for compose in ci.documents(top, *COMPOSE_FILES):
        listed = dig(compose, "services")
        if isinstance(listed, dict):
            # What is built or rests on others is the project itself. Another entry point is not ours to take.
            signs = ("build", "depends_on", "entrypoint")
            own = {name for name, said in listed.items() if any(dig(said, key) for key in signs)}
            yield {n: listed[n] for n in listed if n not in own}, [dig(listed[name], "environment") for name in own]


def require_readable_compose_files(tree: Committed) -> None:
    top = Folder(tree, "")
    for name in top.matching(*COMPOSE_FILES):
        top.parsed(name, "yaml")


def suggested_services(tree: Committed) -> dict[str, Suggestion]:
    found: dict[str, Suggestion] = {}
    for listed, users in _sources(Folder(tree, "")):
        for name in listed if isinstance(listed, dict) else ():
            with contextlib.suppress(ValueError, TypeError, KeyError, IndexError):  # it cannot start from an image
                if (service := _service(str(name), listed[name])).image:
                    found.setdefault(service.name, Suggestion(service, _leading_to(service, listed[name], users)))
    return found


def set_service(terms: SandboxTerms, text: str, suggested: dict[str, Suggestion]) -> None:
    """`text` is NAME for a suggested one, NAME=IMAGE, or NAME= to drop one."""
    name, has_image, image = text.partition("=")
    known = next((service for service in terms.services if service.name == name), None)
    terms.services = [service for service in terms.services if service is not known]
    if not has_image and name not in suggested:
        found = f"The project names: {', '.join(suggested) or 'none'}."
        raise bad_usage(f"No Compose file or CI workflow has a service {name!r}.", f"{found} Or give NAME=IMAGE.")
    if name in suggested and (image or not has_image):
        service = suggested[name].service
        terms.services.append(service.model_copy(update={"image": image, "command": []}) if image else service)
        terms.env = suggested[name].env | terms.env
    elif image:
        # The official database images refuse to start without a word on passwords. Only loopback reaches them.
        usual = {"postgres": "POSTGRES_HOST_AUTH_METHOD=trust", "mysql": "MYSQL_ALLOW_EMPTY_PASSWORD=1"}
        usual["mariadb"] = "MARIADB_ALLOW_EMPTY_ROOT_PASSWORD=1"
        variables = dict(setting.split("=") for kind, setting in usual.items() if kind in image)
        terms.services.append(Service(name=name, image=image, environment=variables))
