"""`tabilet doctor`."""

from pathlib import Path

from ....errors import Exit
from ....install.doctor import Finding, examine
from ....receipts.settings import load_settings
from ...providers.live_check import live_findings
from ...providers.provider import Provider
from ...providers.settings import read_settings
from ...views.screen import Screen
from ..options import LaunchFlags


def doctor(project: Path, image: str | None, flags: LaunchFlags, screen: Screen, *, live: bool) -> None:
    def provider() -> str:
        settings = read_settings(vars(flags), load_settings(project))
        Provider(settings).ready_wire()
        return f"{settings.model or settings.script} over the {settings.wire} API" + (
            "" if live else "; no request was sent"
        )

    findings = examine(project, image, flags.engine_socket, provider)
    if live and findings[-1].ok:
        main = Provider(read_settings(vars(flags), load_settings(project)))
        for model in main.settings.models:
            screen.note(f"Sending two requests of about 5,000 tokens each to {model or 'the script'}.")
            for name, ok, detail in live_findings(main.with_model(model)):
                label = name if model == main.settings.model else f"{name} of {model}"
                findings.append(Finding(label, ok, detail, "" if ok else "Check the model's name, address and key."))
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
