-- A lane can have several open failures: one for each set of inputs that events gave.

CREATE TABLE earlier_failures AS SELECT * FROM failures;
DROP TABLE failures;
CREATE TABLE failures (
    -- That of the alert which stands for it.
    subject TEXT NOT NULL,
    -- Empty unless it is about a poll's item or a file.
    item TEXT NOT NULL,
    -- Without an item, tells apart the work of one lane. Empty if any success makes it good.
    work TEXT NOT NULL,
    source TEXT NOT NULL,
    request_id TEXT NOT NULL UNIQUE,
    receipt_id TEXT NOT NULL,
    failed_at TEXT NOT NULL,
    error TEXT NOT NULL,
    alert TEXT NOT NULL,
    PRIMARY KEY (subject, item, work)
);
INSERT INTO failures
SELECT subject, item, '', source, request_id, receipt_id, failed_at, error, alert
FROM earlier_failures;
DROP TABLE earlier_failures;
CREATE INDEX failures_by_subject ON failures (subject, failed_at);
CREATE INDEX failures_by_source ON failures (source, failed_at, request_id);
CREATE INDEX failures_of_lanes ON failures (failed_at) WHERE item = '';

ALTER TABLE held_deliveries RENAME TO deferred_deliveries;
DROP INDEX held_by_source;
CREATE INDEX deferred_by_source ON deferred_deliveries (source, seq);
