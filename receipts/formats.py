"""Format numbers. An older format is migrated, a newer one is left alone, and neither is damage."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..errors import Exit, Stop
from .record import Stored, explain

Model = TypeVar("Model", bound=Stored)
Document = dict[str, Any]
Migration = Callable[[Document], Document]


class NewerFormat(Exception):
    """Not a ValueError, so that no handler of damage can take it for that."""

    def __init__(self, detail: str) -> None:
        super().__init__(f"a newer version of Tabilet made it ({detail})")


class ForeignFormat(ValueError):
    pass


def format_number(document: object, kind: str, newest: int) -> int:
    schema = document.get("schema") if isinstance(document, dict) else None
    if not (match := re.fullmatch(rf"tabilet\.{kind}/([1-9]\d{{0,8}})", str(schema))):
        raise ForeignFormat(f"its schema is not tabilet.{kind}; another tool made it")
    if int(match[1]) > newest:
        raise NewerFormat(str(schema))
    return int(match[1])


def migrated(document: Any, kind: str, migrations: Sequence[Migration]) -> Document:
    """The document in the newest format. The first migration leads from format 1 to 2, and so on."""
    newest = len(migrations) + 1
    for migrate in migrations[format_number(document, kind, newest) - 1 :]:
        document = migrate(document)
    return {**document, "schema": f"tabilet.{kind}/{newest}"}


def load_stored(path: Path, model: type[Model], kind: str, migrations: Sequence[Migration], fix: str) -> Model | None:
    """None if there is no such file. `fix` says what to do about a damaged one."""
    try:
        return model.model_validate(migrated(json.loads(path.read_bytes()), kind, migrations))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except NewerFormat as newer:
        raise Stop(Exit.USAGE, f"The {kind} file {path} was left alone: {newer}.", "Upgrade Tabilet.") from None
    except (ValueError, TypeError) as error:
        raise Stop(Exit.USAGE, f"The {kind} file {path} cannot be read: {explain(error)}.", fix) from error
