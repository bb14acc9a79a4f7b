-- name: insert
INSERT INTO held_deliveries (source, delivery_id, signal) VALUES (:source, :delivery_id, :signal)
ON CONFLICT DO NOTHING;

-- name: by_delivery
SELECT signal FROM held_deliveries WHERE source = :source AND delivery_id = :delivery_id;

-- name: oldest
SELECT signal FROM held_deliveries WHERE source = :source ORDER BY seq LIMIT 1;

-- name: delete
DELETE FROM held_deliveries WHERE source = :source AND delivery_id = :delivery_id;

-- name: sources
SELECT DISTINCT source FROM held_deliveries WHERE source > '';
