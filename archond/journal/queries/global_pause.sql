-- name: current
SELECT since, ends_at AS until FROM global_pause WHERE ends_at IS NULL OR ends_at > :now;

-- name: begin
INSERT INTO global_pause (id, since, ends_at) VALUES (1, :since, :until)
ON CONFLICT (id) DO UPDATE SET since = excluded.since, ends_at = excluded.ends_at;

-- name: end
DELETE FROM global_pause WHERE TRUE
    AND ends_at <= :if_over_at -- optional
;
