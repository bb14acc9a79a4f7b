-- name: remember_delivery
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
    AND seq < :before -- optional
ORDER BY seq DESC LIMIT :limit;
