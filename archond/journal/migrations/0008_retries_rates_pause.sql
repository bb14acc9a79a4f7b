-- What makes work wait for a time: retries, rates and `archon pause`.

ALTER TABLE runs ADD COLUMN retries_used INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN free_retries_used INTEGER NOT NULL DEFAULT 0;
-- Set while it waits to be retried.
ALTER TABLE runs ADD COLUMN retry_at TEXT;
-- The newer request that has come for its lane, under `overlap = "latest"`.
ALTER TABLE runs ADD COLUMN superseded_by TEXT;
CREATE INDEX runs_retrying ON runs (retry_at) WHERE retry_at IS NOT NULL;
CREATE INDEX runs_slotless ON runs (resource, lane) WHERE slot IS NULL AND completed_at IS NULL;

-- When its preparation first failed, and when that is tried again.
ALTER TABLE requests ADD COLUMN failing_since TEXT;
ALTER TABLE requests ADD COLUMN retry_at TEXT;
CREATE INDEX requests_retrying ON requests (retry_at) WHERE retry_at IS NOT NULL;
DROP INDEX requests_pending;
CREATE INDEX requests_pending ON requests (host, seq) WHERE status = 'pending' AND retry_at IS NULL;

-- The binding, as "host/name".
ALTER TABLE line ADD COLUMN binding TEXT NOT NULL DEFAULT '';
ALTER TABLE line ADD COLUMN is_retry INTEGER NOT NULL DEFAULT 0;
-- 'retry' while it waits to try again, and 'behind' while an older place of its binding does.
ALTER TABLE line ADD COLUMN aside TEXT NOT NULL DEFAULT '';
-- Whether its binding has a rate, and whether that rate has yet to let it through.
ALTER TABLE line ADD COLUMN rated INTEGER NOT NULL DEFAULT 0;
ALTER TABLE line ADD COLUMN over_rate INTEGER NOT NULL DEFAULT 0;
DROP INDEX line_by_checkout;
CREATE INDEX line_by_checkout ON line (resource, lane, aside, over_rate, checkout, rank);
DROP INDEX line_watched;
CREATE INDEX line_watched ON line (resource, lane, aside, over_rate)
WHERE skip = 1 OR stalled_on_checkout = 1 OR stalled_on_home IS NOT NULL;
CREATE INDEX line_rated ON line (binding, over_rate, rank) WHERE rated = 1;

CREATE TABLE rates (
    binding TEXT PRIMARY KEY,
    -- Such as 10/1h. NULL once the binding no longer has one.
    rate TEXT,
    defined_in TEXT,
    -- When the rate lets its next request through, if one waits for nothing else.
    wake_at TEXT
);
CREATE INDEX rates_waking ON rates (wake_at) WHERE wake_at IS NOT NULL;

-- The starts that still count against a rate.
CREATE TABLE rate_starts (
    binding TEXT NOT NULL,
    started_at TEXT NOT NULL,
    run_id TEXT NOT NULL,
    PRIMARY KEY (binding, started_at, run_id)
) {clustered};

-- Has its one row from `archon pause` until `archon unpause`, or until `ends_at`.
CREATE TABLE global_pause (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    since TEXT NOT NULL,
    ends_at TEXT
);
