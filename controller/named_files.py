"""Files that the user names on the command line."""

import json
from pathlib import Path
from typing import Any

from ..errors import bad_usage


def read_limited(path: Path, what: str, most_bytes: int) -> bytes:
    """The bytes of a file that the user has named."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise bad_usage(f"The {what} {path} cannot be read: {error.strerror}.", "Check its path.") from error
    if len(data) > most_bytes:
        raise bad_usage(f"The {what} {path} is over the limit of {most_bytes >> 20} MiB.", "Make it smaller.")
    return data


def check_out(path: Path, what: str, signature: bytes) -> None:
    """`--out` replaces only an earlier file of its own kind."""
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise bad_usage(f"The {what} cannot be written to {path}.", "Name a file in a folder that exists.")
    if path.is_file():
        with path.open("rb") as file:
            if (start := file.read(32 << 20)) and signature not in start:
                raise bad_usage(f"{path} exists, and is not a {what}.", "Name another file, or delete that one.")


def read_json(path: Path, what: str, most_bytes: int) -> Any:
    try:
        return json.loads(read_limited(path, what, most_bytes))
    except (ValueError, RecursionError) as error:
        raise bad_usage(f"The {what} {path} is not valid JSON: {error}.", "Fix it, and save it as UTF-8.") from error
