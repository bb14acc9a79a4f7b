-- What a trigger's health is judged by, open failures, and alerts that remind and don't flap.

-- The one item or file that a signal was about.
ALTER TABLE requests ADD COLUMN item TEXT;
ALTER TABLE runs ADD COLUMN item TEXT;
ALTER TABLE runs ADD COLUMN resumed_at TEXT;

UPDATE line SET binding = coalesce((
    SELECT requests.host || '/' || triggers.binding
    FROM requests JOIN triggers ON triggers.source = requests.source WHERE requests.id = line.id
), '') WHERE binding = '';
CREATE INDEX line_by_binding ON line (binding, rank);

ALTER TABLE triggers ADD COLUMN own_error TEXT;
ALTER TABLE triggers ADD COLUMN run_error TEXT;
ALTER TABLE triggers ADD COLUMN missed_slot TEXT;
ALTER TABLE triggers ADD COLUMN refused TEXT;
ALTER TABLE triggers ADD COLUMN pace TEXT;
UPDATE triggers SET own_error = last_error, run_error = last_error;

CREATE TABLE failures (
    -- That of the alert which stands for it.
    subject TEXT NOT NULL,
    -- Empty for a lane's latest failure.
    item TEXT NOT NULL,
    source TEXT NOT NULL,
    request_id TEXT NOT NULL UNIQUE,
    receipt_id TEXT NOT NULL,
    failed_at TEXT NOT NULL,
    error TEXT NOT NULL,
    alert TEXT NOT NULL,
    PRIMARY KEY (subject, item)
);
CREATE INDEX failures_by_subject ON failures (subject, failed_at);
CREATE INDEX failures_by_source ON failures (source, failed_at, request_id);
CREATE INDEX failures_of_lanes ON failures (failed_at) WHERE item = '';
-- Until now a lane's last failure was only an alert, whose JSON ends with the run's id and two marks.
INSERT INTO failures
SELECT alerts.subject, '', runs.source, runs.id, runs.receipt_id, runs.completed_at,
    coalesce(runs.error, ''), alerts.alert
FROM alerts JOIN runs ON runs.id = substr(alerts.alert, length(alerts.alert) - 37, 36)
WHERE alerts.watch IS NULL AND runs.status = 'failed' AND runs.receipt_id IS NOT NULL;

-- The names of the routes that hear of it. NULL for all.
ALTER TABLE alerts ADD COLUMN audience TEXT;
ALTER TABLE alerts ADD COLUMN standing TEXT;
-- A row stays for a while after its recovery, so that a relapse is known as one.
ALTER TABLE alerts ADD COLUMN is_open INTEGER NOT NULL DEFAULT 1;
-- When it is repeated, or has been steady for long enough.
ALTER TABLE alerts ADD COLUMN due_at TEXT NOT NULL DEFAULT '';
CREATE INDEX alerts_due ON alerts (due_at);

ALTER TABLE route_homes ADD COLUMN name TEXT;
