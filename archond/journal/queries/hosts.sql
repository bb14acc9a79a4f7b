-- name: seen
INSERT INTO hosts (id, home, seen_at) VALUES (:id, :home, :now)
ON CONFLICT (id) DO UPDATE SET home = excluded.home, seen_at = excluded.seen_at;

-- name: all
SELECT * FROM hosts ORDER BY id;
