-- name: recent
SELECT id, status, started_at, completed_at, resumed_at, worked_seconds FROM runs
WHERE source = :source ORDER BY seq DESC LIMIT :limit;

-- name: periods
-- `edges` is the first number of each period and of the one after the last, 16 digits for each:
-- the two databases have no array in common.
WITH RECURSIVE periods (period, from_seq, to_seq) AS (
    SELECT -1, CAST(0 AS BIGINT), CAST(substr(:edges, 1, 16) AS BIGINT)
    UNION ALL
    SELECT period + 1, to_seq, CAST(substr(:edges, 16 * period + 33, 16) AS BIGINT)
    FROM periods WHERE 16 * period + 33 < length(:edges)
)
SELECT period, id, status, started_at, completed_at, resumed_at, worked_seconds,
    EXISTS (
        SELECT 1 FROM runs AS earlier WHERE seq >= from_seq AND seq < newest.seq
            AND source = :source -- optional
    ) AS has_others,
    EXISTS (
        SELECT 1 FROM runs AS failed WHERE seq >= from_seq AND seq < to_seq
            AND status = :failed_anywhere -- optional
            AND source || '' = :source AND (status = 'failed' OR retry_at IS NOT NULL) -- optional
    ) AS has_failure
FROM periods CROSS JOIN runs AS newest
WHERE period >= 0 AND newest.seq = (
    SELECT max(seq) FROM runs WHERE seq >= from_seq AND seq < to_seq
        AND source = :source -- optional
)
ORDER BY period;
