"""The user's settings for private npm registries."""

import os
import re
from pathlib import Path

from ...credentials import Credentials, text_of, users_settings
from ..part import Part
from .managers import MANAGERS

VARIABLES = r"(?i:npm_config_registry)|NPM_TOKEN|NODE_AUTH_TOKEN|YARN_NPM_\w+"
# Other lines name paths of this machine.
NPM_LINES = re.compile(r"(?m)^\s*(?:(?:@[\w.-]+:)?registry|//\S+:\w+|_auth\w*|always-auth)\s*=.*$")


def credentials(part: Part, project: Path) -> Credentials:
    found = users_settings([name for manager in MANAGERS.values() for name in manager.user_files], VARIABLES)
    personal, own = text_of(Path.home() / ".npmrc"), project / part.folder / ".npmrc"
    if own.resolve() == own and own.relative_to(project).as_posix() not in part.manifests:  # ignored, for its token
        personal += f"\n{text_of(own)}"
    if lines := "\n".join(NPM_LINES.findall(personal)):
        found.files[".npmrc"] = lines
    # Only the user's own file may name further variables: a committed one could ask for any secret.
    found.variables |= {name: os.environ[name] for name in re.findall(r"\$\{(\w+)", lines) if name in os.environ}
    return found
