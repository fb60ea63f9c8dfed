"""The bases of every model that is stored or read from outside."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError


class Record(BaseModel):
    """Refuses fields that it does not know: for what a model gives, and for terms that must all be honoured."""

    # Validators are built on first use, which keeps `status` and `--help` quick.
    model_config = ConfigDict(extra="forbid", defer_build=True, validate_by_name=True, serialize_by_alias=True)


class Stored(Record):
    """Keeps fields that it does not know, so that a later version can add one without a new format."""

    model_config = ConfigDict(extra="allow")


def encodable(value: object) -> object:
    """File names and models can both yield lone surrogates, which JSON cannot hold."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(encodable)]


def explain(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    faults = error.errors(include_url=False)[:10]
    return "; ".join(": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"]))) for fault in faults)
