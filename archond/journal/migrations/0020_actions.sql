-- What people did: to a run, or by replaying the receipt `replay_of` as `receipt_id`.

CREATE TABLE actions (
    seq {serial},
    run_id TEXT REFERENCES runs (id) ON DELETE CASCADE,
    receipt_id TEXT REFERENCES receipts (id) ON DELETE CASCADE,
    replay_of TEXT,
    action TEXT NOT NULL
);
CREATE INDEX actions_by_run ON actions (run_id, seq) WHERE run_id IS NOT NULL;
CREATE INDEX actions_by_receipt ON actions (receipt_id, seq) WHERE receipt_id IS NOT NULL;
CREATE INDEX actions_by_replayed ON actions (replay_of, seq) WHERE replay_of IS NOT NULL;
