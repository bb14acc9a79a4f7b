-- name: remember_delivery
-- usually one
INSERT INTO deliveries (source, delivery_id, digest, receipt_id)
VALUES (:source, :delivery_id, :digest, :receipt_id) ON CONFLICT DO NOTHING;

-- name: delivery
SELECT digest, receipt_id FROM deliveries WHERE source = :source AND delivery_id = :delivery_id;

-- name: insert
INSERT INTO receipts (
    id, source, delivery_id, digest, received_at, occurred_at, actor, outcome, reason, misses,
    replay_of
) VALUES (
    :id, :source, :delivery_id, :digest, :now, :occurred_at, :actor, :outcome, :reason, :misses,
    :replay_of
);

-- name: by_id
SELECT * FROM receipts WHERE id = :id;

-- name: by_prefix
SELECT * FROM receipts WHERE id >= :prefix AND id < :prefix || 'g' ORDER BY id LIMIT 2;

-- name: page
SELECT * FROM receipts WHERE TRUE
    AND source = :source -- optional
    AND seq >= :from_seq -- optional
    AND seq < :to_seq -- optional
ORDER BY seq DESC LIMIT :limit;

-- name: replays
SELECT * FROM receipts WHERE replay_of = :id ORDER BY seq DESC LIMIT :limit;

-- name: seq_range
SELECT (SELECT coalesce(min(seq), 0) FROM receipts), (SELECT coalesce(max(seq), -1) FROM receipts);

-- name: first_since
-- A binary search. The answer always lies from `low` to `low + size`.
WITH RECURSIVE halves (low, size) AS (
    SELECT CAST(:low AS BIGINT), CAST(:size AS BIGINT)
    UNION ALL
    SELECT CASE WHEN (
        SELECT received_at FROM receipts WHERE seq >= low + size / 2 ORDER BY seq LIMIT 1
    ) < :since THEN low + size - size / 2 ELSE low END, size / 2
    FROM halves WHERE size > 0
)
SELECT max(low) FROM halves;

-- name: recent_requests
SELECT receipts.seq, delivery_id, digest, received_at, requests.id, binding, lane, pushed_ref
FROM (
    SELECT * FROM receipts WHERE source = :source
        AND seq < :before -- optional
    ORDER BY seq DESC LIMIT :limit
) AS receipts
LEFT JOIN requests ON receipt_id = receipts.id AND status NOT IN ('rejected', 'withdrawn')
ORDER BY receipts.seq DESC;
