"""`tabilet doctor`."""

from pathlib import Path

from ...errors import Exit
from ...install.doctor import examine
from ...receipts.settings import load_settings
from ..cli.options import LaunchFlags
from ..providers.provider import Provider
from ..providers.settings import read_settings
from ..views.screen import Screen


def doctor(project: Path, image: str | None, flags: LaunchFlags, screen: Screen) -> None:
    def provider() -> str:
        settings = read_settings(vars(flags), load_settings(project))
        Provider(settings).wire  # noqa: B018 - a bad script, proxy or certificate shows here
        return f"{settings.model or settings.script} over the {settings.wire} wire; no request was sent"

    findings = examine(project, image, flags.engine_socket, provider)
    healthy = all(finding.ok for finding in findings)
    if screen.as_json:
        screen.emit({"schema": "tabilet.doctor/1", "ok": healthy, "checks": [vars(finding) for finding in findings]})
    else:
        for finding in findings:
            screen.show(
                f"{'ok  ' if finding.ok else 'FAIL'} {finding.name}: {finding.detail}", "" if finding.ok else "red"
            )
            if finding.mend:
                screen.show(f"     {finding.mend}")
    if not healthy:
        raise SystemExit(Exit.SETUP)
