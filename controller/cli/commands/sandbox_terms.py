"""The variables, services and size that `tabilet setup` saves."""

import re

from ....errors import Exit, Stop
from ....install.service_sources import Suggestion, require_readable_compose_files, suggested_services
from ....install.stacks.committed import Committed
from ....receipts.plan import SandboxTerms, Service
from ....receipts.record import explain
from ...text import one_line
from ...views.screen import Screen
from ..options import SandboxFlags


def _set_variables(terms: SandboxTerms, given: list[str]) -> None:
    for name, has_value, value in (text.partition("=") for text in given):
        if not re.fullmatch(r"[A-Za-z_]\w*", name) or not (has_value or name in terms.env):
            raise Stop(Exit.USAGE, f"--env takes NAME=VALUE, and not {name!r}.", "Write it as: --env TZ=UTC")
        if has_value:
            terms.env[name] = value
        else:
            del terms.env[name]


def _set_service(terms: SandboxTerms, text: str, suggested: dict[str, Suggestion]) -> None:
    name, has_image, image = text.partition("=")
    known = next((service for service in terms.services if service.name == name), None)
    terms.services = [service for service in terms.services if service is not known]
    if not has_image and name not in suggested:
        found = f"The project names: {', '.join(suggested) or 'none'}."
        raise Stop(
            Exit.USAGE, f"No Compose file or CI workflow has a service {name!r}.", f"{found} Or give NAME=IMAGE."
        )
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


def chosen_terms(
    before: SandboxTerms, flags: SandboxFlags, tree: Committed, screen: Screen, *, asks: bool
) -> SandboxTerms:
    terms, suggested, wanted = before.model_copy(deep=True), suggested_services(tree), list(flags.service or ())
    if suggested and not (wanted or before.services):
        listed = ", ".join(one_line(f"{name} ({found.service.image})") for name, found in suggested.items())
        screen.show(f"The project names these services: {listed}. `--service NAME` gives one to the tests.", "yellow")
        if asks and screen.interactive:
            wanted = screen.ask("Which do the tests need? Type their names, or nothing: ").replace(",", " ").split()
    if any("=" not in text and text not in suggested for text in wanted):
        require_readable_compose_files(tree)
    size = {"cpus": flags.cpus, "memory_gib": flags.memory, "processes": flags.processes}
    try:
        for text in wanted:
            _set_service(terms, text, suggested)
        _set_variables(terms, flags.env or [])
        return SandboxTerms.model_validate(terms.model_dump() | {name: n for name, n in size.items() if n is not None})
    except ValueError as error:
        raise Stop(Exit.USAGE, f"That sandbox is not possible: {explain(error)}.", "Correct that flag.") from error
