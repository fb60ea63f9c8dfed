import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabilet.errors import Exit, Refusal, Stop
from tabilet.receipts import outputs, store
from tabilet.receipts.events import Notice, Requested
from tabilet.receipts.journal import Journal, caught_up, journal_path, read_journal
from tabilet.receipts.ledger import Ledger
from tabilet.receipts.lessons import add_lessons
from tabilet.receipts.plan import digest_of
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


def holds(new, old):
    """Whether all of `old` is in `new`, which may have gained fields."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def test_a_field_of_a_later_version_is_kept_and_is_no_damage(at_home):
    stored = install_format_1(at_home)
    (receipt,) = store.scan()
    later = json.loads(receipt.model_dump_json()) | {"later": 1}
    store.receipt_path(receipt.id).write_text(json.dumps(later))
    with closing(Ledger(next(store.scan()))) as ledger:
        ledger.save()
    assert json.loads(store.receipt_path(receipt.id).read_text())["later"] == 1
    path = journal_path(stored["id"])
    path.write_text(path.read_text().replace('{"at":', '{"later":1,"at":'))
    journal = Journal(path, Usage())
    assert (journal.torn, len(journal.events)) == (False, path.read_text().count("\n") - 1)


@pytest.mark.parametrize(
    "text", ['{"schema":"tabilet.journal/3"}\n', '{"schema":"tabilet.journal/2"}\n{"event":"later"}\n']
)
def test_a_newer_journal_is_reported_and_left_alone(tmp_path, text):
    (tmp_path / "journal.jsonl").write_text(text)
    with pytest.raises(Stop, match="a newer version"):
        Journal(tmp_path / "journal.jsonl", Usage())
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_newer_receipts_plans_settings_and_lessons_are_reported_and_left_alone(at_home):
    stored = install_format_1(at_home)
    plan = stored["plan"] | {"later_term": True}
    for newer in (stored | {"schema": "tabilet.receipt/3"}, stored | {"plan": plan, "digest": digest_of(plan)}):
        store.receipt_path(stored["id"]).write_text(json.dumps(newer))
        assert "a newer version" in at_home.status()["receipt_errors"][0]["error"]
    (at_home.home / "plan.json").write_text('{"schema": "tabilet.plan/3"}')
    assert (
        "a newer version"
        in at_home.run("run", "--plan", at_home.home / "plan.json", "--approve", "x", code=Exit.STALE).stderr
    )
    write_private(settings_path(at_home.root), b'{"schema": "tabilet.settings/3"}')
    with pytest.raises(Stop, match="a newer version"):
        load_settings(at_home.root)
    write_private(lessons := settings_path(at_home.root).with_name("lessons.json"), b'{"schema": "tabilet.lessons/2"}')
    add_lessons(at_home.root, [("check", "failed")])
    assert lessons.read_text() == '{"schema": "tabilet.lessons/2"}'


def test_a_receipt_and_journal_of_format_1_open_whole(at_home):
    stored = install_format_1(at_home)
    (receipt,) = store.scan()
    assert holds(
        json.loads(receipt.model_dump_json()), {k: v for k, v in stored.items() if k not in ("schema", "rebuilding")}
    )
    assert (receipt.approved, receipt.progress("M01").closed) == (stored["plan"], True)
    events, size = read_journal(FORMAT_1 / "journal.jsonl")
    lines = (FORMAT_1 / "journal.jsonl").read_text().splitlines()[1:]
    assert holds([event.model_dump(mode="json") for event in events], list(map(json.loads, lines)))
    assert size == (FORMAT_1 / "journal.jsonl").stat().st_size
    replayed = caught_up(Usage(), events)
    assert (replayed.provider_attempts, replayed.turns) == (receipt.usage.provider_attempts, receipt.usage.turns)
    assert "committed" in at_home.run("log").stdout


def test_settings_of_format_1_open_whole_and_damaged_ones_say_so(at_home):
    write_private(settings_path(at_home.root), b"")
    with pytest.raises(Stop, match="cannot be read"):
        load_settings(at_home.root)
    shutil.copy(FORMAT_1 / "settings.json", settings_path(at_home.root))
    saved, old = load_settings(at_home.root), json.loads((FORMAT_1 / "settings.json").read_text())
    assert (
        saved.model_dump() | {"schema": old["schema"], "checks": {c.name: c.argv for c in saved.checks}}
        == saved.model_dump() | old
    )


def test_a_receipt_whose_plan_was_edited_is_not_trusted(at_home):
    stored = install_format_1(at_home)
    assert isinstance(next(store.scan()), Receipt)
    stored["plan"]["limits"]["max_rows"] += 1
    store.receipt_path(stored["id"]).write_text(json.dumps(stored))
    assert str(next(store.scan())) == "its plan is not the one that was approved"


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
    caught_up = Journal(tmp_path / "journal.jsonl", Usage()).usage
    assert caught_up.provider_attempts == 1
    assert caught_up.reserved_tokens == 7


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
