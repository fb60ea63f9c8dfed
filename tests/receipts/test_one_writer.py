"""Only the ledger changes a receipt."""

import ast
import typing
from pathlib import Path

import pytest
from pydantic import BaseModel, ValidationError

from tabilet.receipts.receipt import Receipt

ROOT = Path(__file__).parents[2]
SOURCES = [
    path
    for folder in ("controller", "images", "install", "receipts", "sandbox")
    for path in (ROOT / folder).rglob("*.py")
]
LEDGER = ROOT / "receipts/ledger.py"


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        for field in annotation.model_fields.values():
            yield from models_in(field.annotation)
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


@pytest.mark.parametrize("model", sorted(set(models_in(Receipt)), key=str))
def test_no_part_of_a_receipt_can_be_assigned_to(model):
    with pytest.raises(ValidationError, match="frozen"):
        setattr(model.model_construct(), next(iter(model.model_fields)), None)


def test_a_receipts_own_lists_and_tables_are_read_only_to_the_type_checker():
    kinds = {name: typing.get_origin(field.annotation) for name, field in Receipt.model_fields.items()}
    # The approved plan is guarded by its digest.
    assert [name for name, kind in kinds.items() if kind in (list, dict, set)] == ["approved"]


def ways_around_the_ledger(source):
    """The calls that make a changed receipt, write or remove a receipt's file, or reach into the ledger."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            copies = node.attr == "model_copy" and owner.endswith("receipt")
            is_private = node.attr.startswith("_") and owner.endswith("ledger")
            alters_file = node.attr in ("unlink", "rename", "write_text", "write_bytes") and "receipt_path(" in owner
            if copies or is_private or alters_file:
                yield ast.unparse(node)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("write_private", "vars", "setattr"):
            target = ast.unparse(node.args[0])
            if target.endswith("receipt") or "receipt_path(" in target:
                yield ast.unparse(node)


def test_no_other_file_changes_or_stores_one():
    found = {path: list(ways_around_the_ledger(path.read_text())) for path in SOURCES}
    assert [path for path, ways in found.items() if ways] == [LEDGER], found


@pytest.mark.parametrize(
    "line",
    [
        "self.ledger.receipt.model_copy(update={'state': 'completed'})",
        "vars(receipt).update(state='completed')",
        "ledger._change(state='completed')",
        "write_private(store.receipt_path(name), data)",
        "receipt_path(name).unlink()",
    ],
)
def test_each_way_around_is_noticed(line):
    assert list(ways_around_the_ledger(line))
