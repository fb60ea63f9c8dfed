"""The bases of every model that is stored or read from outside, and the one way in which a stored file is read."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from ..errors import bad_usage


class Record(BaseModel):
    """Refuses fields that it does not know: for what a model gives, and for terms that must all be honoured."""

    # Validators are built on first use, which keeps `status` and `--help` quick.
    model_config = ConfigDict(extra="forbid", defer_build=True, validate_by_name=True, serialize_by_alias=True)


class Stored(Record):
    """Keeps fields that it does not know, so that a later version can add one without a new format."""

    model_config = ConfigDict(extra="allow")


class Frozen(Stored):
    """For all that a receipt holds. A change is a new one, which only the ledger may store."""

    model_config = ConfigDict(frozen=True)


def encodable(value: object) -> object:
    """File names and models can both yield lone surrogates, which JSON cannot hold."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(encodable)]


def explain(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    faults = error.errors(include_url=False)[:10]
    return "; ".join(": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"]))) for fault in faults)


Document = dict[str, Any]
Migration = Callable[[Document], Document]


class Unreadable(Exception):
    """Why a stored file was left alone. It is no ValueError, so that no validator can take it for its own."""

    fix = "Move it away to clear this."
    file = ""


class NewerFormat(Unreadable):
    fix = "Upgrade Tabilet to open it."

    def __init__(self, detail: str) -> None:
        super().__init__(f"a newer version of Tabilet made it ({detail})")


def format_number(document: object, kind: str, newest: int) -> int:
    schema = document.get("schema") if isinstance(document, dict) else None
    if not (match := re.fullmatch(rf"{re.escape(kind)}/([1-9]\d{{0,8}})", str(schema))):
        raise Unreadable(f"its schema is not {kind}; another tool made it")
    if int(match[1]) > newest:
        raise NewerFormat(str(schema))
    return int(match[1])


class Versioned(Stored):
    """A whole file, whose `format` field names its kind and the newest version."""

    # The first leads from format 1 to 2, and so on.
    MIGRATIONS: ClassVar[Sequence[Migration]] = ()

    @classmethod
    def read(cls, given: Path | bytes | Document) -> Self:
        """An older format is migrated. Anything else that is amiss raises `Unreadable`."""
        schema = cls.model_fields["format"].default
        try:
            data = given.read_bytes() if isinstance(given, Path) else given
            document = json.loads(data) if isinstance(data, bytes) else data
            number = format_number(document, schema.partition("/")[0], len(cls.MIGRATIONS) + 1)
            for migrate in cls.MIGRATIONS[number - 1 :]:
                document = migrate(document)
            return cls.model_validate(document | {"schema": schema}).checked()
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise Unreadable(f"it is damaged: {explain(error)}") from error

    def checked(self) -> Self:
        return self

    @classmethod
    def load(cls, path: Path, fix: str) -> Self | None:
        """None if there is no such file. `fix` says what to do about a damaged one."""
        try:
            return cls.read(path) if path.exists() else None
        except Unreadable as why:
            fix = why.fix if isinstance(why, NewerFormat) else fix
            raise bad_usage(f"{path} cannot be read, and was left alone: {why}.", fix) from why
