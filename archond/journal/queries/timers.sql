-- name: next
SELECT min(due) FROM (
    SELECT min(wake_at) AS due FROM runs WHERE home = :home AND wake_at IS NOT NULL
    UNION ALL SELECT min(retry_at) FROM requests WHERE retry_at IS NOT NULL
    UNION ALL SELECT min(wake_at) FROM rates WHERE wake_at IS NOT NULL
    UNION ALL SELECT min(wake_at) FROM holds WHERE wake_at IS NOT NULL
    UNION ALL SELECT ends_at FROM global_pause
) AS timers;

-- name: make_retries_due
UPDATE runs SET wake_at = :now, retry_at = :now
WHERE retry_at > :now AND source || '' = :source RETURNING id;

-- name: runs_to_retry
SELECT * FROM runs WHERE retry_at IS NOT NULL AND source || '' = :source LIMIT :limit;

-- name: retries_by_source
SELECT source, min(retry_at) FROM (
    SELECT source, retry_at FROM runs WHERE retry_at IS NOT NULL
    UNION ALL SELECT source, retry_at FROM requests WHERE retry_at IS NOT NULL
) AS waiting GROUP BY source;
