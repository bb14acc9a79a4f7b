-- name: by_binding
SELECT rate, wake_at FROM rates WHERE binding = :binding;

-- name: limits
SELECT rate, spend FROM rates WHERE binding = :binding;

-- name: of_files
SELECT binding, rate, spend, defined_in FROM rates WHERE defined_in IS NOT NULL;

-- name: save
INSERT INTO rates (binding, rate, spend, defined_in) VALUES (:binding, :rate, :spend, :defined_in)
ON CONFLICT (binding) DO UPDATE SET
    rate = excluded.rate, spend = excluded.spend, defined_in = excluded.defined_in;

-- name: wake_at
UPDATE rates SET wake_at = :wake_at WHERE binding = :binding;

-- name: due
SELECT binding FROM rates WHERE wake_at <= :now ORDER BY wake_at LIMIT :limit;

-- name: note_start
INSERT INTO rate_starts (binding, started_at, run_id) VALUES (:binding, :now, :run_id);

-- name: forget_starts
DELETE FROM rate_starts WHERE binding = :binding AND started_at <= :up_to;

-- name: usage
SELECT
    count(*) + (SELECT count(*) FROM line WHERE rated = 1 AND binding = :binding AND over_rate = 0),
    min(started_at)
FROM rate_starts WHERE binding = :binding;

-- name: let_through
UPDATE line SET over_rate = 0 WHERE rank IN (
    SELECT rank FROM line WHERE rated = 1 AND binding = :binding AND over_rate = 1
    ORDER BY rank LIMIT :limit
) RETURNING resource, lane;

-- name: holds_any_back
SELECT 1 FROM line WHERE rated = 1 AND binding = :binding AND over_rate = 1 LIMIT 1;

-- name: first_held_back_in_lane
SELECT * FROM line
WHERE resource = :resource AND lane = :lane AND aside = '' AND over_rate = 1
    AND binding || '' = :binding
LIMIT 1;

-- name: impose
UPDATE line SET rated = 1, over_rate = 1
WHERE resource = :resource AND binding = :binding AND rated = 0 AND kind <> 'continuation';
