-- name: progress
UPDATE triggers SET source = :new, binding = :binding WHERE source = :old;

-- name: watched_files
UPDATE watched_files SET source = :new WHERE source = :old;

-- name: resource
INSERT INTO resources (name, capacity, defined_in)
SELECT CAST(:new AS TEXT), capacity, defined_in FROM resources WHERE name = :old
ON CONFLICT (name) DO UPDATE SET capacity = excluded.capacity, defined_in = excluded.defined_in;

-- name: drop_resource
DELETE FROM resources WHERE name = :old
    AND NOT EXISTS (SELECT 1 FROM line WHERE resource = :old)
    AND NOT EXISTS (SELECT 1 FROM runs WHERE resource = :old AND slot IS NOT NULL);

-- name: drop_rate
DELETE FROM rates WHERE binding = :new;

-- name: rate
UPDATE rates SET binding = :new WHERE binding = :old;

-- name: rate_starts
UPDATE rate_starts SET binding = :new WHERE binding = :old;

-- name: drop_costs
DELETE FROM costs WHERE binding = :new;

-- name: costs
UPDATE costs SET binding = :new WHERE binding = :old;

-- name: drop_hold
DELETE FROM holds WHERE binding = :new;

-- name: hold
UPDATE holds SET binding = :new WHERE binding = :old;

-- name: unfinished
-- The receipts of a source's requests that wait, run, owe their `finally`, or are open failures.
SELECT receipt_id FROM requests WHERE source = :source AND id IN (
    SELECT id FROM line WHERE rank > 0
    UNION ALL SELECT id FROM runs WHERE status IN ('pending', 'running', 'paused')
    UNION ALL SELECT request_id FROM finally_commands
    UNION ALL SELECT request_id FROM failures WHERE source = :source
);

-- name: receipt
UPDATE receipts SET source = :new WHERE id = :id;

-- name: request
UPDATE requests SET source = :new, binding = :binding WHERE id = :id;

-- name: run
-- It keeps its old resource only if its slot in the new one is taken.
UPDATE runs SET source = :new, binding_id = :binding_id, resource = CASE WHEN EXISTS (
    SELECT 1 FROM runs AS other
    WHERE other.resource = :resource AND other.lane = runs.lane AND other.slot = runs.slot
) THEN resource ELSE :resource END
WHERE id = :id;

-- name: place
UPDATE line SET resource = :resource, binding = :binding, twin = CASE
    WHEN twin IS NOT NULL AND NOT EXISTS (
        SELECT 1 FROM line AS other WHERE other.twin = :twin AND other.id <> :id
    ) THEN :twin END
WHERE id = :id;

-- name: finally_command
UPDATE finally_commands SET resource = :resource WHERE request_id = :id;

-- name: old_deliveries
SELECT delivery_id FROM deliveries WHERE source = :old LIMIT :limit;

-- name: copy_delivery
INSERT INTO deliveries (source, delivery_id, digest, receipt_id)
SELECT CAST(:new AS TEXT), delivery_id, digest, receipt_id FROM deliveries
WHERE source = :old AND delivery_id = :delivery_id
ON CONFLICT DO NOTHING;

-- name: drop_delivery
DELETE FROM deliveries WHERE source = :old AND delivery_id = :delivery_id;

-- name: alerts
SELECT subject, alert FROM alerts;

-- name: drop_alert
DELETE FROM alerts WHERE subject = :new;

-- name: alert
UPDATE alerts SET subject = :new, alert = :alert WHERE subject = :old;

-- name: notices
SELECT seq, notice FROM notices WHERE subject = :old;

-- name: notice
UPDATE notices SET subject = :new, notice = :notice WHERE seq = :seq;

-- name: failures
SELECT * FROM failures WHERE source = :source;

-- name: failure
UPDATE failures SET source = :source, subject = :subject, alert = :alert WHERE request_id = :id;
