from actors.runtime import snapshots
from archond.model.plan import Snapshot


def test_a_snapshot_is_read_again_only_once_newer_ones_have_taken_its_room(monkeypatch):
    read = []

    def from_journal(_tx, digest):
        read.append(digest)
        share = 2 if digest == "huge" else 0.5
        return Snapshot(digest, {"file": bytes(int(share * snapshots.MAX_KEPT_BYTES))})

    monkeypatch.setattr(snapshots.requests, "snapshot", from_journal)
    kept = snapshots.Snapshots()
    for digest in ("a", "b", "a", "huge", "huge", "c", "a", "b"):
        assert kept.get(None, digest).digest == digest
    assert read == ["a", "b", "huge", "huge", "c", "b"]
