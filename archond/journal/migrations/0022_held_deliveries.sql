-- Live deliveries that were answered, and wait for older ones to be fetched.

CREATE TABLE held_deliveries (
    seq {serial},
    source TEXT NOT NULL,
    delivery_id TEXT NOT NULL,
    signal TEXT NOT NULL,
    UNIQUE (source, delivery_id)
);
CREATE INDEX held_by_source ON held_deliveries (source, seq);
