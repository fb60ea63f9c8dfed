import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabilet.errors import Refusal, Stop
from tabilet.receipts import outputs, store
from tabilet.receipts.events import Notice, Requested
from tabilet.receipts.journal import Journal, catch_up, read_journal
from tabilet.receipts.receipt import Receipt
from tabilet.receipts.settings import load_settings, settings_path
from tabilet.receipts.state import write_private
from tabilet.receipts.usage import Usage

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"


def install_format_1(project):
    receipt = json.loads((FORMAT_1 / "receipt.json").read_text()) | {"project": str(project.root)}
    write_private(store.receipt_path(receipt["id"]), json.dumps(receipt).encode())
    write_private(
        project.state_folder / "horizons" / receipt["id"] / "journal.jsonl", (FORMAT_1 / "journal.jsonl").read_bytes()
    )
    return receipt


def test_a_receipt_and_journal_of_format_1_open_whole(at_home):
    stored = install_format_1(at_home)
    (receipt,) = store.scan(at_home.root)
    assert json.loads(receipt.model_dump_json()) == stored
    events, size = read_journal(FORMAT_1 / "journal.jsonl")
    lines = (FORMAT_1 / "journal.jsonl").read_text().splitlines()[1:]
    assert [event.model_dump(mode="json") for event in events] == list(map(json.loads, lines))
    assert size == (FORMAT_1 / "journal.jsonl").stat().st_size
    catch_up(replayed := Usage(), events)
    assert (replayed.provider_attempts, replayed.turns) == (receipt.usage.provider_attempts, receipt.usage.turns)
    assert "committed" in at_home.run("log").stdout


def test_settings_of_format_1_open_whole_and_damaged_ones_say_so(at_home):
    write_private(settings_path(at_home.root), b"")
    with pytest.raises(Stop, match="cannot be read"):
        load_settings(at_home.root)
    shutil.copy(FORMAT_1 / "settings.json", settings_path(at_home.root))
    assert load_settings(at_home.root).model_dump() == json.loads((FORMAT_1 / "settings.json").read_text())


def test_a_receipt_whose_plan_was_edited_is_not_trusted(at_home):
    stored = install_format_1(at_home)
    assert isinstance(next(store.scan()), Receipt)
    stored["plan"]["limits"]["max_rows"] += 1
    store.receipt_path(stored["id"]).write_text(json.dumps(stored))
    assert next(store.scan()).error == "its plan is not the one that was approved"


@given(st.lists(st.text(max_size=10), min_size=1, max_size=4), st.data())
def test_a_journal_cut_anywhere_keeps_every_whole_event_and_takes_more(tmp_path_factory, texts, data):
    path = tmp_path_factory.mktemp("journal") / "journal.jsonl"
    journal = Journal(path, Usage())
    for text in texts:
        journal.record(Notice(at=0, text=text))
    journal.close()
    kept = path.read_bytes()[: data.draw(st.integers(0, path.stat().st_size))]
    path.write_bytes(kept)
    journal = Journal(path, Usage())
    journal.record(Notice(text="more"))
    journal.close()
    assert not journal.lost_events
    assert [event.text for event in read_journal(path)[0]] == [*texts[: max(0, kept.count(b"\n") - 1)], "more"]


def test_intent_is_synced_before_its_effect_and_usage_survives_a_stale_receipt(tmp_path, monkeypatch):
    journal, order = Journal(tmp_path / "journal.jsonl", Usage()), []
    journal.listeners.append(lambda event: order.append(event.event))
    monkeypatch.setattr("os.fsync", lambda _: order.append("sync"))
    journal.record(Requested(key="k", reserved_tokens=7))
    assert order == ["sync", "requested"]
    Journal(tmp_path / "journal.jsonl", stale := Usage())
    assert (stale.provider_attempts, stale.reserved_tokens) == (1, 7)


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    write_private(tmp_path / "file", b"old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_private(tmp_path / "file", b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_the_output_store_drops_floods_before_evidence(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "STORE_BYTES", 3 << 20)
    kept = outputs.Outputs(tmp_path)
    evidence, first, second = (kept.keep(data) for data in (b"evidence", b"a" * (2 << 20), b"b" * (2 << 20)))
    assert (kept.text(evidence), len(kept.text(second))) == ("evidence", 2 << 20)
    with pytest.raises(Refusal, match="removed to make room"):
        kept.text(first)
