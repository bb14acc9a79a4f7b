-- name: seen
INSERT INTO hosts (id, home, seen_at) VALUES (:id, :home, :now)
ON CONFLICT (id) DO UPDATE SET home = excluded.home, seen_at = excluded.seen_at;

-- name: forget
DELETE FROM hosts WHERE id = :id;

-- name: has_triggers
SELECT 1 FROM triggers
WHERE enabled_at IS NOT NULL AND substr(source, 1, length(:prefix)) = :prefix LIMIT 1;

-- name: all
SELECT * FROM hosts ORDER BY id;
