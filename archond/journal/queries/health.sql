-- name: resources
-- Counted in one pass each: for a subquery, PostgreSQL would read the line once per resource.
SELECT name, capacity, coalesce(holders, 0) AS holders, coalesce(waiting, 0) AS waiting
FROM resources
LEFT JOIN (
    SELECT resource, count(*) AS holders FROM runs WHERE slot IS NOT NULL GROUP BY resource
) AS held ON held.resource = name
LEFT JOIN (
    SELECT resource, count(*) AS waiting FROM line GROUP BY resource
) AS lined ON lined.resource = name
ORDER BY name;

-- name: waiting
SELECT count(*) FROM line;

-- name: executing
SELECT id, source, home, workflow_name, coalesce(resumed_at, started_at) AS since FROM runs
WHERE status IN ('pending', 'running') AND coalesce(parent_id, '') = '';

-- name: first_of_binding
SELECT * FROM line WHERE binding = :binding ORDER BY rank LIMIT 1;

-- name: arrived_at
-- A request that has replaced another has that one's rank, and has waited since that one came.
SELECT min(received_at) FROM receipts WHERE id IN (
    SELECT receipt_id FROM requests WHERE seq = :rank
    UNION ALL SELECT receipt_id FROM requests WHERE id = :id
);

-- name: skipped
SELECT blocker FROM requests WHERE id = :id AND status = 'skipped';

-- name: last_settled_if_skipped
-- Only the newest receipts are looked at, so that a long line costs no more than a short one.
SELECT blocker FROM requests WHERE status = 'skipped' AND seq = (
    SELECT max(seq) FROM requests
    WHERE status NOT IN ('pending', 'preparing', 'queued') AND receipt_id IN (
        SELECT id FROM receipts WHERE source = :source ORDER BY seq DESC LIMIT 50
    )
);

-- name: newest_holder
SELECT id FROM runs WHERE resource = :resource AND lane = :lane AND slot IS NOT NULL
ORDER BY coalesce(resumed_at, started_at) DESC LIMIT 1;

-- name: questions
SELECT count(*) FROM runs WHERE question IS NOT NULL;
