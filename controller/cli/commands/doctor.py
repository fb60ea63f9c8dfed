"""`tabilet doctor`."""

from pathlib import Path

from ....errors import Exit
from ....install.doctor import examine
from ....receipts.settings import load_settings
from ...providers.provider import Provider
from ...providers.settings import read_settings
from ...views.screen import Screen
from ..options import LaunchFlags


def doctor(project: Path, image: str | None, flags: LaunchFlags, screen: Screen) -> None:
    def provider() -> str:
        settings = read_settings(vars(flags), load_settings(project))
        Provider(settings).ready_wire()
        return f"{settings.model or settings.script} over the {settings.wire} API; no request was sent"

    findings = examine(project, image, flags.engine_socket, provider)
    healthy = all(finding.ok for finding in findings)
    if screen.as_json:
        checks = [{"name": found.name, "ok": found.ok, "detail": found.detail, "mend": found.fix} for found in findings]
        screen.emit({"schema": "tabilet.doctor/1", "ok": healthy, "checks": checks})
    else:
        for finding in findings:
            screen.show(
                f"{'ok  ' if finding.ok else 'FAIL'} {finding.name}: {finding.detail}", "" if finding.ok else "red"
            )
            if finding.fix:
                screen.show(f"     {finding.fix}")
    if not healthy:
        raise SystemExit(Exit.SETUP)
