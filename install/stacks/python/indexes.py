"""The user's settings for private Python indexes."""

import configparser
import contextlib
import json
import os
from pathlib import Path

from ...credentials import Credentials, text_of, users_settings
from ..part import Part
from .managers import MANAGERS, uv

VARIABLES = r"PIP_(EXTRA_)?INDEX_URL|UV_(DEFAULT_|EXTRA_)?INDEX\w*|POETRY_HTTP_BASIC_\w+|PDM_PYPI_\w+"


def _indexes_for_uv() -> str:
    """uv does not read pip's settings, and would look for a private name in the public index."""
    places = (Path.home() / ".config/pip/pip.conf", Path.home() / ".pip/pip.conf", Path("/etc/pip.conf"))
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with contextlib.suppress(configparser.Error):
        parser.read_string(next(filter(None, map(text_of, places)), ""))
    said = {key.replace("_", "-"): value for section in parser.values() for key, value in section.items()}
    extra = (os.environ.get("PIP_EXTRA_INDEX_URL") or said.get("extra-index-url", "")).split()
    main = (os.environ.get("PIP_INDEX_URL") or said.get("index-url", "")).split()
    # As a settings file, since `uv add` would copy a variable's index into the project.
    return "".join(f"[[index]]\nurl = {json.dumps(url)}\ndefault = {json.dumps(url in main)}\n" for url in extra + main)


def credentials(part: Part, project: Path) -> Credentials:
    found = users_settings([name for manager in MANAGERS for name in manager.user_files], VARIABLES)
    of_uv = found.files.get(uv.USER_SETTINGS, "")
    if "index" not in of_uv and (indexes := _indexes_for_uv()):
        found.files[uv.USER_SETTINGS] = f"{of_uv}\n{indexes}"
    found.add_logins(part.manifests.values())
    return found
