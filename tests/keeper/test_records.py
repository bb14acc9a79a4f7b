"""A record proves what became of each attempt, or says why it can't."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archond.keeper import records
from archond.keeper.protocol import Exit
from archond.keeper.records import Logged, RecordFile, Spares, Spawned, Unusable, read, why_lost

ENTRIES = [Logged("first"), Spawned("a"), Exit("a", 3, stdout=b"\xff\n")]


def written(path, entries=ENTRIES):
    record = RecordFile.take(path)
    record.load(adopted=[])
    for entry in entries:
        record.add(entry)
    return record


def test_what_was_recorded_is_read_back(tmp_path):
    written(tmp_path / "r").close(remove=False)
    history = read(tmp_path / "r")
    assert (history.exits, history.logged) == ({"a": ENTRIES[2]}, {"first"})


def test_a_start_without_an_exit_is_good_only_while_its_keeper_lives(tmp_path):
    record = written(tmp_path / "r", [Spawned("a")])
    assert why_lost(record.path) is None
    assert RecordFile.take(record.path) is None
    record.close(remove=False)
    assert why_lost(record.path) == "the keeper died while a step ran"


@pytest.mark.parametrize(
    ("name", "value", "why"),
    [("VERSION", 0, "had version 0"), ("boot_id", lambda: "earlier", "machine has restarted")],
)
def test_a_record_of_another_version_or_boot_proves_nothing(tmp_path, name, value, why):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, name, value)
        written(tmp_path / "r").close(remove=False)
    assert why in why_lost(tmp_path / "r")


@given(st.data())
def test_damage_never_hides_a_start(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("record") / "r"
    written(path).close(remove=False)
    whole = bytearray(path.read_bytes())
    at = data.draw(st.integers(0, len(whole) - 1))
    if whole[at - 1] != ord("\n") and data.draw(st.booleans()):
        del whole[at:]
    else:
        whole[at] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(whole)
    assert "damaged" in why_lost(path)


def test_a_record_that_misses_an_entry_is_emptied(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    record = written(tmp_path / "r")
    with monkeypatch.context() as patch:
        patch.setattr(records.os, "write", full)
        record.add(Spawned("b"))
    record.add(Logged("later"))
    assert "No space left on device" in record.problem
    record.close(remove=False)
    with pytest.raises(Unusable, match="missing or empty"):
        RecordFile.take(record.path).load(adopted=["b"])


def test_a_spare_starts_empty_and_locked_and_replaces_no_record(tmp_path):
    spares = Spares(2)
    for name in "abc":
        spares.release(written(tmp_path / name))
    assert [path.name.partition("-")[0] for path in tmp_path.iterdir()] == ["spare", "spare"]

    record = spares.take(tmp_path / "new")
    assert not record.load(adopted=[]).started
    record.add(Spawned("x"))
    assert RecordFile.take(tmp_path / "new") is None
    record.close(remove=False)
    assert why_lost(tmp_path / "new") == "the keeper died while a step ran"

    written(tmp_path / "old").close(remove=False)
    assert spares.take(tmp_path / "old").load(adopted=["a"]).exits == {"a": ENTRIES[2]}
    assert {path.name for path in tmp_path.iterdir()} == {"new", "old"}
