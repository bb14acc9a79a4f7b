-- name: insert
INSERT INTO deferred_deliveries (source, delivery_id, signal) VALUES (:source, :delivery_id, :signal)
ON CONFLICT DO NOTHING;

-- name: by_delivery
SELECT signal FROM deferred_deliveries WHERE source = :source AND delivery_id = :delivery_id;

-- name: oldest
SELECT signal FROM deferred_deliveries WHERE source = :source ORDER BY seq LIMIT 1;

-- name: delete
DELETE FROM deferred_deliveries WHERE source = :source AND delivery_id = :delivery_id;

-- name: sources
SELECT DISTINCT source FROM deferred_deliveries WHERE source > '';
