-- What agents cost, and the requests that wait at a limit on it.

-- Such as 5/1d, in force like the rate beside it.
ALTER TABLE rates ADD COLUMN spend TEXT;
-- Whether it was asked for by a sender, a poll or a file, and not by a person or the clock.
ALTER TABLE requests ADD COLUMN by_event INTEGER NOT NULL DEFAULT 0;
-- Whether it has stood aside at a limit. While it does, `aside` is 'limit'.
ALTER TABLE line ADD COLUMN was_held INTEGER NOT NULL DEFAULT 0;
CREATE INDEX line_held ON line (binding, rank) WHERE aside = 'limit';

-- What the turns of a binding's runs have cost. A child's turns are under the run at the top.
CREATE TABLE costs (
    binding TEXT NOT NULL,
    spent_at TEXT NOT NULL,
    run_id TEXT NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (binding, spent_at, run_id)
) {clustered};
CREATE INDEX costs_by_run ON costs (run_id);

-- The agent runs that events have started, and that still count against their home's rate.
CREATE TABLE event_starts (
    home TEXT NOT NULL,
    started_at TEXT NOT NULL,
    run_id TEXT NOT NULL,
    PRIMARY KEY (home, started_at, run_id)
) {clustered};

-- A row for each binding that has requests aside at a limit.
CREATE TABLE holds (
    binding TEXT PRIMARY KEY,
    -- The home that would have started them, and its rate for events then.
    home TEXT NOT NULL,
    event_rate TEXT NOT NULL,
    -- Why the first of them waits. NULL while it is only behind those that were let go.
    hold TEXT,
    wake_at TEXT,
    -- The limit that they have met, for which an alert is open.
    reached TEXT
);
CREATE INDEX holds_waking ON holds (wake_at) WHERE wake_at IS NOT NULL;
